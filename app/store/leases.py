"""Which process has which run."""

from collections.abc import Collection, Sequence

from sqlalchemy import BigInteger, ClauseElement, ColumnElement, bindparam, exists, or_, select

from ..core.encoding import from_json, to_json_text
from ..core.runs import ACTIVE
from . import runs as run_rows
from .database import Row, Session
from .runs import IS_ROOT, UPDATE, StoredRun, has_status
from .schema import runs, threads, workers
from .sql import SECOND, clock, one_of, upsert

_THIS_WORKER = workers.c.id == bindparam("worker_id")
_JOIN = upsert(workers)
_EXPIRE = workers.delete().where(workers.c.id.like(bindparam("pattern")))
_LEAVE = workers.delete().where(_THIS_WORKER)
_IS_DUE = runs.c.wake_at <= bindparam("until")
_NAMES = "id agent definition in_process kind owner status worker recoveries cancel_requested mail_count wake_at"
_CANDIDATES = select(*(runs.c[name] for name in _NAMES.split()))


def _renew(dialect: str) -> ClauseElement:
    lease_until = clock(dialect) + bindparam("lease", type_=BigInteger)
    return workers.update().where(_THIS_WORKER).values(lease_until=lease_until, agents=bindparam("served"))


def _forget(dialect: str) -> ClauseElement:
    return workers.delete().where(workers.c.lease_until < clock(dialect))


def _living(dialect: str) -> ClauseElement:
    return select(workers).where(workers.c.lease_until > clock(dialect))


def has_living_worker(dialect: str) -> ColumnElement[bool]:
    return exists().where(workers.c.id == runs.c.worker, workers.c.lease_until > clock(dialect))


def _mine_or_free(dialect: str) -> ColumnElement[bool]:
    threads_run = select(threads.c.active_run_id).where(threads.c.uid == runs.c.thread_uid).scalar_subquery()
    return (
        has_status(*ACTIVE)
        & IS_ROOT
        & or_(runs.c.worker == bindparam("worker_id"), ~has_living_worker(dialect))
        & or_(runs.c.place == 0, runs.c.cancel_requested, threads_run == runs.c.id)
    )


def _active(dialect: str) -> ClauseElement:
    return _CANDIDATES.where(_mine_or_free(dialect)).order_by(runs.c.id)


def _due(dialect: str) -> ClauseElement:
    found = _CANDIDATES.where(_IS_DUE, one_of(dialect, runs.c.agent, "programs"))
    return found.order_by(runs.c.wake_at).limit(bindparam("limit"))


def _lock_free(dialect: str) -> ClauseElement:
    found = run_rows.SELECT.where(one_of(dialect, runs.c.id, "ids"), _mine_or_free(dialect) | _IS_DUE)
    return found.with_for_update(skip_locked=True)


async def renew(db: Session, worker_id: str, served: Collection[str], seconds: float) -> None:
    values = {"worker_id": worker_id, "lease": int(seconds * SECOND), "served": to_json_text(list(served))}
    if not await db.run(_renew, **values):
        await db.run(_JOIN, id=worker_id, lease_until=0, agents="[]")
        await db.run(_renew, **values)


async def living(db: Session) -> list[Row]:
    return await db.all(_living)


async def served(db: Session) -> set[str]:
    """What the living workers have said that they serve."""
    return {name for row in await living(db) for name in from_json(row.agents)}


async def leave(db: Session, worker_id: str) -> None:
    await db.run(_LEAVE, worker_id=worker_id)
    await db.notify("runs")


async def expire(db: Session, prefix: str) -> None:
    """End the leases of workers that are known to be dead."""
    await db.run(_EXPIRE, pattern=f"{prefix}%")


async def forget_dead_workers(db: Session) -> None:
    await db.run(_forget)


async def active(db: Session, worker_id: str) -> list[Row]:
    """The runs that this worker has, and those that it could claim; oldest first."""
    return await db.all(_active, worker_id=worker_id)


async def due(db: Session, programs: Collection[str], until: int, limit: int) -> list[Row]:
    """The suspended runs of these programs that are to wake by then; earliest first."""
    return await db.all(_due, programs=list(programs), until=until, limit=limit) if programs else []


async def lock_free(db: Session, worker_id: str, run_ids: Collection[str], now: int) -> list[Row]:
    """Those of the runs that no other live worker has, and that no other transaction has locked."""
    return await db.all(_lock_free, worker_id=worker_id, ids=list(run_ids), until=now)


def was_lost(row: Row) -> bool:
    """Whether its worker died. One that was handed over or suspended has none."""
    return row.status == "running" and row.worker is not None


async def claim(db: Session, worker_id: str, claimed: Sequence[StoredRun]) -> None:
    """Raising a run's epoch fences out every earlier worker."""
    rows = [{"run_id": each.root_id, "epoch": each.epoch, "recoveries": each.recoveries} for each in claimed]
    same = {"worker": worker_id, "status": "running", "version": 0, "wake_at": None}
    await db.run_each(UPDATE, [row | same for row in rows])
