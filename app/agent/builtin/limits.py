"""Limits on steps, calls, tokens, cost and time. A member is held to those of every run that it works for."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace

from ...core import events
from ...core.errors import ToolError, TreadleError
from ...core.messages import ToolCall
from ...core.models import ModelRequest, Reply
from ...core.runs import StopReason
from ...tools import RunContext, ToolContext
from ..execution import AgentExecution
from ..loop import Stop
from ..middleware import CallModel
from ..own_tools import OwnTool
from ..pipeline import Builtin


class Limits(Builtin):
    """Holds a run to its limits. It is the outermost middleware, so what it counts is stored with the reply."""

    async def wrap_run(self, call_next: Callable[[], Awaitable[None]]) -> None:
        if self.agent.max_duration is None:
            return await call_next()
        execution = self.execution
        try:
            async with (deadline := asyncio.timeout(self.agent.max_duration - execution.elapsed_ms / 1000)):
                await call_next()
        except Exception:
            if not deadline.expired():
                raise
            execution.abandon("The run reached its time limit")
            execution.run.stop_reason = "time_limit"

    async def wrap_model(self, ctx: RunContext, request: ModelRequest, call_next: CallModel) -> Reply:
        execution, progress = self.execution, self.progress
        # Time is looked at here too, since a tool may ignore its cancel.
        if any(0 < (each.agent.max_duration or 0) <= each.elapsed_ms / 1000 for each in _agents(execution)):
            raise Stop("time_limit")
        if limit := spent_limit(execution):
            raise Stop(limit)
        self._begin_iteration()
        if progress.closing:
            reply = await call_next(replace(request, allow_tool_calls=False))
            return replace(reply, tool_calls=[], replay=None) if reply.tool_calls else reply
        reply = await call_next(request)
        calls = execution.with_own_ids(reply.tool_calls) if reply.finish != "refusal" else []
        for call in calls:
            tool = execution.tools.get(call.name)
            if (not isinstance(tool, OwnTool) or tool.counts) and (refusal := self._count_call()):
                progress.refused_calls[call.id] = refusal
        return replace(reply, tool_calls=calls) if reply.tool_calls else reply

    async def check_call(self, ctx: ToolContext, call: ToolCall) -> ToolCall:
        if refusal := self.progress.refused_calls.get(call.id):
            raise ToolError(refusal)
        return call

    def _begin_iteration(self) -> None:
        execution, progress = self.execution, self.progress
        most = _limit(execution, "max_iterations") or 1
        used = progress.iterations - len(
            progress.retry_history
        )  # answers that missed their schema have their own limit
        if used > most and progress.closing and execution.messages[-1].role == "assistant":
            raise TreadleError(f"No answer was accepted in {most} iterations.", code="answer_rejected")
        if not progress.closing and used >= most:
            progress.closing = "iteration_limit"
            execution.save()
            execution.emit(events.IterationLimit(iterations_used=progress.iterations))
        if not progress.closing:
            execution.emit(events.IterationStart(iteration_number=progress.iterations + 1, max_iterations=most))

    def _count_call(self) -> str | None:
        """Count a tool call towards the limits. If it may not run, returns the reason for the model."""
        if spent := spent_limit(self.execution):
            return f"Not run: the run has reached its {spent.replace('_', ' ')}."
        lineage = _agents(self.execution)
        for depth, each in enumerate(lineage):
            limit = _limit(each, "tool_call_limit")
            if limit is not None and each.run.total_tool_calls >= limit:
                for stopped in lineage[: depth + 1]:
                    stopped.progress.closing = "tool_call_limit"
                    stopped.save()
                return f"Not run: the limit of {limit} tool calls is reached."
        for above in self.execution.lineage():
            above.run.total_tool_calls += 1
            above.save()
        return None


def spent_limit(execution: AgentExecution) -> StopReason | None:
    """The limit on tokens or cost that has been reached, if any has."""
    for each in _agents(execution):
        if 0 < (_limit(each, "max_total_tokens") or 0) <= each.run.usage.total_tokens:
            return "token_limit"
        if 0 < (_limit(each, "max_cost_usd") or 0) <= (each.run.usage.cost_usd or 0):
            return "cost_limit"
    return None


def has_cost_limit(execution: AgentExecution) -> bool:
    return any(each.agent.max_cost_usd or each.config.max_cost_usd for each in _agents(execution))


def _agents(execution: AgentExecution) -> list[AgentExecution]:
    return [each for each in execution.lineage() if isinstance(each, AgentExecution)]


def _limit(execution: AgentExecution, name: str) -> int | None:
    """The lower of the agent's and the run's."""
    limits: list[int | None] = [getattr(execution.agent, name), getattr(execution.config, name)]
    return min((limit for limit in limits if limit is not None), default=None)
