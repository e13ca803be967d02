"""Calls that wait for a decision: those that need approval, and those that the client runs."""

from dataclasses import replace
from difflib import get_close_matches

from ...core.errors import ConfigurationError, ToolError
from ...core.messages import ToolCall
from ...core.models import ModelRequest, Reply
from ...core.runs import Pause, PendingCall
from ...durable.program import Suspend
from ...tools import RunContext, ToolContext
from ...tools.definition import BaseTool
from ..middleware import CallModel
from ..own_tools import is_clients, is_internal
from ..pipeline import Builtin
from ..spec import Policy
from ..tool_calls import NotRun


class Decisions(Builtin):
    """Applies the decision that was taken on a call, before anything else looks at it."""

    async def check_call(self, ctx: ToolContext, call: ToolCall) -> ToolCall:
        if not (decision := self.execution.decision(call.id)):
            return call
        if decision.action == "deny":
            raise NotRun(f"The user denied this call{f': {decision.reason}' if decision.reason else '.'}", "denied")
        return call if decision.arguments is None else call.model_copy(update={"arguments": decision.arguments})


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
        policy = "ask" if is_clients(tool) else self._policy(tool)
        if policy == "deny":
            raise NotRun("This agent's policy does not allow this tool.", "denied")
        if policy == "allow" or execution.decision(call.id) or execution.has_child(call.id):
            return call
        if not isinstance(call.arguments, dict):
            raise ToolError("Not run: the arguments are not a JSON object.")
        pending = PendingCall(
            tool_call_id=ctx.idempotency_key,
            tool_name=tool.name,
            arguments=call.arguments,
            kind="client_tool" if is_clients(tool) else "approval",
            run_id=next(each.run.id for each in execution.lineage() if not each.config.hidden),
            parameters=tool.spec.parameters,
            editable=tool.editable,
        )
        raise Suspend(Pause(reason=pending.kind, pending=[pending]))

    def _policy(self, tool: BaseTool) -> Policy:
        policies = self.agent.tool_policy
        if tool.name in policies:
            return policies[tool.name]
        # While a source is silent, a name that matches nothing may be a mistake for this very tool.
        is_in_doubt = any(policies[name] != "allow" for name in self._unmatched_names())
        return "ask" if is_in_doubt or tool.risk == "destructive" else "allow"

    def _unmatched_names(self) -> list[str]:
        """Of `tool_policy`. Once every tool is known, such a name is an error."""
        execution, policies = self.execution, self.agent.tool_policy
        names = [name for name in policies if name not in execution.all_tools and name not in execution.tools]
        if self.agent.tools_function:  # it may leave a tool out for one user, so only a near miss counts
            unguarded = [name for name in execution.all_tools if name not in policies]
            names = [name for name in names if get_close_matches(name, unguarded, 1, 0.85)]
        if names and execution.knows_all_tools:
            detail = f"tool_policy names {names[0]!r}, but its tools are {sorted(execution.all_tools)}"
            raise ConfigurationError(f"Agent {self.agent.name!r}: {detail}.")
        return names
