"""One poll for all the threads that are followed in this process."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection
from contextvars import Context
from dataclasses import dataclass
from typing import NamedTuple

from ..core.runs import ACTIVE
from ..store import events, heads
from ..store.database import Database, Row, Session
from ..store.sql import in_parts
from .feed import Feed
from .periodic import PeriodicTask

POLL_BUSY, POLL_IDLE = 0.08, 0.4  # seconds, for a thread that has a run under way and for one that has none


class Heads(NamedTuple):
    """How far a thread had come, and then, no earlier, how far some of its runs had."""

    thread: Row | None
    runs: dict[str, Row]


@dataclass(eq=False)
class _Waiter:
    uid: str
    seen: Heads
    news: asyncio.Future[Heads]


class ThreadWatch:
    """It has a task only while someone waits."""

    def __init__(self, database: Database, feed: Feed) -> None:
        self._database, self._feed = database, feed
        self._waiters: set[_Waiter] = set()
        self._busy: set[_Waiter] = set()
        self._task: asyncio.Task[None] | None = None
        self._all_polled_at = 0.0

    async def look(self, uid: str, run_ids: Collection[str]) -> Heads:
        async with self._database.read() as db:
            thread = (await heads.of_threads(db, [uid])).get(uid)
            return Heads(thread, await _read_all(events.heads, db, run_ids))

    async def changed(self, uid: str, seen: Heads) -> Heads:
        """The same heads, once any has moved; or as they were, if the process is stopping."""
        self._waiters.add(waiter := _Waiter(uid, seen, asyncio.get_running_loop().create_future()))
        if any(run.status in ACTIVE for run in seen.runs.values()):
            self._busy.add(waiter)
        self._task = self._task or asyncio.create_task(PeriodicTask(self._poll).run(), context=Context())
        try:
            return await waiter.news
        finally:
            self._waiters.discard(waiter)
            self._busy.discard(waiter)

    async def _poll(self) -> float:
        if not self._waiters and self._task:
            self._task.cancel()
            self._task = None
            return 0
        if is_for_all := time.monotonic() - self._all_polled_at >= POLL_IDLE or self._feed.closed:
            self._all_polled_at = time.monotonic()
        waiters = list(self._waiters if is_for_all else self._busy)
        if self._feed.closed:
            for waiter in (each for each in waiters if not each.news.done()):
                waiter.news.set_result(waiter.seen)
        elif waiters:
            async with self._database.read() as db:
                threads = await _read_all(heads.of_threads, db, {waiter.uid for waiter in waiters})
                runs = await _read_all(events.heads, db, {run for waiter in waiters for run in waiter.seen.runs})
            for waiter in waiters:
                now = Heads(threads.get(waiter.uid), {run: runs[run] for run in waiter.seen.runs if run in runs})
                if now != waiter.seen and not waiter.news.done():
                    waiter.news.set_result(now)
            for some in in_parts(runs.values()):
                await self._feed.watch(some)
        return POLL_BUSY


async def _read_all(
    read: Callable[[Session, Collection[str]], Awaitable[dict[str, Row]]], db: Session, ids: Collection[str]
) -> dict[str, Row]:
    return {key: row for some in in_parts(ids) for key, row in (await read(db, some)).items()}
