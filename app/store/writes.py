"""How workers write: any number of runs' changes in one transaction, each behind its fence."""

from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy import ClauseElement, Integer, bindparam, case, null, select

from ..core.runs import FINISHED, SUSPENDED, InboxItem
from . import events, inbox, messages, runs, steps, threads, usage
from .database import Database, Row, Session
from .schema import runs as runs_table
from .schema import threads as threads_table
from .sql import micros, one_of

FEW_ROWS = 8  # in one statement, since each other mix of rows makes another to prepare

Columns = dict[str, Any]
Effect = Callable[[Session], Awaitable[object]]
"""More to store in a write's transaction. It may be called again if that is rolled back, and is committed once."""


@dataclass
class Release:
    """The worker lets go: the run is over, suspended, or handed to another process."""

    status: str
    inbox_seen: int | None = None  # refuse if more came, which the run would otherwise never read
    undecided: str | None = None
    wake_at: int | None = None
    prune_after: int | None = None


@dataclass
class Write:
    """What one root run and its members changed. Already encoded, since the run goes on while it is stored."""

    run_id: str
    thread_uid: str
    epoch: int
    version: int
    inbox_known: int
    is_turn: bool
    new_members: list[Columns] = field(default_factory=list)
    members: list[Columns] = field(default_factory=list)
    root: Columns | None = None  # present in every write that changes state
    messages: list[Columns] = field(default_factory=list)
    message_count: int | None = None  # of its thread; present with new messages, and with a release
    events: list[Columns] = field(default_factory=list)
    usage: list[Columns] = field(default_factory=list)
    steps: list[Columns] = field(default_factory=list)
    effects: list[Effect] = field(default_factory=list)
    release: Release | None = None


@dataclass
class Receipt:
    is_lost: bool = False  # another claim has replaced this one
    locked: bool = False  # another transaction holds the run or its thread, so nothing was stored
    released: bool = False
    next_is_ready: bool = False  # a run that waited behind this one can now be claimed
    cancel_requested: bool = False
    watched: bool = True  # someone follows the run through the store, or that is not known yet
    inbox: Sequence[InboxItem] = ()


_run, _thread = runs_table.c, threads_table.c
_NEXT_IN_LINE = (
    select(_run.id)
    .where(_run.thread_uid == bindparam("thread_uid"), runs.IS_TURN, runs.has_status("queued"), ~_run.cancel_requested)
    .order_by(_run.place)
    .limit(bindparam("limit"))
)

# A run that is cancelled just as its turn comes has never seen the thread, and knows no count.
_COUNT = bindparam("count", type_=Integer)
_UPDATE_THREAD = threads.GROW.values(
    message_count=case((_thread.message_count > _COUNT, _thread.message_count), else_=_COUNT)
)


_FENCE = _run.id, _run.epoch, _run.version, _run.cancel_requested, _run.watched, _run.mail_count, _run.undecided


def _fence(dialect: str) -> ClauseElement:
    """Waiting for one run's lock would hold up every other run in the batch."""
    found = select(*_FENCE, _thread.active_run_id, _thread.last_place)
    joined = found.join_from(runs_table, threads_table, _thread.uid == _run.thread_uid)
    return joined.where(one_of(dialect, _run.id, "ids")).with_for_update(skip_locked=True)


def _fence_without_thread(dialect: str) -> ClauseElement:
    found = select(*_FENCE, null().label("active_run_id"))
    return found.where(one_of(dialect, _run.id, "ids")).with_for_update(skip_locked=True)


def _epochs(dialect: str) -> ClauseElement:
    return select(_run.id, _run.epoch).where(one_of(dialect, _run.id, "ids"))


class _UsualFence(NamedTuple):
    """What the fence nearly always finds: a turn that has its thread to itself, and no news for it."""

    active_run_id: str
    mail_count: int
    version: int = 0
    last_place: int = 0
    cancel_requested: bool = False
    watched: bool = False


_IS_AS_USUAL = (
    select(_run.watched)
    .join_from(runs_table, threads_table, _thread.uid == _run.thread_uid)
    .where(runs.BY_ID, _run.epoch == bindparam("epoch"), _run.version < bindparam("version"))
    .where(_run.mail_count == bindparam("inbox_known"), ~_run.cancel_requested)
    .where(_thread.active_run_id == _run.id, _thread.last_place == 0)
    .with_for_update(skip_locked=True)
)


async def store(database: Database, writes: Sequence[Write]) -> dict[str, Receipt]:
    """Store the writes whose epoch still stands. The row locks keep it standing until the commit."""
    if database.driver.has_guards and _are_one_small_step(writes):
        async with database.autocommit() as db:
            if receipts := await _store_if_as_usual(db, writes):
                return receipts
    async with database.transaction(vital=True) as db:
        return await _store_in_transaction(db, writes)


def _are_one_small_step(writes: Sequence[Write]) -> bool:
    return sum([len(write.messages) + len(write.events) + len(write.steps) for write in writes]) <= FEW_ROWS and all(
        write.run_id == writes[0].run_id
        and write.is_turn
        and not (write.effects or write.members or write.new_members)
        and (not write.release or write.release.status in FINISHED)
        for write in writes
    )


async def _store_if_as_usual(db: Session, writes: Sequence[Write]) -> dict[str, Receipt] | None:
    """One round trip in place of four: it assumes the usual fence, and stores nothing if that is wrong."""
    first, receipt = writes[0], Receipt()
    fence, receipts = _UsualFence(first.run_id, first.inbox_known), {first.run_id: receipt}
    accepted = [write for write in writes if await _accept(db, write, fence, receipt)]
    assumed = {"run_id": first.run_id, "epoch": first.epoch, "version": first.version, "inbox_known": first.inbox_known}
    watched = await db.batch_if(partial(_write, accepted, {first.run_id: fence}, receipts), _IS_AS_USUAL, **assumed)
    if watched is None:
        return None
    receipt.watched = watched
    if watched:
        await db.notify("events")
    return receipts


