"""Keeping a `Thread` and its stored twin alike. Each side gains what the other has added."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass

from ..agent.runnable import Runnable
from ..core import messages as core
from ..core.conversation import Seen, Thread, seen_by
from ..core.errors import InvalidRequest, NotFound
from ..core.files import ORIGINAL, Attachment, File
from ..core.identity import Principal
from ..core.messages import Message
from ..core.readable import FileParts, ReadableAttachment
from ..durable.thread_state import checked
from ..service.runtime import Runtime
from ..store import messages, threads
from ..store.threads import StoredThread
from . import values


def _fingerprint(message: Message) -> int:
    """Taken of every message before every run, so it leaves alone what is empty."""
    rest = ""
    if message.tool_calls or message.metadata or message.attachments:
        calls = [(call.id, call.name, call.arguments) for call in message.tool_calls]
        rest = repr((calls, message.metadata, [file.sha256 for file in message.attachments]))
    return hash((message.id, message.role, message.content, len(message.pending_files), rest))


@dataclass
class Mirror:
    runtime: Runtime
    owner: str
    thread: Thread
    source: FileParts | None  # reads stored files. With none they are kept in memory, since the twin will not last

    async def find(self) -> StoredThread | None:
        async with self.runtime.database.read() as db:
            return await threads.find(db, self.owner, values.as_name("A thread's id", self.thread.id))

    def is_edited(self, stored: StoredThread) -> bool:
        """Whether a message that is stored has been changed, moved or removed here."""
        seen = self._seen(stored).messages
        return list(map(_fingerprint, self.thread.messages[: len(seen)])) != seen

    def forget(self, stored: StoredThread) -> None:
        seen_by(self.thread).pop(stored.edition, None)

    def _seen(self, stored: StoredThread | None) -> Seen:
        return (stored and seen_by(self.thread).get(stored.edition)) or Seen()

    async def _unseen(self, stored: StoredThread) -> list[Message]:
        first = len(self._seen(stored).messages) + 1
        async with self.runtime.database.read() as db:
            return await messages.between(db, stored.uid, first, stored.thread.message_count)

    async def unsaved(self, stored: StoredThread | None) -> list[Message]:
        """Copies of the messages that the store lacks, ready for it."""
        if stored and self.is_edited(stored):
            raise InvalidRequest(
                f"A stored message of thread {self.thread.id!r} was changed or removed, and stored messages are only "
                "ever added to. Go on in a new Thread(messages=...).",
                code="thread_edited",
            )
        there = {message.id for message in await self._unseen(stored)} if stored else set()
        added = self.thread.messages[len(self._seen(stored).messages) :]
        return [await self._storable(message) for message in added if message.id not in there]

    async def _storable(self, message: Message) -> Message:
        copy = values.as_message(self.runtime.settings, message)
        try:
            copy.attachments = [await self.runtime.files.get(self.owner, file.id) for file in message.attachments]
        except NotFound:  # they are in another store, or another user's
            readable = [file for file in message.attachments if isinstance(file, ReadableAttachment)]
            if len(readable) < len(message.attachments):
                raise
            files = [File(file.filename, await file.read(), file.known_encoding) for file in readable]
            copy.attachments, copy.pending_files = [], (*files, *copy.pending_files)
        return copy

    async def push(
        self, stored: StoredThread | None, new: Sequence[Message], principal: Principal, agent: Runnable | None = None
    ) -> None:
        """Store the messages, and what was changed here of the title and the metadata."""
        thread, seen, settings = self.thread, self._seen(stored), self.runtime.settings
        title, metadata = values.as_json(settings, "title", thread.title), values.as_metadata(settings, thread.metadata)
        if not stored:
            twin = core.Thread(
                id=thread.id, title=title, metadata=metadata, state=checked(thread.state), created_at=thread.created_at
            )
            await self.runtime.threads.create(principal, twin, new, agent=agent)
            return
        if new:
            await self.runtime.threads.append(principal, thread.id, new, agent=agent)
        changed = {key: value for key, value in metadata.items() if (key, value) not in seen.metadata.items()}
        changed |= dict.fromkeys(seen.metadata.keys() - metadata.keys())
        retitled = {"title": title} if title != seen.title else {}
        if changed or retitled:
            await self.runtime.threads.update(self.owner, thread.id, {"metadata": changed, **retitled})
        seen.title, seen.metadata = title, metadata

    async def pull(self) -> bool:
        """Bring in what the store has gained. False if it has no such thread."""
        if not (stored := await self.find()):
            return False
        arrived = await self._unseen(stored)
        for message in arrived:
            message.attachments = [await self._readable(file) for file in message.attachments]

        thread, seen = self.thread, seen_by(self.thread).setdefault(stored.edition, Seen())
        count = len(seen.messages)  # read only now, since another pull may have come between
        arrived = [message for message in arrived if message.sequence > count]
        own = {message.id: message for message in thread.messages[count:]}
        merged = [_refreshed(own.pop(new.id), new) if new.id in own else new for new in arrived]
        thread.messages[count:] = [*merged, *own.values()]
        seen.messages += map(_fingerprint, merged)

        twin = stored.thread
        thread.title = twin.title if thread.title == seen.title else thread.title
        # What was changed here in the meantime stays, for the next push.
        for key in seen.metadata.keys() | twin.metadata.keys():
            if thread.metadata.get(key) == seen.metadata.get(key):
                thread.metadata.pop(key, None)
                thread.metadata |= {key: deepcopy(twin.metadata[key])} if key in twin.metadata else {}
        seen.title, seen.metadata = twin.title, twin.metadata
        thread.user_id, thread.tenant = twin.user_id, twin.tenant
        thread.active_run_id, thread.state = twin.active_run_id, twin.state
        thread.created_at, thread.updated_at = twin.created_at, twin.updated_at
        thread.message_count = len(thread.messages)
        return True

    async def _readable(self, file: Attachment) -> Attachment:
        source = self.source or {part: await self.runtime.files.read(file, part) for part in (ORIGINAL, *file.parts)}
        return ReadableAttachment.of(file, source)


def _refreshed(own: Message, stored: Message) -> Message:
    """The caller's own object, with what storing it has settled."""
    own.sequence, own.run_id, own.author, own.content = stored.sequence, stored.run_id, stored.author, stored.content
    own.attachments, own.pending_files = stored.attachments, ()
    return own
