"""Stored summaries. Each builds on the one before it, and the earlier ones serve forks and rewinds."""

from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy import BigInteger, Boolean, Integer, bindparam, select

from ...core.messages import Message
from ...store.database import Session
from ...store.sql import upsert
from ...store.tables import Belongs, key, required, table
from ...store.types import Document, Name

OF_THREAD = ""
"""The `run_id` of a summary of the thread itself, and not of a member's or a task's own transcript."""

summaries = table(
    "summaries",
    Belongs(thread="thread_uid", export="summary"),
    key("thread_uid", Name(40)),
    key("run_id", Name(40)),
    key("through", Integer),  # the sequence of the last message that it stands for
    required("text", Document),
    required("agent", Name(255)),  # whose guards it has passed
    required("is_hidden", Boolean),  # it draws on tool activity that clients may not see
    required("last_refusal", Integer),  # the last message that ended a refused turn, when it was made
    required("created_at", BigInteger),
)


class StoredSummary(NamedTuple):
    through: int
    text: str
    agent: str
    is_hidden: bool
    last_refusal: int
    created_at: int

    def holds_refused(self, messages: Iterable[Message]) -> bool:
        """Whether any of these ends a turn that was refused after it had gone into this summary."""
        later = (each.backstage for each in messages if each.backstage and each.sequence > self.last_refusal)
        return any(0 < (each.refused_from or 0) <= self.through for each in later)


_row = summaries.c
_ITS = _row.thread_uid == bindparam("of_thread"), _row.run_id == bindparam("of_run")
_LATEST = (
    select(*(_row[name] for name in StoredSummary._fields))
    .where(*_ITS, _row.through < bindparam("before"))
    .order_by(_row.through.desc())
    .limit(bindparam("limit"))
)
_DROP = summaries.delete().where(*_ITS, _row.through >= bindparam("first"))
_ADD = upsert(summaries)


async def latest(db: Session, thread_uid: str, run_id: str, before: int) -> StoredSummary | None:
    """The last one that leaves the message of that sequence as it is."""
    row = await db.first(_LATEST, of_thread=thread_uid, of_run=run_id, before=before, limit=1)
    return StoredSummary(*row)._replace(is_hidden=bool(row.is_hidden)) if row else None


async def add(db: Session, thread_uid: str, run_id: str, summary: StoredSummary) -> None:
    await db.run(_ADD, thread_uid=thread_uid, run_id=run_id, **summary._asdict())


async def drop(db: Session, thread_uid: str, run_id: str, first: int) -> None:
    """Delete the summaries that cover the message with that sequence."""
    await db.run(_DROP, of_thread=thread_uid, of_run=run_id, first=first)
