"""The one loop. It goes by the transcript alone, so starting, continuing and recovering a run are the same code."""

import asyncio
import logging

from ..core import events
from ..core.errors import ModelError, TooMany, TreadleError, Unavailable
from ..core.runs import Pause, RunError
from ..telemetry import operations
from ..tools.outcome import OUTCOME_UNKNOWN
from .calls import settle
from .execution import Execution
from .model_call import keep_draft
from .step import say_parting_words, take_step
from .toolbox import toolbox

log = logging.getLogger("treadle.agent")


async def _advance(ex: Execution) -> Pause | None:
    actions = await toolbox(ex, execute) if ex.open_calls() else {}
    while True:
        if pause := await settle(ex, actions):
            return pause
        await say_parting_words(ex)
        if not ex.is_over:
            await ex.journal.commit()  # brings the mail, and stops an owner that has been replaced
        ex.read_mail()
        if ex.is_over:
            return None
        actions = await toolbox(ex, execute)
        await take_step(ex, actions)


async def execute(ex: Execution) -> Pause | None:
    """Go on until the run is over or must pause. A failure ends up in `run.error`; only a cancel is raised."""
    limit = ex.agent.max_duration
    deadline = asyncio.timeout(None if limit is None else limit - ex.elapsed_ms / 1000)
    with operations.running(ex.run):
        try:
            async with deadline:
                return await _advance(ex)
        except Exception as error:
            if deadline.expired():
                abandon(ex, "The run reached its time limit")
                ex.run.stop_reason = "time_limit"
            else:
                fail(ex, error)
    return None


def fail(ex: Execution, error: Exception) -> None:
    if isinstance(error, TreadleError):
        retryable = error.retryable if isinstance(error, ModelError) else isinstance(error, TooMany | Unavailable)
        ex.run.error = RunError(code=error.code, message=error.detail, retryable=retryable)
    else:
        log.error("Run %s failed.", ex.run.id, exc_info=error)
        ex.run.error = RunError(code="internal_error", message=f"The run failed with {type(error).__name__}.")
    abandon(ex, "The run failed")
    ex.emit(events.ExecutionError(error_type=ex.run.error.code, message=ex.run.error.message))


def abandon(ex: Execution, why: str) -> None:
    """Leave the thread ready for its next message: keep what was said and sent, and answer every open call."""
    keep_draft(ex)
    for call in ex.open_calls():
        begun = call.id in ex.progress.started_calls or call.id in ex.members
        if member := ex.members.get(call.id):
            abandon(member, why)
            ex.end_member(call, "cancelled")
        ex.refuse(call, f"{why} during this call. {OUTCOME_UNKNOWN}" if begun else f"{why} before this call was done.")
    ex.progress.pause_reason = ex.progress.parting_words = None
    ex.read_mail()
    ex.save()
