"""Reading and writing schedules. A schedule is locked after its owner and its thread."""

import re
from datetime import datetime
from functools import cache

from sqlalchemy import ClauseElement, bindparam, func, select, true

from ...core.clock import clock
from ...core.errors import InvalidRequest, NotFound
from ...core.identity import tenant_of, user_of
from ...core.runs import UNFINISHED, Run
from ...durable.jobs import enqueue
from ...store import runs, schema, threads
from ...store.database import Row, Session
from ...store.sql import Statement, in_tenant, micros, moment, one_of, tenant_range, upsert
from . import timing
from .model import StoredSchedule
from .tables import schedule_runs, schedules

_BY_ID = schedules.c.id == bindparam("schedule_id")
_OWNED = schedules.c.owner == bindparam("owner")
_OF_THREAD = schedules.c.thread_uid == bindparam("thread_uid")
_GET = select(schedules).where(_BY_ID, _OWNED)
_LOCK = _GET.with_for_update()
_PUT = upsert(schedules, replace=["thread_uid", "status", "timer_id", "body"])
_DELETE = schedules.delete().where(_BY_ID)
_IN_THREAD = select(schedules).where(_OF_THREAD).order_by(schedules.c.id)
_LOCK_IN_THREAD = _IN_THREAD.with_for_update()
_DECLARED = select(schedules).where(schedules.c.declared == true())
_IS_USERS_AND_UNFINISHED = ~schedules.c.declared & (schedules.c.status != "finished")
_COUNT = select(func.count()).select_from(schedules).where(_OWNED, _IS_USERS_AND_UNFINISHED)

_ITS_RUNS = schedule_runs.c.schedule_id == bindparam("schedule_id")
_LINK, _UNLINK = schedule_runs.insert(), schedule_runs.delete().where(_ITS_RUNS)
_LINK_OF_RUN = select(schedule_runs).where(schedule_runs.c.run_id == bindparam("run_id"))
_RUNS = (
    runs.SELECT.join_from(schema.runs, schedule_runs, schedule_runs.c.run_id == schema.runs.c.id)
    .where(_ITS_RUNS, schema.runs.c.owner == bindparam("owner"), schedule_runs.c.run_id < bindparam("before"))
    .order_by(schedule_runs.c.run_id.desc())
    .limit(bindparam("limit"))
)
_UNFINISHED = select(schema.runs.c.id).where(runs.BY_ID, runs.has_status(*UNFINISHED))


def _load(row: Row) -> StoredSchedule:
    stored = StoredSchedule.model_validate_json(row.body)
    stored.thread_uid, stored.timer_id, schedule = row.thread_uid, row.timer_id, stored.schedule
    schedule.id, schedule.user_id, schedule.tenant = row.id, user_of(row.owner), tenant_of(row.owner)
    return stored


async def find(db: Session, owner: str, schedule_id: str, *, lock: bool = False) -> StoredSchedule | None:
    row = await db.first(_LOCK if lock else _GET, owner=owner, schedule_id=schedule_id)
    return _load(row) if row else None


async def get(db: Session, owner: str, schedule_id: str, *, lock: bool = False) -> StoredSchedule:
    if stored := await find(db, owner, schedule_id, lock=lock):
        return stored
    raise NotFound.of("schedule", schedule_id)


async def put(db: Session, stored: StoredSchedule) -> None:
    """Write a locked or new schedule, and leave its timer as it is."""
    schedule = stored.schedule
    is_over = schedule.at and not schedule.next_run_at
    schedule.status = "finished" if is_over else "paused" if schedule.paused else "active"
    own = {"thread_uid": stored.thread_uid, "timer_id": stored.timer_id, "body": stored.model_dump_json()}
    owner, declared = stored.principal.owner, bool(schedule.name)
    await db.run(_PUT, id=schedule.id, owner=owner, status=schedule.status, declared=declared, **own)


async def put_with_timer(db: Session, stored: StoredSchedule, wake_at: datetime | None = None) -> None:
    """Write it with a new timer, by default for `next_run_at`. No earlier timer can then start a run."""
    schedule = stored.schedule
    if stored.timer_id:
        await runs.drop_job(db, stored.timer_id)
    stored.timer_id = None
    if schedule.next_run_at and not schedule.paused:
        owner, thread_uid = stored.principal.owner, stored.thread_uid or runs.NO_THREAD
        at = wake_at or schedule.next_run_at
        stored.timer_id = await enqueue(db, stored.job, owner, schedule.id, thread_uid=thread_uid, at=at)
    await put(db, stored)


