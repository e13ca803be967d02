"""The ways to run an agent or a workflow in process."""

import sys
from collections.abc import AsyncGenerator, Iterator
from typing import Any, Literal, Unpack

from ..agent.runnable import Runnable
from ..core.conversation import AgentResult, Thread
from ..core.errors import InvalidRequest
from ..core.events import ExecutionEvent
from ..core.identity import Principal
from ..core.messages import Message
from ..core.runs import Run
from . import loops
from .caller import AnyRun, Caller, Decisions
from .local_run import events_of
from .options import Options, Overrides
from .printing import Printer
from .store import ThreadStore, storage_of

Events = AsyncGenerator[ExecutionEvent, None]


class InProcess(Runnable):
    session_store: ThreadStore | None = None

    @property
    def _caller(self) -> Caller:
        return Caller(self, storage_of(self.session_store))

    async def run(self, thread_or_input: Any = None, **options: Unpack[Options]) -> AgentResult:
        """Run until the end or a pause, on a `Thread`, a `Message`, a string, a dict, a list or a Pydantic model.

        A run that fails is a result whose `success` is false, save that `StructuredOutputError` is raised.
        Cancelling the caller cancels the run.
        """
        return await (await self._caller.start(thread_or_input, options, streamed=False)).finish()

    def stream(self, thread_or_input: Any = None, **options: Unpack[Options]) -> Events:
        """`run`, as its events. Leaving the loop early cancels the run."""
        return events_of(lambda: self._caller.start(thread_or_input, options, streamed=True))

    async def continue_run(
        self,
        run: AnyRun,
        decisions: Decisions = (),
        *,
        message: Message | str | None = None,
        user_id: str | None = None,
        **overrides: Unpack[Overrides],
    ) -> AgentResult:
        """Go on with a paused run, given as its result, its `Run` or its id."""
        return await (await self._caller.resume(run, decisions, message, user_id, overrides)).finish()

    def continue_stream(
        self,
        run: AnyRun,
        decisions: Decisions = (),
        *,
        message: Message | str | None = None,
        user_id: str | None = None,
        **overrides: Unpack[Overrides],
    ) -> Events:
        """`continue_run`, as its events."""
        return events_of(lambda: self._caller.resume(run, decisions, message, user_id, overrides))

    async def start(self, thread_or_input: Any = None, **options: Unpack[Options]) -> Run:
        """Set a run going and return at once. It goes on for as long as this event loop does."""
        return await self._caller.start_in_background(thread_or_input, options)

    async def wait(self, run: AnyRun, *, user_id: str | None = None, **overrides: Unpack[Overrides]) -> AgentResult:
        """Until a run ends or pauses. If the program that started it has gone, this one carries it on."""
        return await (await self._caller.attach(run, user_id, overrides)).finish()

    async def wait_until_idle(
        self, run: AnyRun, *, user_id: str | None = None, **overrides: Unpack[Overrides]
    ) -> AgentResult:
        """`wait`, which also returns once the run waits for a time, a signal or someone with a role."""
        return await (await self._caller.attach(run, user_id, overrides)).reach_idle()

    async def wait_for_tasks(self, result: AgentResult) -> Thread:
        """Until the thread's background tasks have ended or paused, and the agent has answered their results."""
        return await self._caller.wait_for_tasks(result)

    async def cancel_run(self, run: AnyRun, *, user_id: str | None = None, principal: Principal | None = None) -> bool:
        """Stop a run and its members. False if it is unknown or already over."""
        return await self._caller.cancel(run, user_id, principal)

    # For code that is not async. Async tools then run on a loop of Treadle's own.

    def run_sync(self, thread_or_input: Any = None, **options: Unpack[Options]) -> AgentResult:
        return loops.wait_for(self.run(thread_or_input, **options))

    def stream_sync(self, thread_or_input: Any = None, **options: Unpack[Options]) -> Iterator[ExecutionEvent]:
        return loops.iterate(self.stream(thread_or_input, **options))

    def continue_run_sync(
        self,
        run: AnyRun,
        decisions: Decisions = (),
        *,
        message: Message | str | None = None,
        user_id: str | None = None,
        **overrides: Unpack[Overrides],
    ) -> AgentResult:
        return loops.wait_for(self.continue_run(run, decisions, message=message, user_id=user_id, **overrides))

    def cancel_run_sync(self, run: AnyRun, *, user_id: str | None = None, principal: Principal | None = None) -> bool:
        return loops.wait_for(self.cancel_run(run, user_id=user_id, principal=principal))

    def print_response(
        self, thread_or_input: Any = None, *, event_format: Literal["text", "json"] = "text", **options: Unpack[Options]
    ) -> AgentResult:
        """`run_sync`, printing the run as it goes: for a person, or as one JSON event a line."""
        if event_format not in ("text", "json"):
            raise InvalidRequest(f'event_format is "text" or "json", not {event_format!r}.')
        printer = Printer(sys.stdout, detailed=getattr(self, "debug_mode", False))

        async def run_and_print() -> AgentResult:
            started = await self._caller.start(thread_or_input, options, streamed=True)
            await started.watch(printer.show_json if event_format == "json" else printer.show)
            return await started.outcome()

        return loops.wait_for(run_and_print())
