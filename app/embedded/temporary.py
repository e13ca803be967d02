"""The storage of agents that have none: a temporary SQLite file, which goes when the process does."""

import asyncio
import atexit
import os
import shutil
import tempfile
import threading
import weakref
from collections import deque
from contextlib import suppress
from pathlib import Path

from ..core.conversation import Thread
from ..core.errors import NotFound
from ..settings import Settings
from ..store.threads import StoredThread
from . import loops
from .host import Host, host_for
from .mirror import Mirror
from .storage import Storage

Key = tuple[str, str]  # an owner, and a thread's id


class TemporaryStorage(Storage):
    """It keeps sessions and paused runs until the process ends.

    Any other thread here is only a working copy of a `Thread`: made again when that is edited, and gone soon after it.
    """

    def __init__(self) -> None:
        self._folder, self._process = Path(tempfile.mkdtemp(prefix="treadle-")), os.getpid()
        self._sessions: set[Key] = set()
        self._originals: weakref.WeakValueDictionary[Key, Thread] = weakref.WeakValueDictionary()
        self._orphans: deque[Key] = deque()
        self.unfinished, self._let_go = {}, deque()
        self._by_loop: weakref.WeakKeyDictionary[loops.Loop, Settings] = weakref.WeakKeyDictionary()
        atexit.register(self._remove)

    def _remove(self) -> None:
        if os.getpid() == self._process:
            loops.close_all()
            shutil.rmtree(self._folder, ignore_errors=True)

    async def host(self) -> Host:
        loop = asyncio.get_running_loop()
        if loop not in self._by_loop:
            self._by_loop[loop] = Settings(
                data_dir=self._folder, database_url=None, s3_bucket=None, webhook_url=None, webhook_secret=None
            )
        return await host_for(self._by_loop[loop])

    def mirror(self, host: Host, owner: str, thread: Thread) -> Mirror:
        return Mirror(host.runtime, owner, thread, self._read if (owner, thread.id) in self._sessions else None)

    async def open_thread(
        self, host: Host, owner: str, thread: Thread, *, is_session: bool
    ) -> tuple[Mirror, StoredThread | None]:
        key = owner, thread.id
        if is_session:
            self._sessions.add(key)
        await self._sweep(host, sparing=key)
        mirror, stored = await super().open_thread(host, owner, thread, is_session=is_session)
        if key not in self._sessions:
            if stored and (self._originals.get(key) is not thread or mirror.is_edited(stored)):
                await host.runtime.runs.delete_thread(*key)
                mirror.forget(stored)
                stored = None
            self._watch(key, thread)
        return mirror, stored

    def reopen_thread(self, host: Host, owner: str, thread_id: str, thread: Thread | None) -> Mirror:
        key = owner, thread_id
        mirror = super().reopen_thread(host, owner, thread_id, thread or self._originals.get(key))
        self._watch(key, mirror.thread)
        return mirror

    def _watch(self, key: Key, thread: Thread) -> None:
        if self._originals.get(key) is not thread:
            self._originals[key] = thread
            weakref.finalize(thread, self._orphans.append, key)

    async def _sweep(self, host: Host, sparing: Key) -> None:
        with suppress(IndexError):  # other loops sweep too
            while key := self._orphans.popleft():
                if key != sparing and key not in self._originals and key not in self._sessions:
                    with suppress(NotFound):
                        if not (await host.runtime.threads.get(*key)).active_run_id:
                            await host.runtime.runs.delete_thread(*key)


_by_process: dict[int, TemporaryStorage] = {}
_making = threading.Lock()


def temporary_storage() -> TemporaryStorage:
    """One for each process, since a forked child cannot share its parent's."""
    with _making:
        if os.getpid() not in _by_process:
            _by_process[os.getpid()] = TemporaryStorage()
        return _by_process[os.getpid()]
