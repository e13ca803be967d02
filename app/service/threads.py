"""Threads and their messages."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from ..agent.runnable import Runnable
from ..core.errors import Conflict, InvalidRequest, NotFound
from ..core.identity import Principal
from ..core.messages import Author, Branch, Message, PrivateMetadata, Thread, last_exchange, unanswered_calls
from ..core.pages import Page, cursor_after, read_cursor, read_number_cursor
from ..core.records import JsonObject, now
from ..core.runs import Run
from ..settings import Settings
from ..store import attachments, idempotency, inbox, messages, runs, sharing, threads, usage
from ..store.database import Database, Session
from ..store.idempotency import IdempotencyKey
from ..store.runs import StoredRun
from ..store.threads import SUPERSEDED_BY, StoredThread
from . import conflicts, versions
from .feature import Feature
from .files import Files
from .inputs import Inputs
from .quotas import Quotas
from .sizes import check_metadata

TITLE_CHARS = 80
PAGE = 50


def give_title(thread: Thread, new: Sequence[Message], run: Run | None = None) -> None:
    """Name an untitled thread after its first message, or after the structured input of the run that sent it."""
    if thread.title is None and (first := next((message for message in new if message.role == "user"), None)):
        text = _in_words(run) if run and isinstance(run.input, dict | list) else first.content
        words = " ".join(text[: 4 * TITLE_CHARS].split())
        thread.title = words[:TITLE_CHARS] or next((file.filename for file in first.attachments), None)


def _in_words(run: Run) -> str:
    """As in "onboard · order: 7, speed: express". What is nested is left out."""
    fields = run.input.items() if isinstance(run.input, dict) else ()
    plain = ", ".join(f"{name}: {value}" for name, value in fields if isinstance(value, str | int | float))
    return f"{run.agent} · {plain}" if plain else run.agent


@dataclass
class Outline:
    """What a thread holds, without the messages themselves."""

    stored: StoredThread
    active: StoredRun | None
    unread: list[Message]  # handed to the active run, which may not have put them into the thread yet
    message_ids: list[str]


@dataclass
class Revision:
    """Changes to a thread that stand or fall with the admission of its next run."""

    seen: StoredThread | None  # the thread that they were worked out from
    rewind_to: int | None = None  # the number of messages to keep
    added: Sequence[Message] = ()  # after those, with their files stored

    async def apply(self, db: Session, locked: StoredThread, features: Sequence[Feature]) -> None:
        expected = (self.seen.edition, self.seen.thread.message_count) if self.seen else (locked.edition, 0)
        if (locked.edition, locked.thread.message_count) != expected:
            raise Conflict("Another request has changed the thread.", code="thread_busy")
        if self.rewind_to is not None:
            await versions.rewind(db, locked, self.rewind_to, features)
        await _append(db, locked, self.added)


async def replace_from(db: Session, locked: StoredThread, message_id: str, features: Sequence[Feature]) -> None:
    """Rewind a thread to just before a message."""
    sequence = await _sequence_of(db, locked, message_id)
    [message] = await messages.between(db, locked.uid, sequence, sequence)
    if message.role == "tool":
        raise InvalidRequest("replace_from: this is a tool's result. Name the message that made the call.")
    await versions.rewind(db, locked, sequence - 1, features)


@dataclass
class Threads:
    settings: Settings
    database: Database
    files: Files
    inputs: Inputs
    features: Sequence[Feature]
    quotas: Quotas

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
        next_cursor = cursor_after(found, limit, lambda stored: "{}.{}".format(*threads.sort_key(stored)))
        return Page(data=[stored.thread for stored in found[:limit]], next_cursor=next_cursor)

    async def create(
        self,
        principal: Principal,
        thread: Thread,
        first: Sequence[Message] = (),
        key: IdempotencyKey | None = None,
        agent: Runnable | None = None,
    ) -> Thread:
        """`agent` is the one that will read the messages, if that is known, so that it guards them now."""
        owner, first = principal.owner, [await self.inputs.for_thread(principal, agent, thread.id, m) for m in first]
        check_metadata(self.settings, thread.metadata)
        async with self.files.attached(owner, first) as ready, self.database.transaction() as db:
            if earlier := await idempotency.reserve(db, owner, key, thread.id):
                return (await threads.get(db, owner, earlier)).thread
            await self.quotas.check_new_messages(db, owner, ready)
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
        self,
        principal: Principal,
        thread_id: str,
        new: Sequence[Message],
        key: IdempotencyKey | None = None,
        agent: Runnable | None = None,
    ) -> list[Message]:
        owner, new = principal.owner, [await self.inputs.for_thread(principal, agent, thread_id, m) for m in new]
        async with self.files.attached(owner, new) as ready, self.database.transaction() as db:
            earlier = await idempotency.reserve(db, owner, key, ready[0].id)
            await self.quotas.check_new_messages(db, owner, [] if earlier else ready)
            stored = await threads.get(db, owner, thread_id, lock=True)
            if earlier:
                first = await _sequence_of(db, stored, earlier)
                return await messages.between(db, stored.uid, first, limit=len(new))
            if active := stored.thread.active_run_id:
                raise conflicts.busy(active, 'Wait for it, or start a run with on_conflict "steer".')
            await _append(db, stored, ready)
        return ready

    async def messages(
        self, owner: str, thread_id: str, limit: int, cursor: str | None = None, *, backward: bool = False
    ) -> Page[Message]:
        """Whole, as stored: see `Message.for_clients`."""
        async with self.database.read() as db:
            stored = await threads.get(db, owner, thread_id)
            return await page_of_messages(db, stored.uid, 1, stored.thread.message_count, limit, cursor, backward)

    async def outline(self, owner: str, thread_id: str) -> Outline | None:
        async with self.database.read() as db:
            if not (stored := await threads.find(db, owner, thread_id)):
                return None
            # A message moves from a run's inbox to the thread, so reading in that order cannot miss it.
            active = await runs.get(db, owner, run_id) if (run_id := stored.thread.active_run_id) else None
            items = await inbox.read(db, active.run.id) if active and active.inbox_count else []
            unread = [item for item in items if isinstance(item, Message)]
            return Outline(stored, active, unread, await messages.ids(db, stored.uid))

    async def between(self, stored: StoredThread, first: int, last: int) -> list[Message]:
        async with self.database.read() as db:
            return await messages.between(db, stored.uid, first, last)

    async def last_question(self, owner: str, thread_id: str) -> Message | None:
        async with self.database.read() as db:
            if stored := await threads.find(db, owner, thread_id):
                for last in range(stored.thread.message_count, 0, -PAGE):
                    for message in await messages.between(db, stored.uid, 1, last, limit=PAGE, backward=True):
                        if message.role == "user":
                            return message
        return None

    async def branches(self, owner: str, thread_id: str, limit: int, cursor: str | None = None) -> Page[Branch]:
        after = read_number_cursor(cursor) or 0
        async with self.database.read() as db:
            stored = await threads.get(db, owner, thread_id)
            return await versions.branches(db, stored, after, limit)

    async def switch(self, owner: str, thread_id: str, version_id: str, key: IdempotencyKey | None = None) -> Thread:
        async with self.database.transaction() as db:
            if await idempotency.reserve(db, owner, key, thread_id):
                return (await threads.get(db, owner, thread_id)).thread
            return await versions.switch(db, owner, thread_id, version_id, self.features)

    async def fork(self, owner: str, thread_id: str, before: str | None, key: IdempotencyKey | None = None) -> Thread:
        """A new thread with the messages before one, or with all of them."""
        fork = Thread()
        async with self.database.transaction() as db:
            if earlier := await idempotency.reserve(db, owner, key, fork.id):
                return (await threads.get(db, owner, earlier)).thread
            await usage.lock_owner(db, owner)
            source = await threads.get(db, owner, thread_id, lock=True)
            fork.message_count = await _sequence_of(db, source, before) - 1 if before else source.thread.message_count
            stored = await _insert_fork(db, source, fork, self.features)
            await _append(db, stored, _results_for_cut_calls(await _last_exchange(db, stored)))
        return fork

    async def branch(self, source: StoredThread, count: int, added: Sequence[Message]) -> StoredThread:
        """A fork of the first `count` messages that goes on with `added`, which may begin with open calls' results."""
        results = list(takewhile(lambda message: message.role == "tool", added))
        async with self.database.transaction() as db:
            await usage.lock_owner(db, source.owner)
            source = await threads.get(db, source.owner, source.thread.id, lock=True)
            stored = await _insert_fork(db, source, Thread(message_count=count), self.features)
            cut = _results_for_cut_calls([*await _last_exchange(db, stored), *results])
            await _append(db, stored, [*cut, *added])
        return stored


