"""Calls that wait for a decision: those that need approval, and those that the client runs."""

from dataclasses import replace
from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel

from ...core.clock import clock
from ...core.errors import ConfigurationError, ToolError
from ...core.functions import call_function
from ...core.messages import Message, ToolCall
from ...core.models import ModelRequest, Reply
from ...core.runs import PendingCall, StoredDecision, Wait
from ...durable.program import Suspend
from ...tools import RunContext, Tool, ToolContext
from ...tools.approval import Approval
from ...tools.definition import BaseTool
from ..decisions import expire, suspension_for
from ..execution import AgentExecution
from ..inputs import checked_input
from ..middleware import CallModel
from ..options import Policy
from ..own_tools import is_clients, is_internal
from ..pipeline import Builtin
from ..tasks import StartTask, can_start_tasks
from ..tool_calls import NotRun


class Decisions(Builtin):
    """Applies the decision that was taken on a call, before anything else looks at it."""

    async def check_call(self, ctx: ToolContext, call: ToolCall) -> ToolCall:
        if not (decision := self.execution.decision(call.id)):
            return call
        if decision.action == "deny":
            if decision.reason:
                decision.reason = await self._guarded_reason(ctx, decision)
            who = f"A {decision.role}" if decision.role else "The user"
            raise NotRun(f"{who} denied this call{f': {decision.reason}' if decision.reason else '.'}", "denied")
        return call if decision.arguments is None else call.model_copy(update={"arguments": decision.arguments})

    async def _guarded_reason(self, ctx: ToolContext, decision: StoredDecision) -> str:
        """After the guards that did not see it when it was accepted, such as a child's own."""
        execution, (*_, root) = self.execution, self.execution.lineage()
        top = (root.leads or [root.agent])[0].middleware if isinstance(root, AgentExecution) else ()
        of_root = [*execution.services.middleware, *top]
        own = [each for each in self.agent.middleware if each not in of_root]
        said = Message(role="user", content=decision.reason)
        return (await checked_input(own if decision.is_guarded else [*of_root, *own], ctx, said)).content


class Approvals(Builtin):
    """Asks for a decision, after every other middleware has had its say on the call."""

    async def wrap_model(self, ctx: RunContext, request: ModelRequest, call_next: CallModel) -> Reply:
        if policies := self.agent.tool_policy:
            self._unmatched_names()
            request = replace(request, tools=[spec for spec in request.tools if policies.get(spec.name) != "deny"])
        return await call_next(request)

    async def check_call(self, ctx: ToolContext, call: ToolCall) -> ToolCall:
        execution, tool = self.execution, ctx.tool
        if not tool or is_internal(tool):
            return call
        approval = Approval() if is_clients(tool) else await self._approval(ctx, tool, call)
        if not approval or self._is_approved(call, approval) or execution.has_child(call.id):
            return call
        if approval.by and can_start_tasks(execution):
            ctx.tool = StartTask(execution, tool, approval.by)
            return call
        if not isinstance(call.arguments, dict):
            raise ToolError("Not run: the arguments are not a JSON object.")
        deadline = None
        if approval.expires is not None:
            deadline = self.progress.deadlines.setdefault(f"{call.id} {approval.by}", clock.now() + approval.wait)
            if deadline <= clock.now():
                await expire(execution, call.id)
                if (decision := execution.decision(call.id)) and decision.role == approval.by:  # it came just in time
                    raise Suspend(wait=Wait(reason="approval", name=tool.name, role=approval.by), wake_at=deadline)
                raise NotRun("Not run: nobody approved this call before it expired.", "denied")
        pending = PendingCall(
            tool_call_id=ctx.idempotency_key,
            tool_name=tool.name,
            arguments=call.arguments,
            kind="client_tool" if is_clients(tool) else "approval",
            run_id=execution.visible_run_id,
            parameters=tool.spec.parameters,
            editable=tool.editable,
            by=approval.by,
            expires_at=deadline,
        )
        raise suspension_for(pending)

    def _is_approved(self, call: ToolCall, approval: Approval) -> bool:
        """The policy is asked again after an edit, and may then want someone else."""
        decision = self.execution.decision(call.id)
        return decision is not None and approval.by in (None, decision.role)

    async def _approval(self, ctx: ToolContext, tool: BaseTool, call: ToolCall) -> Approval | None:
        if (policy := self._policy(tool)) == "deny":
            raise NotRun("This agent's policy does not allow this tool.", "denied")
        if policy == "allow":
            return None
        approval = tool.approval or (Approval() if tool.risk == "destructive" else None)
        if callable(approval):
            approval = await call_function(approval, ctx, _as_the_tool_gets_them(tool, call))
        if not isinstance(approval, Approval | None):
            raise ConfigurationError(f"The approval function of tool {tool.name!r} must return an Approval or None.")
        return approval or (Approval() if policy == "ask" else None)

    def _policy(self, tool: BaseTool) -> Policy | None:
        policies = self.agent.tool_policy
        if tool.name in policies:
            return policies[tool.name]
        # While a source is silent, a name that matches nothing may be a mistake for this very tool.
        is_in_doubt = any(policies[name] != "allow" for name in self._unmatched_names())
        return "ask" if is_in_doubt else None

    def _unmatched_names(self) -> list[str]:
        """The names in `tool_policy` that match no tool. Once every tool is known, such a name is an error."""
        execution, policies = self.execution, self.agent.tool_policy
        names = [name for name in policies if name not in execution.all_tools and name not in execution.tools]
        if self.agent.tools_function:  # it may leave a tool out for one user, so only a near miss counts
            unguarded = [name for name in execution.all_tools if name not in policies]
            names = [name for name in names if get_close_matches(name, unguarded, 1, 0.85)]
        if names and execution.knows_all_tools:
            detail = f"tool_policy names {names[0]!r}, but its tools are {sorted(execution.all_tools)}"
            raise ConfigurationError(f"Agent {self.agent.name!r}: {detail}.")
        return names


def _as_the_tool_gets_them(tool: BaseTool, call: ToolCall) -> Any:
    """Converted and with their defaults, so that "500" or a missing argument cannot slip past a policy."""
    valid = (
        tool.signature.validate(call.arguments) if isinstance(tool, Tool) and isinstance(call.arguments, dict) else None
    )
    return valid.model_dump(by_alias=True) if isinstance(valid, BaseModel) else call.arguments