async def _store_in_transaction(db: Session, writes: Sequence[Write]) -> dict[str, Receipt]:
    receipts = {write.run_id: Receipt() for write in writes}
    fences: dict[str, Row] = {}
    for statement, has_thread in (_fence, True), (_fence_without_thread, False):
        if ids := [write.run_id for write in writes if (write.thread_uid != runs.NO_THREAD) == has_thread]:
            fences.update({row.id: row for row in await db.all(statement, ids=ids)})
    epochs = {row.id: row.epoch for row in fences.values()}
    if skipped := receipts.keys() - fences.keys():
        epochs.update(await db.all(_epochs, ids=list(skipped)))

    accepted = []
    for write in writes:
        receipt = receipts[write.run_id]
        if epochs.get(write.run_id) != write.epoch:
            receipt.is_lost = True
        elif write.run_id in skipped:
            receipt.locked = True
        elif await _accept(db, write, fences[write.run_id], receipt):
            accepted.append(write)

    async with db.batch() as batch:
        await _write(accepted, fences, receipts, batch)
    await run_effects(db, accepted)
    handed_over = any(write.release and write.release.status == "running" for write in accepted)
    if handed_over or any(receipt.next_is_ready for receipt in receipts.values()):
        await db.notify("runs")
    if any(fences[write.run_id].watched for write in accepted):
        await db.notify("events")
    return receipts


async def _write(
    accepted: Sequence[Write], fences: Mapping[str, Row], receipts: Mapping[str, Receipt], batch: Session
) -> None:
    last_states = {write.run_id: write for write in accepted if write.root}.values()
    await batch.run_each(runs.UPDATE, [_root_columns(write) for write in last_states if not write.release])
    await batch.run_each(runs.UPDATE, [_root_columns(write) for write in last_states if write.release])
    await add_rows(batch, accepted)
    await _update_threads(batch, accepted, fences, receipts)
    finished = [write.run_id for write in accepted if write.release and write.release.status in FINISHED]
    await batch.run_each(inbox.DROP_MESSAGES, [{"of_run": each} for each in finished if fences[each].mail_count])


async def _accept(db: Session, write: Write, fence: Row, receipt: Receipt) -> bool:
    """Fill in the receipt, and say whether the write is still to be stored."""
    receipt.cancel_requested, receipt.watched = bool(fence.cancel_requested), bool(fence.watched)
    if fence.mail_count > write.inbox_known:
        receipt.inbox = await inbox.read(db, write.run_id, write.inbox_known)
    repeat = write.root is not None and fence.version >= write.version  # its commit went through, unheard
    if write.release:
        receipt.released = repeat or _may_release(write.release, fence)
        if write.release.status == "running":  # calls that wait for a decision go on waiting through a handover
            write.release.undecided = fence.undecided
    return not repeat and (receipt.released or not write.release)


def _may_release(release: Release, fence: Row) -> bool:
    if release.status in SUSPENDED and fence.cancel_requested:
        return False
    return release.inbox_seen is None or release.inbox_seen == fence.mail_count


def _root_columns(write: Write) -> Columns:
    columns = {"run_id": write.run_id, "version": write.version, **(write.root or {})}
    if release := write.release:
        columns.update(worker=None, status=release.status, undecided=release.undecided)
        columns.update(wake_at=release.wake_at, prune_after=release.prune_after)
    return columns


async def add_rows(db: Session, writes: Sequence[Write]) -> None:
    """All but the root run's own row and the thread's."""
    await db.run_each(runs.INSERT, [row for write in writes for row in write.new_members])
    await db.run_each(runs.UPDATE, [row for write in writes for row in write.members])
    await db.run_each(messages.INSERT, [row for write in writes for row in write.messages])
    await db.run_each(events.INSERT, [row for write in writes for row in write.events])
    await db.run_each(usage.ADD, [row for write in writes for row in write.usage])
    await db.run_each(steps.PUT, [row for write in writes for row in write.steps])


async def run_effects(db: Session, writes: Sequence[Write]) -> None:
    for write in writes:
        for effect in write.effects:
            await effect(db)


async def _update_threads(
    db: Session, accepted: Sequence[Write], fences: Mapping[str, Row], receipts: Mapping[str, Receipt]
) -> None:
    """Count each thread's messages, and pass a finished run's thread to the run that has waited longest."""
    changes: dict[str, Columns] = {}
    added = Counter[str]()
    for write in accepted:
        fence = fences[write.run_id]
        added[write.thread_uid] += messages.size_of(write.messages)
        if write.message_count is None or fence.active_run_id != write.run_id:  # a task, or cancelled in line
            continue
        heir: str | None = write.run_id
        if write.release and write.release.status in FINISHED:
            first = fence.last_place and await db.first(_NEXT_IN_LINE, thread_uid=write.thread_uid, limit=1)
            heir = first.id if first else None
            receipts[write.run_id].next_is_ready = heir is not None
        changes[write.thread_uid] = {
            "thread_uid": write.thread_uid,
            "count": write.message_count,
            "active_run_id": heir,
            "last_place": fence.last_place if heir else 0,
            "updated_at": micros(),
        }
    await db.run_each(_UPDATE_THREAD, [change | {"added": added.pop(uid)} for uid, change in changes.items()])
    await db.run_each(threads.GROW, [{"thread_uid": uid, "added": size} for uid, size in added.items() if size])
