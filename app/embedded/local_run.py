"""One stretch of a run for a Python caller: from its start or continuation to its end or pause."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import Any

from ..agent.runnable import Runnable
from ..core.clock import clock
from ..core.conversation import AgentResult
from ..core.errors import StructuredOutputError, TreadleError
from ..core.events import ExecutionEvent
from ..core.runs import ACTIVE, SUSPENDED, Run
from ..store.runs import StoredRun
from ..store.sql import micros
from .host import POLL_SECONDS, Host
from .mirror import Mirror
from .storage import Begun, Storage


@dataclass
class LocalRun:
    """A run that is checked and ready. Entering sets it going; leaving by an exception cancels it."""

    storage: Storage
    host: Host
    agent: Runnable
    mirror: Mirror
    begin: Callable[[], Awaitable[tuple[Run, int]]]  # gives the run, and the position that its new events follow
    deps: Any
    run_id: str = ""
    owns_run: bool = True  # a caller that only looks on does not cancel it by leaving
    _is_left_waiting: bool = False

    async def __aenter__(self) -> int:
        beginning = asyncio.ensure_future(self._begin())
        try:
            return await asyncio.shield(beginning)
        except BaseException as error:
            await asyncio.gather(beginning, return_exceptions=True)  # or a run could be stored with nobody to end it
            await self.__aexit__(type(error))
            raise

    async def _begin(self) -> int:
        run, cursor = await self.begin()
        self.run_id = run.id
        self.storage.unfinished[run.id] = Begun(self.mirror.owner, self.agent, self.deps)
        self.host.follow(run.id)
        return cursor

    async def __aexit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if self.host.is_closing or not self.run_id:  # a run that is left is ended by its thread's next message
            return
        try:
            with suppress(*([TreadleError] if failure else [])):
                if failure and self.owns_run:
                    await self.host.cancel(self.mirror.owner, self.run_id)
                await self.mirror.pull()
        finally:
            self.host.unfollow(self.run_id, keep_going=self._is_left_waiting or (bool(failure) and not self.owns_run))
            if self.mirror.thread.active_run_id != self.run_id:
                self.storage.unfinished.pop(self.run_id, None)

    async def finish(self) -> AgentResult:
        async with self:
            await self.host.runtime.runs.wait(self.run_id)
        return await self.outcome()

    async def reach_idle(self) -> AgentResult:
        runs, owner = self.host.runtime.runs, self.mirror.owner
        async with self:
            while _can_go_on(stored := await runs.get(owner, self.run_id)):
                await asyncio.sleep(POLL_SECONDS)
            self._is_left_waiting = stored.run.status == "waiting"
        return await self.outcome()

    async def watch(self, show: Callable[[ExecutionEvent], None]) -> None:
        async def itself() -> LocalRun:
            return self

        async with aclosing(events_of(itself)) as events:
            async for event in events:
                show(event)

    async def outcome(self) -> AgentResult:
        runs, owner, thread = self.host.runtime.runs, self.mirror.owner, self.mirror.thread
        told = await runs.result(owner, self.run_id, for_clients=False)
        run, output, data = told.run, self.agent.output, told.structured_data
        if run.error and run.error.code == StructuredOutputError.code and told.retry_history:
            rejected = (await runs.get(owner, run.id)).state.progress.rejected_answer
            raise StructuredOutputError(run.error.message, told.retry_history[-1]["errors"], rejected)
        held = {message.id: message for message in thread.messages}
        return AgentResult(
            thread=thread,
            new_messages=[held.get(message.id, message) for message in told.new_messages],
            content=told.content,
            structured_data=output.load(data) if output and data is not None else data,
            validation_retries=told.validation_retries,
            retry_history=told.retry_history,
            execution=told.execution,
            run=run,
        )


def _can_go_on(stored: StoredRun) -> bool:
    """A run that is due, or has been sent what it waits for, keeps its status until a worker takes it up."""
    is_due = stored.wake_at is not None and stored.wake_at <= micros(clock.now())
    return stored.run.status in ACTIVE or (stored.run.status in SUSPENDED and is_due)


async def events_of(make: Callable[[], Awaitable[LocalRun]]) -> AsyncGenerator[ExecutionEvent, None]:
    """A run's events.

    It makes the run itself, so that callers need not wrap it in a generator of their own. An event loop that ends
    closes nested generators in any order, which breaks their clean-up.
    """
    local = await make()
    last: ExecutionEvent | None = None
    async with local as cursor, aclosing(local.host.runtime.feed.follow(local.run_id, cursor)) as batches:
        async for batch in batches:
            for entry in filter(lambda entry: entry.is_known, batch):
                if last:  # that pause was lifted at once, by another caller's decision
                    yield last
                event = entry.event()
                is_last = event.run_id == local.run_id and event.type in ("execution_complete", "execution_paused")
                if not (last := event if is_last else None):
                    yield event
    if last:  # only now, so that a caller who stops at it finds the thread up to date
        yield last
