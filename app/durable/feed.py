"""Reading a run's events: from memory while this process has it, and otherwise from the store."""

import asyncio
import sys
import time
from collections.abc import AsyncGenerator, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from ..core.errors import Unavailable
from ..core.log import EPOCH, Entry
from ..core.runs import FOLLOWED
from ..store import events
from ..store.database import Database, Row
from .live_log import LiveLog
from .periodic import RETRY_SECONDS, PeriodicTask

END = sys.maxsize

# Seconds between polls: behind notifications; and without them, while events are coming and while none are
POLL_BEHIND, POLL_BUSY, POLL_IDLE = 1, 0.08, 0.4
BUSY_FOR_SECONDS = 2


@dataclass
class _Page:
    """The stored entries after one cursor. They never change, so all who read from there share one query and copy."""

    entries: list[Entry] = field(default_factory=list)
    loading: asyncio.Lock = field(default_factory=asyncio.Lock)


class Feed:
    """Gives each reader the events after its cursor. Readers have no queue, so a slow one slows no run."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._live: dict[str, LiveLog] = {}
        self._waiting: dict[str, dict[asyncio.Future[None], int]] = {}  # each reader's cursor, by run
        self._pages: WeakValueDictionary[tuple[str, int], _Page] = WeakValueDictionary()
        self._last_news = 0.0
        self._closed_below = 0  # readings whose cursor is below this are ended
        self.waits = 0
        self.poller = PeriodicTask(self._poll)

    def publish(self, run_id: str, log: LiveLog) -> None:
        self._live[run_id] = log
        self._wake(run_id, END + 1)

    def withdraw(self, run_id: str, log: LiveLog) -> None:
        log.close(at_rest=False)
        if self._live.get(run_id) is log:
            del self._live[run_id]

    def forget(self, run_id: str) -> None:
        """The store has the run paused. Its worker here may not have heard yet, and its log must take no new reader."""
        self._live.pop(run_id, None)

    def close(self, *, waits: bool) -> None:
        """End every stream where it stands, and perhaps every `wait`. Clients go on through another process."""
        self._closed_below = max(self._closed_below, END + waits)
        for log in self._live.values():
            log.wake()
        for run_id in self._waiting:
            self._wake(run_id, self._closed_below)

    @property
    def closed(self) -> bool:
        return self._closed_below > 0

    def follow(self, run_id: str, cursor: int) -> AsyncGenerator[list[Entry], None]:
        """Everything after the cursor, in batches, until the run pauses or ends. The caller has checked its owner."""
        cursor = max(cursor, EPOCH)  # where the first worker's log starts, so a new run is read from memory alone
        return self._follow(run_id, cursor, self._open_log(run_id))  # a quick run may be gone before the first read

    async def wait(self, run_id: str) -> None:
        """Until the run pauses or ends."""
        self.waits += 1
        try:
            async for _ in self.follow(run_id, END):
                pass
        finally:
            self.waits -= 1

    async def head(self, run_id: str) -> tuple[int, bool]:
        """The last stored position, and whether the run is paused, over or gone."""
        async with self._database.read() as db:
            head = (await events.heads(db, [run_id])).get(run_id)
        return (head.position, head.status not in FOLLOWED) if head else (0, True)

    def _open_log(self, run_id: str) -> LiveLog | None:
        log = self._live.get(run_id)
        return log if log and not log.closed else None

    async def _follow(self, run_id: str, cursor: int, log: LiveLog | None) -> AsyncGenerator[list[Entry], None]:
        while cursor >= self._closed_below:
            while log and cursor >= log.floor and cursor >= self._closed_below:
                if entries := log.after(cursor):
                    cursor = entries[-1].position
                    yield entries
                elif log.at_rest:
                    return
                elif log.closed:
                    break
                else:
                    await log.changed()

            log = self._open_log(run_id)
            floor = log.floor if log else 0  # all up to here was stored before this read
            page = self._pages.setdefault((run_id, cursor), _Page())
            entries, more, at_rest = await asyncio.shield(self._read(run_id, cursor, page))
            if entries:
                cursor = entries[-1].position
                yield entries
            if more:
                continue
            if at_rest:
                return
            cursor = max(cursor, floor)
            if not (log := log or self._open_log(run_id)) and cursor >= self._closed_below:
                await self._news(run_id, cursor)

    async def _read(self, run_id: str, cursor: int, page: _Page) -> tuple[list[Entry], bool, bool]:
        """The next entries, whether to read again at once, and whether the run is at rest."""
        try:
            last, at_rest = await self.head(run_id)  # first, or the run could end between the two with its end unread
            if last <= cursor:
                return [], False, at_rest
            async with page.loading:
                if not page.entries:
                    async with self._database.read() as db:
                        page.entries, _ = await events.page(db, run_id, cursor)
        except Unavailable:
            await asyncio.sleep(RETRY_SECONDS)
            return [], True, False
        return page.entries, bool(page.entries) and page.entries[-1].position < last, at_rest

    async def _news(self, run_id: str, cursor: int) -> None:
        waiter = asyncio.get_running_loop().create_future()
        readers = self._waiting.setdefault(run_id, {})
        readers[waiter] = cursor
        self.poller.wake()
        try:
            await waiter
        finally:
            del readers[waiter]
            if not readers:
                del self._waiting[run_id]

    def _wake(self, run_id: str, position: int) -> None:
        for waiter, cursor in self._waiting.get(run_id, {}).items():
            if position > cursor and not waiter.done():
                self._last_news = time.monotonic()
                waiter.set_result(None)

    async def _poll(self) -> float | None:
        """One query for all the runs that are read here and executed elsewhere, or waiting."""
        if not (run_ids := list(self._waiting)):
            return None
        async with self._database.read() as db:
            heads = await events.heads(db, run_ids)
        for run_id in run_ids:
            head = heads.get(run_id)
            self._wake(run_id, head.position if head and head.status in FOLLOWED else END + 1)
        if await self.watch(heads.values()):
            return POLL_BUSY
        if self._database.driver.listening:
            return POLL_BEHIND
        return POLL_BUSY if time.monotonic() - self._last_news < BUSY_FOR_SECONDS else POLL_IDLE

    async def watch(self, heads: Iterable[Row]) -> bool:
        """Have the runs' workers store chunks promptly, and notify us. Returns whether any had to be asked."""
        if unwatched := [head.id for head in heads if head.status in FOLLOWED and not head.watched]:
            with suppress(Unavailable):  # a database that takes no writes can still be polled
                async with self._database.transaction() as db:
                    await events.watch(db, unwatched)
        return bool(unwatched)
