"""Answering tool calls from a recording, so that nothing is written."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from ...agent.builtin.members import Delegate
from ...agent.execution import AgentExecution
from ...agent.middleware import CallTool
from ...agent.own_tools import is_clients
from ...agent.pipeline import Builtin
from ...agent.runnable import Runnable
from ...core.errors import ToolError
from ...core.messages import ToolCall
from ...tools import ToolContext
from .cases import RecordedResult

NOT_RUN = "This call was noted and not run, since this is an evaluation. Go on as if it had succeeded."

current_trial: ContextVar["Trial | None"] = ContextVar("treadle_trial", default=None)


class Trial:
    """One attempt at a case."""

    def __init__(self, recorded: Sequence[RecordedResult]) -> None:
        self._recorded, self._used = recorded, set[int]()
        self.calls: list[ToolCall] = []  # members' too
        self.not_run: list[ToolCall] = []

    @contextmanager
    def under_way(self) -> Iterator[None]:
        """Every run that starts in this block is part of it."""
        token = current_trial.set(self)
        try:
            yield
        finally:
            current_trial.reset(token)

    def result_for(self, call: ToolCall) -> RecordedResult | None:
        """Equal calls get their results in the recorded order, and then the last again."""
        for arguments in call.arguments, None:
            matching = [
                n for n, each in enumerate(self._recorded) if (each.name, each.arguments) == (call.name, arguments)
            ]
            if matching:
                self._used.add(number := next((n for n in matching if n not in self._used), matching[-1]))
                return self._recorded[number]
        return None


class Replay(Builtin):
    """Stands where a tool would run. Only members, and read-only tools that have no recorded result, get past it."""

    def __init__(self, execution: AgentExecution, trial: Trial) -> None:
        super().__init__(execution)
        self._trial = trial

    async def wrap_run(self, call_next: Callable[[], Awaitable[None]]) -> None:
        self.execution.pipeline.mute("on_pause", "on_end")  # they are there to tell the outside world
        await call_next()

    async def check_call(self, ctx: ToolContext, call: ToolCall) -> ToolCall:
        ctx.tool = self.execution.tools.get(call.name)  # in place of a stand-in that would start a background task
        return call

    async def wrap_tool(self, ctx: ToolContext, call: ToolCall, call_next: CallTool) -> Any:
        tool, trial = ctx.tool, self._trial
        # As the model made it, which is how it was recorded. Middleware may have changed it since.
        made = next((each for each in self.execution.open_calls() if each.id == ctx.idempotency_key), call)
        if made not in trial.calls:
            trial.calls.append(made)
        if recorded := trial.result_for(made):
            if recorded.error is not None:
                raise ToolError(recorded.error)
            return recorded.result
        only_reads = tool and tool.risk == "read_only" and not (isinstance(tool, Runnable) or is_clients(tool))
        if only_reads or isinstance(tool, Delegate):
            return await call_next(call)
        if made not in trial.not_run:
            trial.not_run.append(made)
        return NOT_RUN
