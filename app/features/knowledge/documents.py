"""Storing and reading a base's documents. A base is named by its collection in the index."""

import hashlib
from collections.abc import Collection as Many

from sqlalchemy import ClauseElement, bindparam, case, func, select

from ...core.encoding import clean_text, to_json
from ...core.records import JsonObject
from ...store.database import Row, Session
from ...store.sql import for_each, micros, moment, upsert
from .. import search
from ..search import Collection
from .records import Content, Details, Document
from .tables import documents

_row = documents.c
IN_BASE = _row.owner == bindparam("of_owner"), _row.base == bindparam("of_name")
BY_ID = *IN_BASE, _row.id == bindparam("of_id")
UPDATE = documents.update().where(*BY_ID)
_SHOWN = select(*_row["id", "digest", "from_folder", "details", "characters", "updated_at", "indexed_to"])
_GET = _SHOWN.where(*BY_ID)
_LOCK = _GET.with_for_update()
_PAGE = _SHOWN.where(*IN_BASE, _row.id > bindparam("after")).order_by(_row.id).limit(bindparam("limit"))
_TEXT = select(_row.text, _row.has_pages).where(*BY_ID)
_PUT = upsert(documents, replace=[column.name for column in _row if not column.primary_key])
_DELETE = documents.delete().where(*BY_ID)
_OF_FOLDER = select(_row.id, _row.digest).where(*IN_BASE, _row.from_folder)
_HAS_TEXT = _row.characters > 0
_COUNTS = select(
    func.count(),
    func.count(case((_HAS_TEXT & (_row.indexed_to <= bindparam("complete_to")), _row.id))),
    func.count(case((~_HAS_TEXT, _row.id))),
).where(*IN_BASE)


def _details(dialect: str) -> ClauseElement:
    return for_each(dialect, select(_row.id, _row.details).where(*IN_BASE), _row.id, "ids")


def source_of(base: Collection, document_id: str) -> str:
    """What the index knows a document by."""
    return hashlib.sha256(to_json([*base, document_id])).hexdigest()[:40]


def shown(row: Row, complete_to: int) -> Document:
    is_ready = row.indexed_to is not None and row.indexed_to <= complete_to
    return Document(
        **Details.model_validate_json(row.details).model_dump(include=set(Details.model_fields)),
        id=row.id,
        status="failed" if not row.characters else "ready" if is_ready else "indexing",
        characters=row.characters,
        from_folder=bool(row.from_folder),
        updated_at=moment(row.updated_at),
    )


async def find(db: Session, base: Collection, document_id: str, *, lock: bool = False) -> Row | None:
    return await db.first(_LOCK if lock else _GET, **base.values, of_id=document_id)


async def text_of(db: Session, base: Collection, document_id: str) -> Row | None:
    return await db.first(_TEXT, **base.values, of_id=document_id)


async def page(db: Session, base: Collection, after: str, limit: int) -> list[Row]:
    return await db.all(_PAGE, **base.values, after=after, limit=limit)


async def counts(db: Session, base: Collection, complete_to: int) -> tuple[int, int, int]:
    """All, the ready ones and the failed ones."""
    ((total, ready, failed),) = await db.all(_COUNTS, **base.values, complete_to=complete_to)
    return total, ready, failed


async def details(db: Session, base: Collection, ids: Many[str]) -> dict[str, Details]:
    rows = await db.all(_details, **base.values, ids=list(ids)) if ids else []
    return {row.id: Details.model_validate_json(row.details) for row in rows}


async def folder_digests(db: Session, base: Collection) -> dict[str, str]:
    return dict(await db.all(_OF_FOLDER, **base.values))


async def put(
    db: Session, base: Collection, document_id: str, content: Content, metadata: JsonObject, file_digest: str = ""
) -> None:
    """The passages of an earlier text go at once. With the same title and text, nothing is indexed again."""
    title, text = clean_text(content.title), clean_text(content.text).replace("\0", " ")
    digest = file_digest or hashlib.sha256(to_json([title, text, content.has_pages])).hexdigest()
    described = Details(title=title, metadata=metadata, notes=content.notes, reason=content.reason).model_dump_json()
    changes = {"details": described, "updated_at": micros()}
    if (earlier := await find(db, base, document_id, lock=True)) and earlier.digest == digest:
        await db.run(UPDATE, **base.values, of_id=document_id, **changes)
        return
    identity = {"owner": base.owner, "base": base.name, "id": document_id, "from_folder": bool(file_digest)}
    its_text = {"text": text, "characters": len(text), "has_pages": content.has_pages, "digest": digest}
    await db.run(_PUT, **identity, **its_text, **changes, indexed_to=None)
    await search.remove(db, base, source_of(base, document_id))


async def delete(db: Session, base: Collection, document_id: str) -> None:
    await db.run(_DELETE, **base.values, of_id=document_id)
    await search.remove(db, base, source_of(base, document_id))
