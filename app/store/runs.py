"""Runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from sqlalchemy import ClauseElement, ColumnElement, bindparam, func, literal_column, or_, select

from ..core.encoding import from_json, to_json_text
from ..core.errors import NotFound
from ..core.runs import ACTIVE, PendingCall, Progress, Run, RunState, RunStatus, Terms
from .database import Row, Session
from .schema import runs
from .sql import micros


@dataclass
class StoredRun:
    state: RunState
    root_id: str
    thread_uid: str
    owner: str
    was_paused: bool  # when its last owner let go of it
    worker: str | None
    epoch: int
    recoveries: int
    place: int
    cancel_requested: bool
    mail_count: int
    undecided: list[PendingCall]

    @property
    def run(self) -> Run:
        return self.state.run

    @property
    def transcript(self) -> str:
        return transcript_of(self.run, self.thread_uid)


def transcript_of(run: Run, thread_uid: str) -> str:
    return run.id if run.parent_run_id else thread_uid


def has_status(*statuses: str) -> ColumnElement[bool]:
    """Spelt out in the SQL, so that the planner knows how few rows have them."""
    return or_(*(runs.c.status == literal_column(f"'{status}'") for status in statuses))


IS_ROOT = runs.c.id == runs.c.root_id
BY_ID = runs.c.id == bindparam("run_id")
INSERT = runs.insert()
UPDATE = runs.update().where(BY_ID)

_OWNED = runs.c.owner == bindparam("owner")
_OF_THREAD = runs.c.thread_uid == bindparam("thread_uid")
_GET = select(runs).where(BY_ID, _OWNED)
_LOCK = _GET.with_for_update()
_MEMBERS = select(runs).where(
    _OF_THREAD, runs.c.root_id == bindparam("root_id"), ~IS_ROOT, has_status(*ACTIVE, "paused")
)
_UNFINISHED = (
    select(runs).where(_OF_THREAD, IS_ROOT, has_status(*ACTIVE, "paused")).order_by(runs.c.place).with_for_update()
)
_COUNT_ACTIVE = select(func.count()).where(has_status(*ACTIVE), _OWNED, IS_ROOT)
_COUNT_QUEUED = select(func.count()).where(has_status("queued"))


def step_columns(state: RunState) -> dict[str, Any]:
    """The columns that change as a run goes on."""
    run = state.run.model_dump_json(exclude={"input", "metadata"})
    progress = state.progress.model_dump_json(exclude_defaults=True)
    return {"status": state.run.status, "state": f'{{"run":{run},"progress":{progress}}}', "updated_at": micros()}


def new_columns(state: RunState, root_id: str, thread_uid: str, owner: str) -> dict[str, Any]:
    run, terms = state.run, state.terms.model_dump(exclude_defaults=True)
    return {
        "id": run.id,
        "root_id": root_id,
        "thread_uid": thread_uid,
        "owner": owner,
        "agent": run.agent,
        "request": to_json_text({"input": run.input, "metadata": run.metadata, "terms": terms}),
        **step_columns(state),
        "worker": None,
        "epoch": 0,
        "version": 0,
        "recoveries": 0,
        "place": 0,
        "cancel_requested": False,
        "watched": False,
        "mail_count": 0,
    }


def load(row: Row) -> StoredRun:
    request, step = from_json(row.request), from_json(row.state)
    run = Run(**step["run"], input=request["input"], metadata=request["metadata"])
    was_paused = run.status == "paused"
    # Other requests move a run on by its `status` column, without rewriting its state.
    run.status = row.status
    if run.status != "paused":
        run.pause = None
    return StoredRun(
        RunState(run, Terms(**request["terms"]), Progress(**step["progress"])),
        row.root_id,
        row.thread_uid,
        row.owner,
        was_paused,
        row.worker,
        row.epoch,
        row.recoveries,
        row.place,
        bool(row.cancel_requested),
        row.mail_count,
        [PendingCall(**call) for call in from_json(row.undecided or "[]")],
    )


async def get(db: Session, owner: str, run_id: str, *, lock: bool = False) -> StoredRun:
    if row := await db.first(_LOCK if lock else _GET, owner=owner, run_id=run_id):
        return load(row)
    raise NotFound.of("run", run_id)


async def lock_root(db: Session, owner: str, run_id: str) -> StoredRun:
    """The run, or for a member's run the one that it works for. Only its owner locks a member's row."""
    return await get(db, owner, (await get(db, owner, run_id)).root_id, lock=True)


async def insert(
    db: Session, state: RunState, thread_uid: str, owner: str, worker: str | None = None, place: int = 0
) -> None:
    """Add a root run. With a worker, it is owned from the start, in epoch 1."""
    lease = {"worker": worker, "epoch": 1 if worker else 0, "place": place}
    await db.run(INSERT, **new_columns(state, state.run.id, thread_uid, owner) | lease)


async def unfinished_members(db: Session, root: StoredRun) -> list[StoredRun]:
    return [load(row) for row in await db.all(_MEMBERS, thread_uid=root.thread_uid, root_id=root.root_id)]


async def lock_unfinished(db: Session, thread_uid: str) -> list[StoredRun]:
    """The root runs of a locked thread, in the order that they came."""
    return [load(row) for row in await db.all(_UNFINISHED, thread_uid=thread_uid)]


@cache
def _newest(members: bool) -> ClauseElement:
    query = select(runs).where(_OF_THREAD, runs.c.id < bindparam("before"))
    return (query if members else query.where(IS_ROOT)).order_by(runs.c.id.desc()).limit(bindparam("limit"))


async def newest(db: Session, thread_uid: str, limit: int, before: str | None, members: bool) -> list[StoredRun]:
    return [
        load(row) for row in await db.all(_newest(members), thread_uid=thread_uid, before=before or "z", limit=limit)
    ]


async def count_active(db: Session, owner: str) -> int:
    return await db.number(_COUNT_ACTIVE, owner=owner)


async def count_queued(db: Session) -> int:
    return await db.number(_COUNT_QUEUED)


def _woken(stored: StoredRun) -> RunStatus:
    return "queued" if stored.run.status == "paused" else stored.run.status


async def wake(db: Session, stored: StoredRun, undecided: Sequence[PendingCall]) -> None:
    """Have a locked run go on, if it is paused."""
    await db.run(
        UPDATE, run_id=stored.root_id, status=_woken(stored), undecided=to_json_text(undecided), updated_at=micros()
    )
    await db.notify("runs")


async def request_cancel(db: Session, stored: StoredRun) -> None:
    """Mark a locked run. Its owner, or whoever claims it next, ends it."""
    await db.run(UPDATE, run_id=stored.root_id, status=_woken(stored), cancel_requested=True, undecided=None)
    await db.notify("runs")
