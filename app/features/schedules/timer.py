"""The job that starts one occurrence of a schedule.

The transaction that accepts the run also checks that this timer is still the schedule's, and sets the next one. So an
occurrence makes one run, however often its timer is executed.
"""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial

from ...core.clock import clock
from ...core.errors import Conflict, TooMany, TreadleError, Unavailable
from ...core.messages import Author, Message
from ...core.records import new_id
from ...core.runs import Run, RunError
from ...durable.execution import Execution
from ...durable.jobs import Job
from ...durable.journal import Claim
from ...durable.program import Checkpoint
from ...service.admission import RunRequest
from ...service.agents import choose_agent
from ...service.runtime import Runtime
from ...store.database import Session
from ...store.idempotency import IdempotencyKey
from . import store, timing
from .model import StoredSchedule

log = logging.getLogger("treadle.schedules")

LEAST_RETRY, MOST_RETRY = timedelta(seconds=1), timedelta(minutes=1)


class _Replaced(Exception):
    """Roll back: the occurrence has its run, or the schedule was changed or deleted."""


class Timer(Job):
    def __init__(self, name: str, runtime: Runtime) -> None:
        self.name, self._runtime = name, runtime

    async def read(self, db: Session, claim: Claim) -> Checkpoint:
        return Checkpoint(claim.root, extras={"schedule": await store.find(db, claim.owner, claim.root.run.input)})

    async def run(self, execution: Execution) -> None:
        """A refusal fails this job, and `after_failure` goes on from there."""
        stored = execution.checkpoint.extras["schedule"]
        if isinstance(stored, StoredSchedule) and stored.timer_id == execution.run.id:
            try:
                with suppress(_Replaced):
                    await start_run(self._runtime, stored, partial(_take_occurrence, execution))
            except (TooMany, Unavailable) as error:
                execution.journal.also_store(partial(_put_off, execution, error))
            except TreadleError:
                raise
            except Exception as error:  # nobody has said no, so the occurrence must not be lost
                log.exception("Schedule %s could not start its run, and will try again.", stored.schedule.id)
                fault = TreadleError(f"Starting the run failed with {type(error).__name__}.")
                execution.journal.also_store(partial(_put_off, execution, fault))


async def start_run(
    runtime: Runtime,
    stored: StoredSchedule,
    also_store: Callable[[Session, Run], Awaitable[None]],
    key: IdempotencyKey | None = None,
) -> Run:
    """Start the schedule's run, with the same checks as any other. On a busy thread it waits its turn."""
    schedule = stored.schedule
    request = RunRequest(
        agent=await choose_agent(runtime, stored.principal, schedule.agent, past_guards=bool(schedule.name)),
        thread_id=schedule.thread_id or new_id("thread"),
        create_thread=not stored.thread_uid,
        message=None if schedule.message is None else Message(role="user", content=schedule.message),
        input=schedule.input,
        author=Author(type="schedule", id=schedule.id),
        was_guarded=stored.was_guarded,
        on_conflict="enqueue",
        options=stored.options,
        metadata=schedule.metadata,
        key=key,
        also_store=also_store,
    )
    return await runtime.runs.start(stored.principal, request)


async def _lock(db: Session, timer: Execution) -> StoredSchedule | None:
    """The timer's schedule, unless another timer has taken its place."""
    stored = await store.find(db, timer.journal.claim.owner, timer.run.input, lock=True)
    return stored if stored and stored.timer_id == timer.run.id else None


async def _take_occurrence(timer: Execution, db: Session, run: Run) -> None:
    if not (stored := await _lock(db, timer)):
        raise _Replaced
    last = stored.schedule.last_run_id
    if stored.schedule.cron and last and await store.is_unfinished(db, last):
        raise Conflict(f"Its last run, {last}, had not ended.", code="still_running")
    await store.note_run(db, stored, run)
    await _move_on(db, stored)


async def _move_on(db: Session, stored: StoredSchedule) -> None:
    """To the first occurrence that is still to come, so that all those missed in an outage make one run."""
    schedule = stored.schedule
    after = max(clock.now(), schedule.next_run_at or clock.now())  # the clock may have been set back
    later = timing.occurrences(schedule.cron, schedule.timezone, after) if schedule.cron else iter(())
    schedule.next_run_at = next(later, None)
    await store.put_with_timer(db, stored)


async def _put_off(timer: Execution, error: TreadleError, db: Session) -> None:
    """A limit or an outage passes, so the occurrence is tried again: the later it is, the less often."""
    if stored := await _lock(db, timer):
        stored.schedule.error, now = RunError(code=error.code, message=error.detail, retryable=True), clock.now()
        wait = min(max(now - (stored.schedule.next_run_at or now), LEAST_RETRY), MOST_RETRY)
        await store.put_with_timer(db, stored, now + wait)


async def after_failure(timer: Execution, error: RunError, db: Session) -> None:
    """The occurrence makes no run, and the schedule goes on."""
    if stored := await _lock(db, timer):
        log.warning("Schedule %s has left out an occurrence: %s.", stored.schedule.id, error.code)
        stored.schedule.error = error
        await _move_on(db, stored)
