"""How far threads have come, for those who follow them."""

from collections.abc import Collection

from sqlalchemy import ClauseElement, bindparam, select

from ..core.runs import UNFINISHED
from .database import Row, Session
from .runs import IS_ROOT, has_status
from .schema import runs, threads
from .sql import one_of

_NUMBERED = (
    select(runs.c.number, runs.c.id, runs.c.kind)
    .where(runs.c.thread_uid == bindparam("thread_uid"), IS_ROOT)
    .where(runs.c.number > bindparam("after"), runs.c.number <= bindparam("last"))
    .order_by(runs.c.number)
)
_PAGE = _NUMBERED.limit(bindparam("limit"))
_UNFINISHED = _NUMBERED.where(has_status(*UNFINISHED))


def _among(dialect: str) -> ClauseElement:
    return _NUMBERED.where(one_of(dialect, runs.c.number, "numbers"))


def _threads(dialect: str) -> ClauseElement:
    found = select(threads.c.uid, threads.c.rewinds, threads.c.message_count, threads.c.run_count)
    return found.where(one_of(dialect, threads.c.uid, "uids"))


async def of_threads(db: Session, uids: Collection[str]) -> dict[str, Row]:
    """Each one's `rewinds`, `message_count` and `run_count`."""
    return {row.uid: row for row in await db.all(_threads, uids=list(uids))}


async def runs_between(db: Session, thread_uid: str, after: int, last: int, limit: int) -> list[Row]:
    """The `number`, `id` and `kind` of a thread's turns and tasks, in the order that they were accepted."""
    return await db.all(_PAGE, thread_uid=thread_uid, after=after, last=last, limit=limit)


async def unfinished_runs(db: Session, thread_uid: str, last: int) -> list[Row]:
    return await db.all(_UNFINISHED, thread_uid=thread_uid, after=0, last=last)


async def runs_numbered(db: Session, thread_uid: str, numbers: Collection[int]) -> list[Row]:
    if not numbers:
        return []
    return await db.all(_among, thread_uid=thread_uid, after=0, last=max(numbers), numbers=list(numbers))
