"""A user's turns with one agent, across their threads."""

from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, ClauseElement, Select, bindparam, func, select

from .database import Session
from .runs import IS_TURN, SELECT, StoredRun, has_status, load
from .schema import runs

_END_OF_TIME = 2**62


class Filter(NamedTuple):
    owner: str
    agent: str
    statuses: tuple[str, ...]  # always named, since the index begins with them
    thread_uid: str | None
    changed_since: int

    @property
    def values(self) -> dict[str, Any]:
        thread = {"thread_uid": self.thread_uid} if self.thread_uid else {}
        return {"owner": self.owner, "agent": self.agent, "since": self.changed_since, **thread}


def _narrowed(query: Select[Any], statuses: tuple[str, ...], in_thread: bool) -> Select[Any]:
    theirs = runs.c.owner == bindparam("owner"), runs.c.agent == bindparam("agent")
    query = query.where(has_status(*statuses), *theirs, IS_TURN, runs.c.updated_at >= bindparam("since"))
    return query.where(runs.c.thread_uid == bindparam("thread_uid")) if in_thread else query


@cache
def _latest(statuses: tuple[str, ...], in_thread: bool) -> ClauseElement:
    at = bindparam("at", type_=BigInteger)
    is_before = (runs.c.updated_at < at) | ((runs.c.updated_at == at) & (runs.c.id < bindparam("run_id")))
    query = _narrowed(SELECT, statuses, in_thread).where(is_before)
    return query.order_by(runs.c.updated_at.desc(), runs.c.id.desc()).limit(bindparam("limit"))


@cache
def _count(statuses: tuple[str, ...], in_thread: bool) -> ClauseElement:
    return _narrowed(select(func.count()).select_from(runs), statuses, in_thread)


async def latest(db: Session, which: Filter, limit: int, before: tuple[int, str] | None) -> list[StoredRun]:
    """Those that changed last come first. `before` is the `updated_at` and id of the last page's last."""
    at, run_id = before or (_END_OF_TIME, "")
    query = _latest(which.statuses, bool(which.thread_uid))
    return [load(row) for row in await db.all(query, **which.values, at=at, run_id=run_id, limit=limit)]


async def count(db: Session, which: Filter) -> int:
    return await db.number(_count(which.statuses, bool(which.thread_uid)), **which.values)