async def page_of_messages(
    db: Session,
    transcript: str,
    first: int,
    last: int,
    limit: int,
    cursor: str | None,
    backward: bool,
    run_id: str | None = None,
) -> Page[Message]:
    if (seen := read_number_cursor(cursor)) is not None:
        first, last = (first, min(last, seen - 1)) if backward else (max(first, seen + 1), last)
    found = await messages.page(db, transcript, first, last, limit, backward, run_id)
    has_more = found and found[-1].sequence != (first if backward else last)
    return Page(data=found, next_cursor=str(found[-1].sequence) if has_more else None)


async def _last_exchange(db: Session, stored: StoredThread) -> list[Message]:
    """The last message that is no tool's result, and those after it."""
    count, tail = stored.thread.message_count, list[Message]()
    while len(tail) < count and all(message.role == "tool" for message in tail):
        tail = await messages.between(db, stored.uid, max(1, count - 4 * len(tail)), count)
    return tail


def _results_for_cut_calls(tail: Sequence[Message]) -> list[Message]:
    reply, _ = last_exchange(tail)
    shown = reply and reply.backstage and PrivateMetadata(tool_visibility=reply.backstage.tool_visibility)
    why = "The thread was forked before this call had a result."
    return [
        Message.answering(
            call, why, is_error=True, outcome="cancelled", backstage=shown, author=Author(type="tool", id=call.name)
        )
        for call in unanswered_calls(tail)
    ]


async def _insert(db: Session, owner: str, thread: Thread) -> StoredThread:
    if stored := await threads.insert(db, owner, thread):
        return stored
    raise Conflict(f"You already have a thread {thread.id!r}.", code="thread_exists")


async def _insert_fork(db: Session, source: StoredThread, thread: Thread, features: Sequence[Feature]) -> StoredThread:
    """With as many of the source's messages as `thread` counts, their files, and the state that they left."""
    thread.title, thread.metadata = source.thread.title, dict(source.thread.metadata)
    thread.metadata.pop(SUPERSEDED_BY, None)  # a fork of a version is a thread in its own right
    is_whole = thread.message_count == source.thread.message_count
    thread.state = source.thread.state if is_whole else await messages.state_at(db, source.uid, thread.message_count)
    stored = await _insert(db, source.owner, thread)
    await sharing.share(db, source.uid, stored.uid, thread.message_count)
    files = await attachments.in_first_messages(db, source.uid, thread.message_count)
    await attachments.hold(db, source.owner, stored.uid, {file.id for file in files})
    for feature in features:
        await feature.on_fork(db, source, stored)
    return stored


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
    await threads.update(db, stored, added_bytes=await messages.append(db, stored.uid, new))
