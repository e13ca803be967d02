"""Which process owns which run."""

from sqlalchemy import BigInteger, ClauseElement, ColumnElement, bindparam, exists, or_, select

from ..core.runs import ACTIVE
from . import runs as run_rows
from .database import Row, Session
from .runs import BY_ID, IS_ROOT, UPDATE, StoredRun, has_status
from .schema import runs, workers
from .sql import SECOND, clock, upsert

_THIS_WORKER = workers.c.id == bindparam("worker_id")
_JOIN = upsert(workers)
_BURY = workers.delete().where(workers.c.id.like(bindparam("pattern")))
_LEAVE = workers.delete().where(_THIS_WORKER)


def _renew(dialect: str) -> ClauseElement:
    return (
        workers.update().where(_THIS_WORKER).values(lease_until=clock(dialect) + bindparam("lease", type_=BigInteger))
    )


def _forget(dialect: str) -> ClauseElement:
    return workers.delete().where(workers.c.lease_until < clock(dialect))


def _mine_or_free(dialect: str) -> ColumnElement[bool]:
    owner_lives = exists().where(workers.c.id == runs.c.worker, workers.c.lease_until > clock(dialect))
    return (
        has_status(*ACTIVE)
        & IS_ROOT
        & or_(runs.c.worker == bindparam("worker_id"), ~owner_lives)
        & or_(~runs.c.waiting, runs.c.cancel_requested)
    )


def _survey(dialect: str) -> ClauseElement:
    found = select(runs.c.id, runs.c.agent, runs.c.worker, runs.c.cancel_requested, runs.c.updated_at)
    return found.where(_mine_or_free(dialect)).order_by(runs.c.id)


def _lock_if_free(dialect: str) -> ClauseElement:
    return select(runs).where(BY_ID, _mine_or_free(dialect)).with_for_update(skip_locked=True)


async def renew(db: Session, worker_id: str, seconds: float) -> None:
    lease = int(seconds * SECOND)
    if not await db.run(_renew, worker_id=worker_id, lease=lease):
        await db.run(_JOIN, id=worker_id, lease_until=0)
        await db.run(_renew, worker_id=worker_id, lease=lease)


async def leave(db: Session, worker_id: str) -> None:
    await db.run(_LEAVE, worker_id=worker_id)
    await db.notify("runs")


async def bury(db: Session, prefix: str) -> None:
    """End the leases of workers that are known to be dead."""
    await db.run(_BURY, pattern=f"{prefix}%")


async def forget_dead_workers(db: Session) -> None:
    await db.run(_forget)


async def survey(db: Session, worker_id: str) -> list[Row]:
    """The runs that this worker owns, and those that it could claim; oldest first."""
    return await db.all(_survey, worker_id=worker_id)


async def claim(db: Session, worker_id: str, run_id: str) -> StoredRun | None:
    """Take a run that no live worker has. Raising its epoch fences out every earlier owner."""
    row = await db.first(_lock_if_free, worker_id=worker_id, run_id=run_id)
    if not row:
        return None
    stored = run_rows.load(row)
    stored.epoch += 1
    stored.recoveries += stored.worker is not None  # a run that was handed over or paused has no worker
    stored.worker, stored.run.status = worker_id, "running"
    await db.run(
        UPDATE,
        run_id=run_id,
        worker=worker_id,
        status="running",
        epoch=stored.epoch,
        version=0,
        recoveries=stored.recoveries,
    )
    return stored
