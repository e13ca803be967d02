"""Attachments: reading them, storing them, and removing them when nothing holds them."""

import asyncio
import logging
import tempfile
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ..attachments import Extractor, Query, open_blobs
from ..core.charsets import known_encoding
from ..core.encoding import clean_text
from ..core.errors import Conflict, InvalidRequest, NotFound, TooLarge, Unavailable
from ..core.files import ORIGINAL, Attachment, File, setting_aside
from ..core.messages import Message
from ..core.records import new_id
from ..settings import Settings
from ..store import attachments, idempotency
from ..store.database import Database
from ..store.idempotency import IdempotencyKey
from ..store.sql import SECOND, micros
from .quotas import Quotas

log = logging.getLogger("treadle.service")

WRITE_SECONDS = 3600  # after which a file that never became ready is taken for a crash's leftover
SWEEP_BATCH = 100


class Files:
    def __init__(self, settings: Settings, database: Database, quotas: Quotas) -> None:
        self._settings, self._database, self._quotas = settings, database, quotas
        self.blobs, self.extractor = open_blobs(settings), Extractor(settings)
        self._bucket_untried = bool(settings.s3_bucket)

    async def get(self, owner: str, attachment_id: str) -> Attachment:
        async with self._database.read() as db:
            return await attachments.get(db, owner, attachment_id)

    async def open(
        self, attachment: Attachment, part: str, start: int = 0, end: int | None = None
    ) -> AsyncIterator[bytes]:
        return await self.blobs.open(f"{attachment.id}/{part}", start, end)

    async def read(self, attachment: Attachment, part: str = ORIGINAL, limit: int | None = None) -> bytes:
        return b"".join([chunk async for chunk in await self.open(attachment, part, 0, limit)])

    async def query_table(self, owner: str, attachment: Attachment, sql: str, max_chars: int) -> str:
        """The result of read-only SQL over a CSV file or a workbook. A query that fails is an `InvalidRequest`."""
        async with self._on_disk(attachment) as original:
            query = Query(sql, max_chars)
            return await self.extractor.query(original, attachment.filename, query, owner, attachment.known_encoding)

    async def draw_page(self, owner: str, attachment: Attachment, page: int) -> bytes:
        """A JPEG of one page of a PDF, large enough to read."""
        if attachment.mime_type != "application/pdf" or page > attachment.attributes.get("pages", 0):
            raise NotFound(f"This attachment is no PDF with a page {page}.", code="preview_not_found")
        async with self._on_disk(attachment) as original:
            return await self.extractor.draw_page(original, attachment.filename, page, owner)

    @asynccontextmanager
    async def _on_disk(self, attachment: Attachment) -> AsyncIterator[Path]:
        with tempfile.TemporaryDirectory(prefix="treadle-") as folder:
            original = Path(folder, ORIGINAL)
            with setting_aside(), original.open("wb") as copy:
                async for chunk in await self.open(attachment, ORIGINAL):
                    await asyncio.to_thread(copy.write, chunk)
            yield original

    def of_thread(self, owner: str, thread_uid: str) -> "FilesOfThread":
        return FilesOfThread(self, self._database, owner, thread_uid)

    def check_count(self, count: int) -> None:
        if count > (limit := self._settings.max_attachments_per_message):
            detail = f"A message takes at most {limit} attachments (TREADLE_MAX_ATTACHMENTS_PER_MESSAGE)."
            raise InvalidRequest(detail, code="too_many_attachments")

    def check_size(self, filename: str, size: int) -> None:
        if size > (limit := self._settings.max_attachment_bytes):
            detail = f"{filename!r} is over the limit of {limit} bytes (TREADLE_MAX_ATTACHMENT_BYTES)."
            raise TooLarge(detail, code="attachment_too_large")

    async def add(self, owner: str, file: File) -> Attachment:
        self.check_size(file.filename, file.size)
        return await self.add_written(owner, file.filename, file.write_to, encoding=file.encoding)

    async def add_written(
        self,
        owner: str,
        filename: str,
        write: Callable[[Path], object],
        key: IdempotencyKey | None = None,
        encoding: str | None = None,
    ) -> Attachment:
        """Process and store the file that `write` puts at a path. It expires unless a thread comes to hold it."""
        if key:
            async with self._database.read() as db:
                if earlier := await idempotency.recall(db, owner, key):
                    return await attachments.get(db, owner, earlier)
        filename = _tidy_name(filename)
        with tempfile.TemporaryDirectory(prefix="treadle-") as folder:
            original, made = Path(folder, ORIGINAL), Path(folder, "parts")
            made.mkdir()
            with setting_aside():
                await asyncio.to_thread(write, original)
            await self._quotas.check_room(owner, original.stat().st_size)
            found = await self.extractor.process(original, filename, made, owner, known_encoding(encoding))
            attachment = Attachment(
                id=new_id("file"),
                filename=filename,
                mime_type=found.mime_type,
                size=found.size,
                sha256=found.sha256,
                status="unreadable" if found.reason else "processed",
                reason=found.reason,
                attributes=found.attributes,
                parts=list(found.parts),
            )
            return await self.put(owner, attachment, {ORIGINAL: original, **found.parts}, key)

    async def put(
        self,
        owner: str,
        attachment: Attachment,
        parts: dict[str, Path],
        key: IdempotencyKey | None = None,
        *,
        within_quota: bool = True,
    ) -> Attachment:
        """The row comes first and is ready last, so no row points at nothing and no bytes go untracked."""
        async with self._database.transaction() as db:
            if within_quota:
                await self._quotas.check_new_file(db, owner, attachment.size)
            await attachments.insert(db, owner, attachment, micros() + WRITE_SECONDS * SECOND)
        try:
            for part, path in parts.items():
                await self.blobs.put(f"{attachment.id}/{part}", path)
            async with self._database.transaction() as db:
                if not (earlier := await idempotency.reserve(db, owner, key, attachment.id)):
                    unused_after = micros() + int(self._settings.unused_upload_seconds * SECOND)
                    if await attachments.mark_ready(db, attachment.id, unused_after):
                        return attachment
        except BaseException:
            with suppress(Unavailable):  # the sweep removes it: the store has just failed, and may be slow to again
                async with self._database.transaction() as db:
                    await attachments.condemn(db, attachment.id)
            raise
        if not earlier:  # its owner was erased meanwhile, and these bytes may have come after that
            await self.remove([attachment.id])
            raise Conflict(f"{attachment.filename!r} was removed while it was being stored. Send it again.")
        await self._drop_unheld(owner, [attachment.id])
        return await self.get(owner, earlier)

    @asynccontextmanager
    async def attached(self, owner: str, messages: Sequence[Message]) -> AsyncIterator[list[Message]]:
        """Copies of the messages with their pending files stored. Those that no thread holds by the end are removed."""
        for message in messages:
            self.check_count(len(message.attachments) + len(message.pending_files))
            for file in message.pending_files:
                self.check_size(file.filename, file.size)
        added: list[str] = []
        try:
            copies = [m.model_copy(update={"attachments": [*m.attachments], "pending_files": ()}) for m in messages]
            for message, copy in zip(messages, copies, strict=True):
                for file in message.pending_files:
                    copy.attachments.append(await self.add(owner, file))
                    added.append(copy.attachments[-1].id)
            yield copies
        finally:
            if added:
                with suppress(Unavailable):  # they expire in any case
                    await self._drop_unheld(owner, added)

    async def delete(self, owner: str, attachment_id: str) -> None:
        await self.get(owner, attachment_id)
        if not await self._drop_unheld(owner, [attachment_id]):
            detail = "A thread's message holds this attachment. It goes when the last such thread is deleted."
            raise Conflict(detail, code="attachment_in_use")

    async def _drop_unheld(self, owner: str, ids: Sequence[str]) -> list[str]:
        async with self._database.transaction() as db:
            await attachments.lock(db, owner, ids)
            condemned = [file_id for file_id in ids if await attachments.condemn(db, file_id)]
        await self.remove(condemned)
        return condemned

    async def remove(self, condemned: Iterable[str]) -> bool:
        """Bytes first, then the row. What fails stays condemned, and `sweep` tries again."""
        for file_id in condemned:
            try:
                await self.blobs.delete_folder(file_id)
                async with self._database.transaction() as db:
                    await attachments.delete(db, file_id)
            except Unavailable as error:
                log.warning("File %s could not be removed, and will be tried again: %s", file_id, error)
                with suppress(Unavailable):
                    async with self._database.transaction() as db:
                        await attachments.postpone(db, file_id, micros())
                return False
        return True

    async def sweep(self) -> bool:
        """Remove expired files. Returns whether there may be more."""
        if self._bucket_untried:  # the first sweep is at start-up, which a store that is down must not stop
            self._bucket_untried = False
            try:
                await self.blobs.check()
            except Unavailable as error:
                log.warning("Attachments will fail until this is mended: %s", error)
        async with self._database.transaction() as db:
            condemned = await attachments.condemn_expired(db, micros(), SWEEP_BATCH)
        return await self.remove(condemned) and len(condemned) == SWEEP_BATCH


@dataclass
class FilesOfThread:
    files: Files
    database: Database
    owner: str
    thread_uid: str

    async def save(self, file: File) -> Attachment:
        attachment = await self.files.add(self.owner, file)
        async with self.database.transaction() as db:
            if await attachments.lock_holder(db, self.thread_uid):  # a deleted thread would never let go
                await attachments.hold(db, self.owner, self.thread_uid, [attachment.id])
        return attachment

    async def read(self, attachment: Attachment, part: str = ORIGINAL, limit: int | None = None) -> bytes:
        return await self.files.read(attachment, part, limit)

    async def query_table(self, attachment: Attachment, sql: str, max_chars: int) -> str:
        return await self.files.query_table(self.owner, attachment, sql, max_chars)


def _tidy_name(filename: str) -> str:
    """The last part of a path, without control characters, and short enough to keep its ending."""
    name = clean_text(filename).replace("\\", "/").rpartition("/")[2]
    return "".join(character for character in name[-255:] if character.isprintable()).strip() or "file"
