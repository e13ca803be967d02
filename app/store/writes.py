"""How owners write: any number of runs' changes in one transaction, each behind its fence."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import ClauseElement, bindparam, select

from ..core.runs import FINISHED, Mail
from . import events, mail, messages, runs, threads, usage
from .database import Row, Session
from .schema import runs as runs_table
from .sql import micros, one_of

Columns = dict[str, Any]


@dataclass
class Release:
    """The owner lets go: the run is over, paused, or handed to another process."""

    status: str
    mail_seen: int | None = None  # refuse if more mail came, which the run would otherwise never read
    undecided: str | None = None
    prune_after: int | None = None


@dataclass
class Write:
    """What one root run and its members changed. Already encoded, since the engine goes on while it is stored."""

    run_id: str
    thread_uid: str
    epoch: int
    version: int
    mail_known: int
    new_members: list[Columns] = field(default_factory=list)
    members: list[Columns] = field(default_factory=list)
    root: Columns | None = None  # present in every write that changes state
    messages: list[Columns] = field(default_factory=list)
    message_count: int | None = None
    events: Columns | None = None
    usage: list[Columns] = field(default_factory=list)
    release: Release | None = None


@dataclass
class Receipt:
    owned: bool = True
    released: bool = False
    next_is_ready: bool = False  # a run that waited behind this one can now be claimed
    cancel_requested: bool = False
    mail: Sequence[Mail] = ()


def _fence(dialect: str) -> ClauseElement:
    run = runs_table.c
    found = select(run.id, run.epoch, run.version, run.waiting, run.cancel_requested, run.watched, run.mail_count)
    return found.where(one_of(dialect, run.id, "ids")).order_by(run.id).with_for_update()


_NEXT_IN_LINE = (
    select(runs_table.c.id)
    .where(runs_table.c.thread_uid == bindparam("thread_uid"), runs.has_status("queued"), runs_table.c.waiting)
    .order_by(runs_table.c.id)
    .with_for_update()
)


async def apply(db: Session, writes: Sequence[Write]) -> dict[str, Receipt]:
    """Store the writes whose epoch still stands. The row locks keep it standing until the commit."""
    fences = {row.id: row for row in await db.all(_fence, ids=list({write.run_id for write in writes}))}
    receipts = {write.run_id: Receipt() for write in writes}
    accepted = []
    for write in writes:
        fence, receipt = fences.get(write.run_id), receipts[write.run_id]
        if fence is None or fence.epoch != write.epoch:
            receipt.owned = False
            continue
        receipt.cancel_requested = bool(fence.cancel_requested)
        if fence.mail_count > write.mail_known:
            receipt.mail = await mail.read(db, write.run_id, write.mail_known)
        repeat = write.root is not None and fence.version >= write.version
        if write.release:
            receipt.released = repeat or _may_release(write.release, fence)
        if not repeat and (receipt.released or not write.release):
            accepted.append(write)

    await db.run_each(
        runs.UPDATE,
        [_root_columns(w) for w in accepted if w.root and not w.release and not receipts[w.run_id].released],
    )
    await db.run_each(runs.UPDATE, [_root_columns(w) for w in accepted if w.release])
    await add_rows(db, accepted)
    finished = [w for w in accepted if w.release and w.release.status in FINISHED and not fences[w.run_id].waiting]
    await _update_threads(db, accepted, finished)
    for write in finished:
        receipts[write.run_id].next_is_ready = await _promote_next(db, write.thread_uid)
    if any(write.release and write.release.status == "running" for write in accepted):
        await db.notify("runs")
    if any(fences[write.run_id].watched for write in accepted):
        await db.notify("events")
    return receipts


def _may_release(release: Release, fence: Row) -> bool:
    if release.status == "paused" and fence.cancel_requested:
        return False
    return release.mail_seen is None or release.mail_seen == fence.mail_count


def _root_columns(write: Write) -> Columns:
    columns = {"run_id": write.run_id, "version": write.version, **(write.root or {})}
    if release := write.release:
        columns.update(worker=None, status=release.status, undecided=release.undecided, prune_after=release.prune_after)
    return columns


async def add_rows(db: Session, writes: Sequence[Write]) -> None:
    """All but the root run's own row and the thread's."""
    await db.run_each(runs.INSERT, [row for write in writes for row in write.new_members])
    await db.run_each(runs.UPDATE, [row for write in writes for row in write.members])
    await db.run_each(messages.INSERT, [row for write in writes for row in write.messages])
    await db.run_each(events.INSERT, [write.events for write in writes if write.events])
    await db.run_each(usage.ADD, [row for write in writes for row in write.usage])


async def _update_threads(db: Session, accepted: Sequence[Write], finished: Sequence[Write]) -> None:
    counts = {write.thread_uid: write.message_count for write in accepted if write.message_count is not None}
    freed = {write.thread_uid for write in finished}
    rows = [{"thread_uid": uid, "message_count": count, "updated_at": micros()} for uid, count in counts.items()]
    await db.run_each(threads.UPDATE, [row for row in rows if row["thread_uid"] not in freed])
    await db.run_each(threads.UPDATE, [row | {"active_run_id": None} for row in rows if row["thread_uid"] in freed])


async def _promote_next(db: Session, thread_uid: str) -> bool:
    """Give the thread to the run that has waited longest. The thread is locked, so none can join unseen."""
    if not (row := await db.first(_NEXT_IN_LINE, thread_uid=thread_uid)):
        return False
    await db.run(runs.UPDATE, run_id=row.id, waiting=False, updated_at=micros())
    await db.run(threads.UPDATE, thread_uid=thread_uid, active_run_id=row.id)
    await db.notify("runs")
    return True
