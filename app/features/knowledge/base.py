"""One knowledge base, as one caller has it."""

import asyncio
import tempfile
from functools import partial
from pathlib import Path

from ...agent.knowledge import KnowledgeSpec
from ...attachments import split_pages
from ...core.errors import Conflict, InvalidRequest, NotFound, TooLarge
from ...core.files import ORIGINAL, File
from ...core.identity import OPERATOR, Principal, owner_of
from ...core.pages import Page, cursor_after, read_cursor
from ...core.records import JsonObject, new_id
from ...service.runtime import Runtime
from ...service.sizes import check_metadata
from ...store.database import Session
from ..search import Collection, Search
from . import documents
from .folder import Folder
from .indexing import index_documents
from .reading import MAX_TEXT_BYTES, TOO_LONG, read_path
from .records import Content, Document, DocumentText, PassageMatch

FIRST_SYNC_SECONDS = 10  # how long a search on a server waits for a folder's first sync


def collection_of(spec: KnowledgeSpec, principal: Principal) -> Collection:
    owners = {"shared": OPERATOR, "tenant": owner_of(None, principal.tenant), "user": principal.owner}
    return Collection(owners[spec.scope], f"{spec.scope}/{spec.name}")


class Base:
    def __init__(self, runtime: Runtime, spec: KnowledgeSpec, principal: Principal, folder: Folder | None) -> None:
        self.spec, self.settings, self.folder = spec, runtime.settings, folder
        self.collection, self._asker = collection_of(spec, principal), principal.owner
        self._runtime, self._database, self._engine = runtime, runtime.database, runtime.feature(Search).engine

    async def read_file(self, file: File) -> Content:
        self._runtime.files.check_size(file.filename, file.size)
        with tempfile.TemporaryDirectory(prefix="treadle-") as folder:
            await asyncio.to_thread(file.write_to, path := Path(folder, ORIGINAL))
            return await read_path(self._runtime.files, path, file.filename, file.encoding)

    async def put(self, document_id: str | None, content: Content, metadata: JsonObject) -> Document:
        """Add a document, or replace the one with that id."""
        if content.reason == TOO_LONG or len(content.text.encode(errors="replace")) > MAX_TEXT_BYTES:
            raise TooLarge(TOO_LONG, code="document_too_large")
        if content.reason or not content.text.strip():
            detail = f"{content.title[:255]!r} cannot be a document: {content.reason or 'Its text is empty.'}"
            raise InvalidRequest(detail, code="document_unreadable")
        check_metadata(self.settings, metadata)
        document_id = document_id or new_id("doc")
        async with self._database.transaction() as db:
            await self._check_not_in_folder(db, document_id)
            earlier = await documents.find(db, self.collection, document_id)
            if (growth := len(content.text) - (earlier.characters if earlier else 0)) > 0:
                await self._runtime.quotas.check_new_file(db, self.collection.owner, growth)
            await documents.put(db, self.collection, document_id, content, metadata)
            stored = await self._get(db, document_id)
        self._engine.wake()
        return stored

    async def delete(self, document_id: str) -> None:
        async with self._database.transaction() as db:
            await self._get(db, document_id)
            await self._check_not_in_folder(db, document_id)
            await documents.delete(db, self.collection, document_id)
        self._engine.wake()

    async def _check_not_in_folder(self, db: Session, document_id: str) -> None:
        if self.folder and (row := await documents.find(db, self.collection, document_id)) and row.from_folder:
            raise Conflict("This document is a file in the base's folder. Change it there.", code="document_in_folder")

    async def get(self, document_id: str) -> Document:
        async with self._database.read() as db:
            return await self._get(db, document_id)

    async def _get(self, db: Session, document_id: str) -> Document:
        if not (row := await documents.find(db, self.collection, document_id)):
            raise NotFound.of("document", document_id)
        return documents.shown(row, await self._engine.complete_to(db, self.collection))

    async def text(self, document_id: str, page: int) -> DocumentText:
        """The text of that page; or of the whole document, if it has no pages."""
        async with self._database.read() as db:
            if not (row := await documents.text_of(db, self.collection, document_id)):
                raise NotFound.of("document", document_id)
        parts = await asyncio.to_thread(split_pages, row.text, row.has_pages)
        pages = {number: text for number, text in parts if number}
        if pages and page not in pages:
            raise NotFound(f"This document has no page {page}.", code="text_not_found")
        return DocumentText(text=pages.get(page, row.text), pages=len(pages))

    async def page(self, limit: int, cursor: str | None) -> Page[Document]:
        """In the order of their ids."""
        seen = read_cursor(cursor, r"(?:(?!00)[0-9a-f]{2}){1,1020}")
        after = bytes.fromhex(seen[0]).decode(errors="replace") if seen else ""
        async with self._database.read() as db:
            rows = await documents.page(db, self.collection, after, limit + 1)
            complete_to = await self._engine.complete_to(db, self.collection)
        next_cursor = cursor_after(rows, limit, lambda row: row.id.encode().hex())
        return Page(data=[documents.shown(row, complete_to) for row in rows[:limit]], next_cursor=next_cursor)

    async def counts(self) -> tuple[int, int, int]:
        """All documents, the ready ones and the failed ones."""
        async with self._database.read() as db:
            return await documents.counts(db, self.collection, await self._engine.complete_to(db, self.collection))

    async def search(self, query: str, limit: int) -> list[PassageMatch]:
        if self.folder and not self._runtime.is_server:
            await asyncio.shield(self.folder.sync())
        elif self.folder and not self.folder.is_synced:
            await asyncio.wait([self.folder.sync()], timeout=FIRST_SYNC_SECONDS)
        await self._engine.catch_up(self.collection, partial(index_documents, self._database))
        hits = await self._engine.search(self.collection, query, limit, asker=self._asker)
        async with self._database.read() as db:
            texts = await self._engine.texts(db, self.collection, hits)
            details = await documents.details(db, self.collection, {hit.label for hit in hits})
        return [
            PassageMatch(
                document_id=hit.label,
                title=document.title,
                page=hit.page,
                text=texts[hit.number].strip(),
                score=hit.score,
                metadata=document.metadata,
            )
            for hit in hits
            if hit.number in texts and (document := details.get(hit.label))
        ]