async def delete(db: Session, stored: StoredSchedule) -> None:
    """Remove a locked schedule. Its runs stay."""
    if stored.timer_id:
        await runs.drop_job(db, stored.timer_id)
    await db.run(_UNLINK, schedule_id=stored.schedule.id)
    await db.run(_DELETE, schedule_id=stored.schedule.id)


@cache
def _newest(in_thread: bool) -> ClauseElement:
    query = select(schedules).where(_OWNED, schedules.c.id < bindparam("before"))
    return (query.where(_OF_THREAD) if in_thread else query).order_by(schedules.c.id.desc()).limit(bindparam("limit"))


async def newest(db: Session, owner: str, limit: int, before: str, thread_uid: str | None) -> list[StoredSchedule]:
    query = _newest(bool(thread_uid))
    return list(map(_load, await db.all(query, owner=owner, before=before, limit=limit, thread_uid=thread_uid)))


@cache
def _everyones(in_one_tenant: bool) -> Statement:
    query = select(schedules).where(schedules.c.id < bindparam("before"))
    page = query.order_by(schedules.c.id.desc()).limit(bindparam("limit"))
    return (lambda dialect: page.where(in_tenant(dialect, schedules.c.owner))) if in_one_tenant else page


async def everyones(db: Session, tenant: str | None, limit: int, before: str) -> list[StoredSchedule]:
    values = tenant_range(tenant) if tenant else {}
    return list(map(_load, await db.all(_everyones(bool(tenant)), before=before, limit=limit, **values)))


async def in_thread(db: Session, thread_uid: str, *, lock: bool = False) -> list[StoredSchedule]:
    return list(map(_load, await db.all(_LOCK_IN_THREAD if lock else _IN_THREAD, thread_uid=thread_uid)))


async def declared(db: Session) -> list[StoredSchedule]:
    return list(map(_load, await db.all(_DECLARED)))


def _unfinished_of(dialect: str) -> ClauseElement:
    return select(schedules).where(one_of(dialect, schedules.c.owner, "owners"), _IS_USERS_AND_UNFINISHED)


async def unfinished_of(db: Session, owners: list[str]) -> list[StoredSchedule]:
    """Without those that are declared in code."""
    return list(map(_load, await db.all(_unfinished_of, owners=owners)))


async def count_unfinished(db: Session, owner: str) -> int:
    return await db.number(_COUNT, owner=owner)


async def note_run(db: Session, stored: StoredSchedule, run: Run) -> None:
    """The caller then writes the schedule."""
    schedule = stored.schedule
    schedule.last_run_id, schedule.last_run_at, schedule.error = run.id, clock.now(), None
    await db.run(_LINK, run_id=run.id, schedule_id=schedule.id, occurred_at=micros(schedule.last_run_at))


async def runs_of(db: Session, owner: str, schedule_id: str, limit: int, before: str) -> list[Run]:
    rows = await db.all(_RUNS, owner=owner, schedule_id=schedule_id, before=before, limit=limit)
    return [runs.load(row).run for row in rows]


async def occurred_at(db: Session, run_id: str) -> datetime | None:
    """When a schedule made this run, if one did."""
    row = await db.first(_LINK_OF_RUN, run_id=run_id)
    return moment(row.occurred_at) if row else None


async def is_unfinished(db: Session, run_id: str) -> bool:
    return bool(await db.first(_UNFINISHED, run_id=run_id))


async def take_over(db: Session, row: Row) -> None:
    """An export holds no timers, so an imported schedule needs a new one."""
    try:
        stored = _load(row)
    except ValueError:
        raise InvalidRequest("data.body: it is not a valid schedule.") from None
    schedule, thread = stored.schedule, row.thread_uid and await threads.by_uid(db, row.thread_uid)
    if not (re.fullmatch(r"\w+", schedule.id, re.ASCII) and re.fullmatch(r"[\w .-]{1,200}", schedule.agent)):
        raise InvalidRequest("data: the schedule's id or agent is not a valid name.")
    if schedule.cron:
        timing.first_occurrence(schedule.cron, schedule.timezone, clock.now())
    if schedule.next_run_at:
        schedule.next_run_at = timing.in_utc(schedule.next_run_at, "UTC")
    schedule.thread_id, stored.timer_id = thread.thread.id if thread else schedule.thread_id, None
    await put_with_timer(db, stored)
