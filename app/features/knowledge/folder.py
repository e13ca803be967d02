"""Keeping a base's documents the same as the files in its folder."""

import asyncio
import hashlib
import logging
import os
import time
from pathlib import Path

from ...core.encoding import clean_text
from ...core.errors import TooLarge
from ...core.records import is_name
from ...service.runtime import Runtime
from ..search import Collection, Search
from . import documents
from .reading import read_path
from .records import Content

log = logging.getLogger("treadle.knowledge")

REPORT_SECONDS = 2

Listing = dict[str, tuple[Path, int, int]]
"""By document id: each file, with its size and the time of its last change."""


class Folder:
    """A file is read only if its content's hash is new. Replicas may sync at once: they store the same."""

    def __init__(self, runtime: Runtime, name: str, base: Collection, path: Path) -> None:
        self._runtime, self._name, self._base, self._path = runtime, name, base, path
        self._synced: Listing | None = None
        self._task: asyncio.Task[None] | None = None
        self.files_to_read = 0

    @property
    def is_synced(self) -> bool:
        """Whether the folder has been synced at least once."""
        return self._synced is not None

    def sync(self) -> asyncio.Task[None]:
        """The sync that is under way, or a new one."""
        if not self._task or self._task.done():
            self._task = asyncio.create_task(self._sync())
        return self._task

    async def stop(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.gather(self._task, return_exceptions=True)

    async def _sync(self) -> None:
        # An unchanged folder changes nothing, so that an old replica does not undo a new one's work in a deploy.
        if (listing := await asyncio.to_thread(_list, self._path)) == self._synced:
            return
        database, known = self._runtime.database, self._synced or {}
        async with database.read() as db:
            stored = await documents.folder_digests(db, self._base)
        touched = {id_: file[0] for id_, file in listing.items() if file != known.get(id_)}
        digests = await asyncio.to_thread(lambda: {id_: _digest(path) for id_, path in touched.items()})
        changed = [id_ for id_, digest in digests.items() if digest != stored.get(id_)]
        for gone in stored.keys() - listing.keys():
            async with database.transaction() as db:
                await documents.delete(db, self._base, gone)
        reported = 0.0
        for done, document_id in enumerate(changed, 1):
            self.files_to_read = len(changed) - done + 1
            await self._store(document_id, touched[document_id], digests[document_id])
            if done == len(changed) or time.monotonic() > reported + REPORT_SECONDS:
                log.info("Knowledge %r: read %d of %d new or changed files.", self._name, done, len(changed))
                reported = time.monotonic()
        self.files_to_read, self._synced = 0, listing

    async def _store(self, document_id: str, path: Path, digest: str) -> None:
        files, title = self._runtime.files, clean_text(path.name)
        try:
            files.check_size(title, path.stat().st_size)
            content = await read_path(files, path, title)
        except (OSError, TooLarge) as error:
            content = Content(title, reason=error.strerror if isinstance(error, OSError) else error.detail)
        async with self._runtime.database.transaction() as db:
            if (earlier := await documents.find(db, self._base, document_id, lock=True)) and not earlier.from_folder:
                content.reason = "An added document has that id."
            else:
                await documents.put(db, self._base, document_id, content, {}, digest)
        if content.reason:
            log.warning("Knowledge %r leaves out %r: %s", self._name, document_id, content.reason)
        self._runtime.feature(Search).engine.wake()


def _list(folder: Path) -> Listing:
    """Neither hidden files, nor links that lead out of the folder. One that cannot be listed is not taken for empty."""

    def fail(error: OSError) -> None:
        raise error

    listing: Listing = {}
    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for path in (Path(parent, name) for name in sorted(names) if not name.startswith((".", "~$"))):
            if path.is_file() and path.resolve().is_relative_to(folder):
                status = path.stat()
                listing[_id(path.relative_to(folder))] = path, status.st_size, status.st_ctime_ns
    return listing


def _id(path: Path) -> str:
    return path.as_posix() if is_name(path.as_posix()) else hashlib.sha256(os.fsencode(path)).hexdigest()


def _digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return "unreadable"
