"""One process's time as a run's owner, from its claim to its end, pause or handover."""

import asyncio
from typing import Any

from ..agent.execution import Execution
from ..agent.loop import abandon, execute
from ..core.encoding import to_json_text
from ..core.runs import Pause, RunStatus
from ..store.sql import SECOND, micros
from ..store.writes import Release
from ..telemetry import operations
from .journal import RunJournal

UNWIND_SECONDS = 1  # for a tool that ignores its cancel; after that its result is dropped


async def hold(ex: Execution, journal: RunJournal, chunk_retention_seconds: float) -> None:
    while True:
        mail_seen = len(journal.mail)
        finished, pause = await _work(ex, journal)
        if journal.lost:
            return
        status: RunStatus
        if finished and not pause:
            status = "failed" if ex.run.error else "completed"
        elif journal.cancel_requested:
            status, pause = "cancelled", None
            abandon(ex, "The run was cancelled")
        elif pause:
            status = "paused"
        else:
            await journal.release(ex.state, None, Release("running"))
            return

        release = Release(status, mail_seen)
        if pause:
            release.undecided = to_json_text(pause.pending)
        else:
            release.prune_after = micros() + int(chunk_retention_seconds * SECOND)
        state, last_event = ex.ending(status, pause)
        if await journal.release(state, last_event, release):
            if not journal.lost:
                operations.came_to_rest(state.run, state.progress.elapsed_ms)
            return


async def _work(ex: Execution, journal: RunJournal) -> tuple[bool, Pause | None]:
    """Whether the engine came to a stop by itself, before any halt."""
    if journal.halted.done() and not ex.is_over:
        return False, None
    work = asyncio.create_task(execute(ex))
    ends: list[asyncio.Future[Any]] = [work, journal.halted]
    try:
        if journal.halted.done():  # it is over, so it has only its last words to say, unless mail sets it going again
            await asyncio.wait([work], timeout=UNWIND_SECONDS)
        else:
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
    finally:
        work.cancel()
    if not work.done():
        await asyncio.wait([work], timeout=UNWIND_SECONDS)
    return (True, work.result()) if work.done() and not work.cancelled() else (False, None)
