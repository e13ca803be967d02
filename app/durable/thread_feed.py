"""Reading all that happens on a thread. It has no log of its own: this merges its runs' logs and its messages."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from functools import partial
from typing import Literal, NamedTuple

from ..core.errors import NotFound, Unavailable
from ..core.log import Entry
from ..core.messages import Message, Thread
from ..core.runs import FINISHED, Progress
from ..store import heads, messages, runs, threads
from ..store.database import Database, Row
from ..store.threads import StoredThread
from .feed import Feed
from .periodic import RETRY_SECONDS
from .thread_cursor import ThreadCursor, mark_of
from .thread_watch import Heads, ThreadWatch

RUN_PAGE, MESSAGE_PAGE = 200, 50
NOW = "now"


class RunEvents(NamedTuple):
    entries: list[Entry]
    cursor_at: Callable[[int], ThreadCursor]  # by an entry's position


class ThreadEvent(NamedTuple):
    """Something that no run's log tells."""

    id: str
    type: Literal["message_created", "thread_opened", "thread_reset", "thread_deleted"]
    subject: Message | Thread | None = None


News = AsyncIterator[RunEvents | ThreadEvent]


class ThreadFeed:
    def __init__(self, database: Database, feed: Feed) -> None:
        self.database, self.feed, self.watch = database, feed, ThreadWatch(database, feed)

    async def follow(self, owner: str, thread_id: str, after: str | None) -> News:
        """Everything after an event's id, after `NOW`, or from the start. It raises before it gives a stream."""
        cursor = ThreadCursor.of(after) if after and after != NOW else None
        async with self.database.read() as db:
            stored = await threads.get(db, owner, thread_id)
            reading = _Reading(self, stored, cursor or ThreadCursor(mark_of(stored.uid), stored.rewinds))
            if cursor:
                reading.open(await heads.runs_numbered(db, stored.uid, cursor.open))
            elif after or stored.rewinds:  # after an edit, earlier runs would tell of messages that are gone
                reading.open(await heads.unfinished_runs(db, stored.uid, stored.run_count))
                reading.cursor.number = stored.run_count
                reading.cursor.sequence = stored.thread.message_count if after else 0
        return reading.news(stored.thread if after == NOW else None)


class _Reading:
    """One reader's way through a thread. The cursor moves with each event, so any step can be tried again."""

    def __init__(self, source: ThreadFeed, stored: StoredThread, cursor: ThreadCursor) -> None:
        self._database, self._feed, self._watch = source.database, source.feed, source.watch
        self._owner, self._uid, self.cursor = stored.owner, stored.uid, cursor
        self._runs: dict[int, Row] = {}  # the open ones

    def open(self, found: list[Row]) -> None:
        """Make these the open runs, each read as far as it was."""
        self._runs = {row.number: row for row in found}
        self.cursor.open = {number: self.cursor.open.get(number, 0) for number in self._runs}

    async def news(self, opened: Thread | None) -> News:
        if opened:
            yield ThreadEvent(str(self.cursor), "thread_opened", opened)
        seen: Heads | None = None
        while not self._feed.closed:
            try:
                seen = seen or await self._watch.look(self._uid, [row.id for row in self._runs.values()])
                if not seen.thread:
                    yield ThreadEvent(str(self.cursor), "thread_deleted")
                    return
                if (self.cursor.mark, self.cursor.rewinds) != (mark_of(self._uid), seen.thread.rewinds):
                    steps = self._reset()
                elif self.cursor.number < seen.thread.run_count:
                    steps = self._new_runs(seen.thread.run_count)
                else:
                    async for each in self._catch_up(seen):
                        yield each
                    still_open = {row.id: seen.runs[row.id] for row in self._runs.values()}
                    seen = await self._watch.changed(self._uid, Heads(seen.thread, still_open))
                    continue
                async for each in steps:
                    yield each
            except (Unavailable, NotFound, _Behind):  # the next look tells of a delete
                await asyncio.sleep(RETRY_SECONDS)
            seen = None

    async def _reset(self) -> News:
        """The reader's messages are not the thread's any more, so it is told them all anew."""
        async with self._database.read() as db:
            if not (stored := await threads.by_uid(db, self._uid)):
                return
            unfinished = await heads.unfinished_runs(db, self._uid, stored.run_count)
        same = self._runs if self.cursor.mark == mark_of(self._uid) else {}
        tasks = {number: row for number, row in same.items() if row.kind == "task"}
        positions = {number: self.cursor.open[number] for number in tasks}
        self.cursor = ThreadCursor(mark_of(self._uid), stored.rewinds, 0, stored.run_count, positions)
        self.open([*tasks.values(), *unfinished])
        yield ThreadEvent(str(self.cursor), "thread_reset", stored.thread)

    async def _new_runs(self, last: int) -> News:
        async with self._database.read() as db:
            found = await heads.runs_between(db, self._uid, self.cursor.number, last, RUN_PAGE)
        # One look for them all, so that a turn is never seen to have begun before the last is seen to have ended.
        seen = await self._watch.look(self._uid, [row.id for row in (*self._runs.values(), *found)])
        if not seen.thread or seen.thread.rewinds != self.cursor.rewinds:
            return
        for row in [self._runs[number] for number in sorted(self._runs)] + found:
            if row.number > self.cursor.number:
                self._runs[row.number], self.cursor.open[row.number], self.cursor.number = row, 0, row.number
            async for each in self._run(row, seen.runs.get(row.id)):
                yield each
        if len(found) < RUN_PAGE:
            self.cursor.number = last

    async def _catch_up(self, seen: Heads) -> News:
        for _, row in sorted(self._runs.items()):
            async for each in self._run(row, seen.runs.get(row.id)):
                yield each
        if seen.thread and not any(row.kind == "turn" for row in self._runs.values()):
            async for each in self._messages(seen.thread.message_count):
                yield each

    async def _run(self, row: Row, head: Row | None) -> News:
        """A run's events as far as its head. A turn's come after the messages that were there before it."""
        cursor, progress = self.cursor, None
        if head and head.position > cursor.open[row.number]:
            if row.kind == "turn" and not cursor.open[row.number]:
                progress = await self._progress(row.id)
                async for each in self._messages(progress.first_sequence - 1):
                    yield each
            async with aclosing(self._feed.follow(row.id, cursor.open[row.number])) as batches:
                async for entries in batches:
                    cursor.open[row.number] = entries[-1].position
                    yield RunEvents(entries, partial(cursor.at, row.number))
                    if entries[-1].position >= head.position:
                        break
                else:
                    raise _Behind
        if not head or head.status in FINISHED:
            if head and head.position and row.kind == "turn":
                cursor.sequence = max(cursor.sequence, (progress or await self._progress(row.id)).last_sequence)
            del self._runs[row.number], cursor.open[row.number]

    async def _progress(self, run_id: str) -> Progress:
        async with self._database.read() as db:
            return (await runs.get(db, self._owner, run_id)).state.progress

    async def _messages(self, last: int) -> News:
        """Those that no run of this thread has told: added by a request, or taken over in a fork."""
        while (first := self.cursor.sequence + 1) <= last:
            async with self._database.read() as db:
                page = await messages.page(db, self._uid, first, last, MESSAGE_PAGE)
            if not page:
                return
            for message in page:
                self.cursor.sequence = message.sequence
                if shown := message.for_clients():
                    yield ThreadEvent(str(self.cursor), "message_created", shown)


class _Behind(Exception):
    """A run's stream ended short of its head: it was deleted, or the process is stopping."""
