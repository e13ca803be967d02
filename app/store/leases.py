"""Which process owns which run."""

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
_BURY = workers.delete().where(workers.c.id.like(bindparam("pattern")))
_LEAVE = workers.delete().where(_THIS_WORKER)


def _renew(dialect: str) -> ClauseElement:
    return (
        workers.update().where(_THIS_WORKER).values(lease_until=clock(dialect) + bindparam("lease", type_=BigInteger))
    )


def _forget(dialect: str) -> ClauseElement:
    return workers.delete().where(workers.c.lease_until < clock(dialect))


def _living(dialect: str) -> ClauseElement:
    return select(workers.c.agents).where(workers.c.lease_until > clock(dialect))


def _mine_or_free(dialect: str) -> ColumnElement[bool]:
    owner_lives = exists().where(workers.c.id == runs.c.worker, workers.c.lease_until > clock(dialect))
    threads_run = select(threads.c.active_run_id).where(threads.c.uid == runs.c.thread_uid).scalar_subquery()
    return (
        has_status(*ACTIVE)
        & IS_ROOT
        & or_(runs.c.worker == bindparam("worker_id"), ~owner_lives)
        & or_(runs.c.place == 0, runs.c.cancel_requested, threads_run == runs.c.id)
    )


def _survey(dialect: str) -> ClauseElement:
    found = select(runs.c.id, runs.c.agent, runs.c.worker, runs.c.cancel_requested)
    return found.where(_mine_or_free(dialect)).order_by(runs.c.id)


def _lock_free(dialect: str) -> ClauseElement:
    found = select(runs).where(one_of(dialect, runs.c.id, "ids"), _mine_or_free(dialect))
    return found.with_for_update(skip_locked=True)


async def renew(db: Session, worker_id: str, agents: Collection[str], seconds: float) -> None:
    lease = int(seconds * SECOND)
    if not await db.run(_renew, worker_id=worker_id, lease=lease):
        await db.run(_JOIN, id=worker_id, lease_until=0, agents=to_json_text(list(agents)))
        await db.run(_renew, worker_id=worker_id, lease=lease)


async def served_agents(db: Session) -> set[str]:
    """By any worker that lives."""
    return {name for row in await db.all(_living) for name in from_json(row.agents)}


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


async def lock_free(db: Session, worker_id: str, run_ids: Collection[str]) -> list[Row]:
    """Those of the runs that no other live worker has, and that no other transaction has locked."""
    return await db.all(_lock_free, worker_id=worker_id, ids=list(run_ids))


def as_claimed(row: Row, worker_id: str) -> StoredRun:
    """The run as it will be once `claim` has stored it."""
    stored = run_rows.load(row)
    stored.epoch += 1
    stored.recoveries += stored.worker is not None  # a run that was handed over or paused has no worker
    stored.worker, stored.run.status = worker_id, "running"
    return stored


async def claim(db: Session, claimed: Sequence[StoredRun]) -> None:
    """Raising a run's epoch fences out every earlier owner."""
    rows = [{"run_id": s.root_id, "worker": s.worker, "epoch": s.epoch, "recoveries": s.recoveries} for s in claimed]
    await db.run_each(UPDATE, [row | {"status": "running", "version": 0} for row in rows])
