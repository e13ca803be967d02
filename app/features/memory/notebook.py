"""One user's entries."""

import hashlib
from dataclasses import dataclass
from datetime import datetime

from pydantic import Field
from sqlalchemy import and_, bindparam, case, select

from ...core.encoding import clean_text, to_json
from ...core.errors import Conflict, InvalidRequest, NotFound
from ...core.records import Record
from ...store.database import Database, Row, Session
from ...store.schema import threads
from ...store.sql import micros, moment
from ...store.usage import lock_owner
from .tables import memories

MAX_ENTRIES, MAX_CHARS = 100, 500  # the whole notebook goes into every request


class Memory(Record):
    id: str
    text: str
    thread_id: str | None = Field(
        description="Where it was learnt. Null if it was added by hand, or that thread is gone."
    )
    message_id: str | None
    created_at: datetime
    updated_at: datetime

    @property
    def handle(self) -> str:
        """What a model calls it. It changes with the text, so that no model removes what it has not read."""
        return hashlib.sha256(to_json([self.id, self.text])).hexdigest()[:8]


_row = memories.c
_OWN = _row.owner == bindparam("of_owner")
# A thread's id may be used again after a delete.
_IS_ITS_THREAD = and_(
    threads.c.owner == _row.owner, threads.c.id == _row.thread_id, threads.c.created_at <= _row.created_at
)
_ALL = (
    select(*_row["id", "text", "created_at", "updated_at"], threads.c.id.label("thread_id"))
    .add_columns(case((threads.c.id.is_not(None), _row.message_id)).label("message_id"))
    .outerjoin_from(memories, threads, _IS_ITS_THREAD)
    .where(_OWN)
    .order_by(_row.created_at, _row.id)
)
_INSERT = memories.insert()
_UPDATE = memories.update().where(_OWN, _row.id == bindparam("of_id"))
_DELETE = memories.delete().where(_OWN, _row.id == bindparam("of_id"))


def _load(row: Row) -> Memory:
    return Memory(**row._asdict() | {"created_at": moment(row.created_at), "updated_at": moment(row.updated_at)})


def _checked(text: str) -> str:
    if not 0 < len(text := clean_text(text).replace("\0", " ").strip()) <= MAX_CHARS:
        raise InvalidRequest(f"A memory has 1 to {MAX_CHARS} characters.")
    return text


@dataclass
class Notebook:
    """Changes take the owner's lock, so each sees the one before it."""

    database: Database
    owner: str

    async def entries(self) -> list[Memory]:
        """Oldest first."""
        async with self.database.read() as db:
            return await self._read(db)

    async def add(
        self, memory_id: str, text: str, source: tuple[str, str | None] | None = None, replaces: str | None = None
    ) -> tuple[Memory, bool]:
        """The entry, and whether one with the handle `replaces` made way. A repeat with the same id adds nothing."""
        text, (thread_id, message_id) = _checked(text), source or (None, None)
        async with self.database.transaction() as db:
            entries = await self._lock_and_read(db)
            if repeated := next((entry for entry in entries if entry.id == memory_id), None):
                return repeated, True
            old = next((entry for entry in entries if entry.handle == replaces), None)
            same = next((entry for entry in entries if entry.text == text), None)
            if not (old or same) and len(entries) >= MAX_ENTRIES:
                detail = f"The notebook is full, with {MAX_ENTRIES} entries. Remove or replace one."
                raise Conflict(detail, code="notebook_full")
            if old and old is not same:
                await db.run(_DELETE, of_owner=self.owner, of_id=old.id)
            if same:
                return same, bool(old)
            times = dict.fromkeys(("created_at", "updated_at"), micros())
            link = {"thread_id": thread_id, "message_id": message_id}
            await db.run(_INSERT, owner=self.owner, id=memory_id, text=text, **link, **times)
            return _find(await self._read(db), memory_id), bool(old)

    async def get(self, memory_id: str) -> Memory:
        return _find(await self.entries(), memory_id)

    async def edit(self, memory_id: str, text: str) -> Memory:
        async with self.database.transaction() as db:
            await lock_owner(db, self.owner)
            await db.run(_UPDATE, of_owner=self.owner, of_id=memory_id, text=_checked(text), updated_at=micros())
            return _find(await self._read(db), memory_id)

    async def delete(self, memory_id: str) -> None:
        async with self.database.transaction() as db:
            await db.run(_DELETE, of_owner=self.owner, of_id=_find(await self._lock_and_read(db), memory_id).id)

    async def forget(self, handle: str) -> bool:
        """False if no entry has that handle any more."""
        async with self.database.transaction() as db:
            old = next((entry for entry in await self._lock_and_read(db) if entry.handle == handle), None)
            return bool(old and await db.run(_DELETE, of_owner=self.owner, of_id=old.id))

    async def _lock_and_read(self, db: Session) -> list[Memory]:
        await lock_owner(db, self.owner)
        return await self._read(db)

    async def _read(self, db: Session) -> list[Memory]:
        return [_load(row) for row in await db.all(_ALL, of_owner=self.owner)]


def _find(entries: list[Memory], memory_id: str) -> Memory:
    if found := next((entry for entry in entries if entry.id == memory_id), None):
        return found
    raise NotFound.of("memory", memory_id)
