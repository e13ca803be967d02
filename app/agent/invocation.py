"""Making one tool call inside its middleware, with a side effect at most once whatever the middleware does."""

import asyncio
import time
from dataclasses import replace
from typing import Any

from ..core import events
from ..core.encoding import clean_text, from_json
from ..core.errors import MiddlewareError, RetryAgentRun, StopAgentRun, ToolError
from ..core.messages import ToolCall
from ..core.runs import RunOptions
from ..durable.program import Suspend
from ..telemetry import operations
from ..tools import Tool, ToolContext, ToolOutcome
from ..tools.definition import BaseTool
from ..tools.outcome import OUTCOME_UNKNOWN, mention, outcome_of
from .children import outcome_of_child, run_child
from .execution import AgentExecution
from .own_tools import OwnTool, is_clients, is_internal
from .runnable import Runnable


class Invocation:
    def __init__(self, execution: AgentExecution, ctx: ToolContext, tool: BaseTool, call: ToolCall) -> None:
        self._execution, self._ctx, self._tool, self._call = execution, ctx, tool, call
        self._runs_once = not tool.repeatable or isinstance(tool, OwnTool | Runnable)
        self._one_at_a_time = asyncio.Lock()
        self._outcome: ToolOutcome | None = None
        self._suspension: Suspend | None = None
        self.started: float | None = None

    async def through_middleware(self, call: ToolCall) -> ToolOutcome:
        pipeline = self._execution.pipeline
        if is_internal(self._tool) or not pipeline.having("wrap_tool"):
            return await self._invoke(call)
        try:
            # The middleware gets a copy, since the call itself is part of the transcript.
            result = await pipeline.wrapped("wrap_tool", self._ctx, self._call_next)(call.model_copy(deep=True))
        except (ToolError, RetryAgentRun, StopAgentRun) as error:
            return as_outcome(error)
        except Exception:
            if self._outcome:  # the model must not be told that it may not have run, nor see an unguarded result
                self._execution.refuse_call(self._call, "The tool did run, but a middleware withheld its result.")
            raise
        if self._suspension:
            raise self._suspension
        return self._outcome_of(result)

    async def _call_next(self, call: ToolCall) -> Any:
        if not self._runs_once:
            return _as_result(await self._invoke(call))
        async with self._one_at_a_time:
            if self.started is None:
                await self._invoke(call)
        return _as_result(self._outcome or ToolOutcome(f"The call was cut short. {OUTCOME_UNKNOWN}", is_error=True))

    async def _invoke(self, call: ToolCall) -> ToolOutcome:
        execution, tool, call_id = self._execution, self._tool, self._call.id
        if execution.is_answered(self._call):  # a middleware has kept `call_next` for later
            raise asyncio.CancelledError
        if not isinstance(call.arguments, dict):
            raise ToolError("Not run: the arguments are not a JSON object.")
        self.started = time.monotonic()
        if not tool.repeatable:
            execution.progress.started_calls.append(call_id)
            execution.save()
        if not execution.has_child(call_id):
            execution.emit(events.ToolExecuting(tool_name=tool.name, tool_call_id=call_id))
        if not tool.repeatable:
            await execution.journal.commit()
            self.started = time.monotonic()
        with operations.calling_tool(
            execution.run, self._call, "client" if is_clients(tool) else tool.name
        ) as operation:
            try:
                if isinstance(tool, OwnTool):
                    self._outcome = await tool.run(self._ctx, self._call, call.arguments)
                elif isinstance(tool, Runnable):
                    config = await tool.configure(RunOptions(), execution.services)
                    child = await run_child(
                        execution, execution.services, self._ctx, call_id, tool, config, call.arguments
                    )
                    self._outcome = outcome_of_child(child, "workflow")
                else:
                    assert isinstance(tool, Tool)
                    self._outcome = await execution.agent.runner.run(tool, call.arguments, self._ctx)
            except Suspend as suspension:
                self._suspension = suspension
            else:
                if self._outcome.is_error:
                    operation.failed("error")
                return self._outcome
        raise self._suspension

    def _outcome_of(self, result: Any) -> ToolOutcome:
        """The tool's own outcome if the middleware left its result alone, since that keeps its exact text."""
        own = self._outcome
        if own and not (own.is_error or own.signal) and repr(result) == repr(_as_result(own)):
            return own
        try:
            outcome = outcome_of(result)
        except Exception:
            names = ", ".join(type(each).__name__ for each in self._execution.pipeline.having("wrap_tool"))
            raise MiddlewareError(
                f"A wrap_tool ({names}) returned a {type(result).__name__}, which is no JSON."
            ) from None
        still_named = [file for file in own.files if mention(file) in outcome.content] if own else []
        return replace(outcome, files=[*outcome.files, *still_named])


def _as_result(outcome: ToolOutcome) -> Any:
    if outcome.signal:
        raise (StopAgentRun if outcome.signal == "stop" else RetryAgentRun)(outcome.content)
    if outcome.is_error:
        raise ToolError(outcome.content)
    return from_json(outcome.content) if outcome.is_json else outcome.content


def as_outcome(error: ToolError | RetryAgentRun | StopAgentRun) -> ToolOutcome:
    text = clean_text(str(error))
    if isinstance(error, StopAgentRun):
        return ToolOutcome(text, signal="stop")
    return ToolOutcome(text, is_error=True, signal="retry" if isinstance(error, RetryAgentRun) else None)
