"""Threads and their messages."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..core.errors import Conflict, NotFound
from ..core.messages import Backstage, Message, Thread, last_exchange, unanswered_calls
from ..core.pages import Page, read_cursor
from ..core.records import JsonObject, now
from ..settings import Settings
from ..store import attachments, idempotency, messages, threads
from ..store.database import Database, Session
from ..store.idempotency import IdempotencyKey
from ..store.threads import StoredThread
from .files import Files
from .sizes import check_metadata

TITLE_CHARS = 80
FORK_BATCH = 500


def give_title(thread: Thread, new: Sequence[Message]) -> None:
    """Name an untitled thread after its first message."""
    if thread.title is None and (first := next((message for message in new if message.role == "user"), None)):
        words = " ".join(first.content[: 4 * TITLE_CHARS].split())
        thread.title = words[:TITLE_CHARS] or next((file.filename for file in first.attachments), None)


@dataclass
class Threads:
    settings: Settings
    database: Database
    files: Files

    async def get(self, owner: str, thread_id: str) -> Thread:
        async with self.database.read() as db:
            return (await threads.get(db, owner, thread_id)).thread

    async def recent(
        self,
        owner: str,
        limit: int,
        cursor: str | None = None,
        title: str = "",
        metadata: Mapping[str, Any] | None = None,
    ) -> Page[Thread]:
        before = read_cursor(cursor, r"([0-9]{1,18})\.(\w{1,40})")
        async with self.database.read() as db:
            found = await threads.recent(
                db, owner, limit + 1, before and (int(before[1]), before[2]), title, metadata or {}
            )
        next_cursor = "{}.{}".format(*threads.sort_key(found[limit - 1])) if len(found) > limit else None
        return Page(data=[stored.thread for stored in found[:limit]], next_cursor=next_cursor)

    async def create(
        self, owner: str, thread: Thread, first: Sequence[Message] = (), key: IdempotencyKey | None = None
    ) -> Thread:
        async with self.files.attached(owner, first) as ready, self.database.transaction() as db:
            if earlier := await idempotency.reserve(db, owner, key, thread.id):
                return (await threads.get(db, owner, earlier)).thread
            stored = await _insert(db, owner, thread)
            await _append(db, stored, ready)
        return stored.thread

    async def update(self, owner: str, thread_id: str, changes: JsonObject) -> Thread:
        """Set `title`, and merge `metadata`, where a null removes its key."""
        async with self.database.transaction() as db:
            stored = await threads.get(db, owner, thread_id, lock=True)
            thread, metadata = stored.thread, changes.get("metadata") or {}
            thread.title, thread.updated_at = changes.get("title", thread.title), now()
            merged = thread.metadata | metadata
            thread.metadata = {
                name: value for name, value in merged.items() if value is not None or name not in metadata
            }
            check_metadata(self.settings, thread.metadata)
            await threads.update(db, stored, retag=bool(metadata))
        return thread

    async def append(
        self, owner: str, thread_id: str, new: Sequence[Message], key: IdempotencyKey | None = None
    ) -> list[Message]:
        async with self.files.attached(owner, new) as ready, self.database.transaction() as db:
            earlier = await idempotency.reserve(db, owner, key, ready[0].id)
            stored = await threads.get(db, owner, thread_id, lock=True)
            if earlier:
                first = await _sequence_of(db, stored, earlier)
                return await messages.between(db, stored.uid, first, limit=len(new))
            if active := stored.thread.active_run_id:
                detail = f'Run {active} has the thread. Wait for it, or start a run with on_conflict "steer".'
                raise Conflict(detail, code="thread_busy", active_run_id=active)
            await _append(db, stored, ready)
        return ready

    async def messages(
        self, owner: str, thread_id: str, limit: int, cursor: str | None = None, *, backward: bool = False
    ) -> Page[Message]:
        """Whole, as stored: see `Message.for_clients`."""
        async with self.database.read() as db:
            stored = await threads.get(db, owner, thread_id)
            return await page_of_messages(db, stored.uid, 1, messages.LAST, limit, cursor, backward)

    async def fork(self, owner: str, thread_id: str, before: str | None, key: IdempotencyKey | None = None) -> Thread:
        """A new thread with the messages before one, or with all of them."""
        fork = Thread()
        async with self.database.transaction() as db:
            if earlier := await idempotency.reserve(db, owner, key, fork.id):
                return (await threads.get(db, owner, earlier)).thread
            source = await threads.get(db, owner, thread_id, lock=True)
            fork.title, fork.metadata = source.thread.title, source.thread.metadata
            fork.message_count = await _sequence_of(db, source, before) - 1 if before else source.thread.message_count
            stored = await _insert(db, owner, fork)
            await messages.copy(db, source.uid, stored.uid, fork.message_count)
            if await attachments.held_by(db, source.uid):
                await attachments.hold(db, owner, stored.uid, await messages.attachment_ids(db, stored.uid))
            tail = await messages.between(db, stored.uid, limit=FORK_BATCH, backward=True)
            await _append(db, stored, _results_for_cut_calls(tail[::-1]))
        return fork


async def page_of_messages(
    db: Session, transcript: str, first: int, last: int, limit: int, cursor: str | None, backward: bool
) -> Page[Message]:
    if seen := read_cursor(cursor, r"[0-9]{1,9}"):
        first, last = (first, min(last, int(seen[0]) - 1)) if backward else (max(first, int(seen[0]) + 1), last)
    found = await messages.between(db, transcript, first, last, limit=limit + 1, backward=backward)
    return Page(data=found[:limit], next_cursor=str(found[limit - 1].sequence) if len(found) > limit else None)


def _results_for_cut_calls(tail: Sequence[Message]) -> list[Message]:
    reply, _ = last_exchange(tail)
    shown = reply and reply.backstage and Backstage(tool_visibility=reply.backstage.tool_visibility)
    why = "The thread was forked before this call had a result."
    return [Message.answering(call, why, is_error=True, backstage=shown) for call in unanswered_calls(tail)]


async def _insert(db: Session, owner: str, thread: Thread) -> StoredThread:
    if stored := await threads.insert(db, owner, thread):
        return stored
    raise Conflict(f"You already have a thread {thread.id!r}.", code="thread_exists")


async def _sequence_of(db: Session, stored: StoredThread, message_id: str) -> int:
    if sequence := await messages.sequence_of(db, stored.uid, message_id):
        return sequence
    raise NotFound.of("message", message_id)


async def _append(db: Session, stored: StoredThread, new: Sequence[Message]) -> None:
    if not new:
        return
    thread = stored.thread
    for message in new:
        message.sequence = thread.message_count = thread.message_count + 1
    give_title(thread, new)
    thread.updated_at = now()
    await attachments.hold(db, stored.owner, stored.uid, {file.id for message in new for file in message.attachments})
    await messages.append(db, stored.uid, new)
    await threads.update(db, stored)
