"""Sees a claimed run through to its end, its suspension or its handover."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from ..core.encoding import to_json_text
from ..core.runs import RunState, RunStatus
from ..store.sql import SECOND, micros
from ..store.writes import Effect, Release
from ..telemetry import operations
from .execution import Execution
from .pauses import quote_pending
from .program import Suspend

UNWIND_SECONDS = 1  # for a tool that ignores its cancel; after that its result is dropped

Observer = Callable[[Execution, RunState], Effect | None]
"""Told of the state that a root run is about to rest in. What it returns is stored with that state."""


async def supervise(execution: Execution, observers: Sequence[Observer], chunk_retention_seconds: float) -> None:
    journal = execution.journal
    while True:
        inbox_seen = journal.inbox_count
        has_stopped, suspension = await _execute(execution)
        if journal.lost:
            return
        status: RunStatus
        if journal.cancel_requested and (suspension or not has_stopped):
            status, suspension = "cancelled", None
            await _cancel(execution)
        elif has_stopped:
            status = execution.status_after(suspension)
        else:
            await journal.release(execution.state, Release("running"))
            return

        ending = execution.ending(status, suspension)
        release = _release(status, suspension, inbox_seen, chunk_retention_seconds)
        effects = [effect for observer in observers if (effect := observer(execution, ending))]
        event = None if execution.config.hidden else execution.last_event(ending)
        quoted = [*quote_pending(journal, ending), *execution.quotes()]
        if await journal.release(ending, release, event, quoted, effects):
            if not journal.lost and ending.run.kind != "system":
                operations.came_to_rest(ending.run, ending.progress.elapsed_ms)
            return


def _release(status: RunStatus, suspension: Suspend | None, inbox_seen: int, chunk_seconds: float) -> Release:
    if not suspension:
        return Release(status, inbox_seen, prune_after=micros() + int(chunk_seconds * SECOND))
    undecided = to_json_text(suspension.undecided)
    return Release(status, inbox_seen, undecided, micros(suspension.wake_at) if suspension.wake_at else None)


async def _cancel(execution: Execution) -> None:
    execution.abandon("The run was cancelled")
    with suppress(Exception):  # a cancel is not to be held up, or turned into a failure
        await asyncio.wait_for(execution.notify(execution.ending("cancelled").run), UNWIND_SECONDS)


async def _execute(execution: Execution) -> tuple[bool, Suspend | None]:
    """Whether the program came to a stop by itself, before any halt."""
    halted = execution.journal.halted
    if halted.done() and not execution.is_over:
        return False, None
    work = asyncio.create_task(execution.execute())
    ends: list[asyncio.Future[Any]] = [work, halted]
    try:
        if halted.done():  # it is over, so it only has to say so, unless its inbox sets it going again
            await asyncio.wait([work], timeout=UNWIND_SECONDS)
        else:
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
    finally:
        work.cancel()
    if not work.done():
        await asyncio.wait([work], timeout=UNWIND_SECONDS)
    return (True, work.result()) if work.done() and not work.cancelled() else (False, None)
