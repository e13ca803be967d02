"""The messages that search has not indexed yet. They are read where their rows are, so a shared one comes once."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from sqlalchemy import ClauseElement, bindparam, select

from ..core.messages import Message
from . import messages, schema
from .database import Row, Session
from .schema import threads
from .sql import micros, one_of

_row = schema.messages.c
_PLACE = _row.transcript, _row.sequence, _row.id
_IS_WAITING = _row.indexed_at.is_(None)
_MARK = schema.messages.update().where(_row.transcript == bindparam("holder"), _row.sequence == bindparam("at"))
_OF_OWNER = _row.transcript.in_(select(threads.c.uid).where(threads.c.owner == bindparam("owner")))
_UNMARK = schema.messages.update().where(_OF_OWNER)


class Unindexed(NamedTuple):
    transcript: str
    sequence: int
    id: str
    owner: str | None  # none for a member's or a task's transcript, which is no thread's
    row: Row

    def message(self) -> Message:
        return messages.load(self.row)


@cache
def _waiting(whole: bool, of_owner: bool) -> ClauseElement:
    columns = (*_PLACE, threads.c.owner, *messages.WHOLE) if whole else (messages.SIZE,)
    query = select(*columns).outerjoin_from(schema.messages, threads, threads.c.uid == _row.transcript)
    query = query.where(_IS_WAITING, *([threads.c.owner == bindparam("owner")] if of_owner else []))
    return query.order_by(_row.indexed_at, _row.transcript, _row.sequence).limit(bindparam("limit"))


def _lock_threads(dialect: str) -> ClauseElement:
    found = select(threads.c.uid, threads.c.owner).where(one_of(dialect, threads.c.uid, "uids"))
    return found.with_for_update(skip_locked=True)


def _lock_rows(dialect: str) -> ClauseElement:
    wanted = one_of(dialect, _row.transcript, "holders"), _row.sequence <= bindparam("last"), _IS_WAITING
    return select(*_PLACE).where(*wanted).with_for_update(skip_locked=True)


async def read(db: Session, owner: str | None, limit: int) -> tuple[list[Unindexed], bool]:
    """Some of one owner's or of anyone's, within `PAGE_BYTES` unless one is larger; and whether more may wait."""
    if not (sizes := await db.all(_waiting(False, owner is not None), owner=owner, limit=limit)):
        return [], False
    count = messages.how_many_fit(row.size for row in sizes)
    rows = await db.all(_waiting(True, owner is not None), owner=owner, limit=count)
    found = [Unindexed(row.transcript, row.sequence, row.id, row.owner, row) for row in rows]
    return found, count < len(sizes) or count == limit


async def take(db: Session, batch: Sequence[Unindexed]) -> list[bool]:
    """Mark those as indexed that are still waiting where they were read, and say which.

    Their locks keep them from being moved or deleted until the commit. None is waited for.
    """
    owners = {each.transcript: each.owner for each in batch if each.owner is not None}
    free = await db.all(_lock_threads, uids=list(owners)) if owners else []
    holders = [uid for uid, owner in free if owner == owners[uid]]  # a user may have been moved to a tenant
    holders += {each.transcript for each in batch if each.owner is None}
    last = max(each.sequence for each in batch)
    locked = set(await db.all(_lock_rows, holders=holders, last=last)) if holders else set()
    taken = [(each.transcript, each.sequence, each.id) in locked for each in batch]
    now, marked = micros(), [each for each, is_taken in zip(batch, taken, strict=True) if is_taken]
    await db.run_each(_MARK, [{"holder": m.transcript, "at": m.sequence, "indexed_at": now} for m in marked])
    return taken


async def start_over(db: Session, owner: str) -> None:
    await db.run(_UNMARK, owner=owner, indexed_at=None)
