"""Indexing documents. A document's row says whether that is done, so a crash or an import loses none."""

from collections.abc import Iterator
from itertools import accumulate

from sqlalchemy import ClauseElement, bindparam, select

from ...core.fairness import in_slices
from ...ranking import split
from ...store.database import Database, Row, Session
from ...store.messages import how_many_fit
from ...store.sql import for_each
from .. import search
from ..search import Collection, Entry, Origin
from .documents import IN_BASE, UPDATE, source_of
from .records import Details
from .tables import documents

BATCH, BATCH_CHARS = 200, 2**19

_row = documents.c
_IS_WAITING = _row.indexed_to.is_(None)
_ANY_BASE = select(_row.owner, _row.base).where(_IS_WAITING).limit(bindparam("limit"))
_WAITING = select(_row.id, _row.characters).where(_IS_WAITING, *IN_BASE).limit(bindparam("limit"))
_UNMARK = documents.update().where(_row.owner == bindparam("of_owner"))


def _whole(dialect: str) -> ClauseElement:
    return for_each(dialect, select(documents).where(*IN_BASE), _row.id, "ids")


def _lock(dialect: str) -> ClauseElement:
    waiting = select(_row.id, _row.digest, _row.indexed_to).where(*IN_BASE)
    return for_each(dialect, waiting.order_by(_row.id).with_for_update(), _row.id, "ids")


async def index_documents(database: Database, only: Collection | None) -> bool:
    """One batch, of one base. Returns whether there may be more."""
    async with database.read() as db:
        if not (found := only or await db.first(_ANY_BASE, limit=1)):
            return False
        base = Collection(*found)
        if not (waiting := await db.all(_WAITING, **base.values, limit=BATCH)):
            return not only
        count = how_many_fit((row.characters for row in waiting), BATCH_CHARS)
        ids = sorted(row.id for row in waiting[:count])
        rows = await db.all(_whole, **base.values, ids=ids)
    entries = {(row.id, row.digest): await in_slices(_entries(base, row)) for row in rows}
    async with database.transaction() as db:
        locked = await db.all(_lock, **base.values, ids=ids)
        # Another replica may have been quicker, or a document replaced meanwhile.
        new = {id_: entries[id_, digest] for id_, digest, done in locked if done is None and (id_, digest) in entries}
        firsts = await search.add(db, base.name, {base.owner: [entry for each in new.values() for entry in each]})
        ends = (firsts[base.owner] + total for total in accumulate(map(len, new.values())))
        marks = [{**base.values, "of_id": id_, "indexed_to": end} for id_, end in zip(new, ends, strict=True)]
        await db.run_each(UPDATE, marks)
    return True


async def start_over(db: Session, owner: str) -> None:
    await db.run(_UNMARK, of_owner=owner, indexed_to=None)


def _entries(base: Collection, row: Row) -> Iterator[Entry]:
    source, title = source_of(base, row.id), Details.model_validate_json(row.details).title
    passages = enumerate(split(row.text, has_pages=row.has_pages))
    return (Entry(Origin(source, row.id, position, row.updated_at), passage, title) for position, passage in passages)
