"""A thread's versions: what it held before a message was edited or an answer regenerated. Each is a hidden thread."""

from collections.abc import Sequence
from itertools import starmap
from operator import attrgetter

from ..core.errors import NotFound
from ..core.messages import Branch, Thread, Version
from ..core.pages import Page
from ..core.records import new_id, now
from ..core.runs import RunKind
from ..store import attachments, messages, runs, sharing, threads, usage
from ..store.database import Session
from ..store.messages import Place
from ..store.runs import StoredRun
from ..store.threads import SUPERSEDED_BY, StoredThread
from . import conflicts
from .feature import Feature


async def rewind(db: Session, stored: StoredThread, count: int, features: Sequence[Feature]) -> None:
    """Take back all but a thread's first `count` messages, and what they set going. It and its owner are locked."""
    for task in await _tasks_after(db, stored, count):
        await runs.request_cancel(db, task)
    for feature in features:
        await feature.on_edit(db, stored, count)
    await _shorten(db, stored, count, features)


async def _shorten(db: Session, stored: StoredThread, count: int, features: Sequence[Feature]) -> None:
    """Leave a thread its first `count` messages, and keep what it was as a version."""
    await _check_free(db, stored, "turn")
    thread = stored.thread
    if count < thread.message_count:
        await _set_aside(db, stored, count)
        thread.state = await messages.state_at(db, stored.uid, count)
    thread.message_count, thread.updated_at, stored.rewinds = count, now(), stored.rewinds + 1
    await threads.update(db, stored)
    for feature in features:
        await feature.on_rewind(db, stored, count)


async def switch(db: Session, owner: str, thread_id: str, version_id: str, features: Sequence[Feature]) -> Thread:
    """Have a thread be what one of its versions is. What it was becomes a version in that one's place."""
    await usage.lock_owner(db, owner)
    stored = await threads.get(db, owner, thread_id, lock=True)
    version = await threads.find(db, owner, version_id, lock=True)
    if not version or version.thread.metadata.get(SUPERSEDED_BY) != thread_id or version_id == thread_id:
        raise NotFound.of("version", version_id)
    await _check_free(db, version, "turn", "task")
    count = sharing.in_common(*(await paths(db, [stored, version])).values())
    if tasks := await _tasks_after(db, stored, count):  # a look at another version must not cancel them
        raise conflicts.busy(tasks[0].root_id, "It is a task of this version. Wait for it, or cancel it.")
    await _shorten(db, stored, count, features)
    await attachments.hold(db, owner, stored.uid, await attachments.held_by(db, version.uid))
    await sharing.graft(db, version.uid, count, stored.uid)
    await runs.move(db, version.uid, stored.uid, thread_id)
    await threads.delete(db, version)
    stored.thread.message_count, stored.thread.state = version.thread.message_count, version.thread.state
    await threads.update(db, stored)
    return stored.thread


async def branches(db: Session, stored: StoredThread, after: int, limit: int) -> Page[Branch]:
    """Where the thread's versions part from it. Of those that begin alike, the last one seen stands for all."""
    versions = await threads.versions(db, stored.owner, stored.thread.id)
    path_of = await paths(db, [stored, *versions])
    own, ways = path_of[stored.uid], dict[int, dict[Place, str | None]]()
    for version in versions:
        sequence = sharing.in_common(path_of[version.uid], own) + 1
        if after < sequence <= version.thread.message_count:
            ways.setdefault(sequence, {sharing.place_in(own, sequence): None})
            ways[sequence][sharing.place_in(path_of[version.uid], sequence)] = version.thread.id
    shown = sorted(ways)[:limit]
    first = await messages.at(db, [place for sequence in shown for place in ways[sequence]])

    def described(place: Place, version_id: str | None) -> Version:
        if message := first.get(place):
            return Version(id=version_id, message_id=message.id, created_at=message.created_at)
        return Version(id=version_id, message_id=None, created_at=stored.thread.updated_at)

    data = [
        Branch(sequence=at, versions=sorted(starmap(described, ways[at].items()), key=attrgetter("created_at")))
        for at in shown
    ]
    return Page(data=data, next_cursor=str(shown[-1]) if len(ways) > limit else None)


async def paths(db: Session, some: Sequence[StoredThread]) -> dict[str, sharing.Path]:
    return await sharing.paths(db, {each.uid: each.thread.message_count for each in some})


async def _check_free(db: Session, stored: StoredThread, *kinds: RunKind) -> None:
    if unfinished := await runs.lock_unfinished(db, stored.uid, *kinds):
        raise conflicts.busy(unfinished[0].root_id, "It has not ended.")


async def _tasks_after(db: Session, stored: StoredThread, count: int) -> list[StoredRun]:
    """The unfinished tasks whose calls are not among the first `count` messages."""
    tasks = await runs.lock_unfinished(db, stored.uid, "task")
    return [task for task in tasks if task.state.config.call_sequence > count]


async def _set_aside(db: Session, stored: StoredThread, count: int) -> None:
    thread = stored.thread
    hidden = {"id": new_id("thread"), "metadata": {SUPERSEDED_BY: thread.id} | thread.metadata, "updated_at": now()}
    version = await threads.lock_or_insert(db, stored.owner, thread.model_copy(update=hidden))
    files = await _file_ids(db, stored, thread.message_count)
    await attachments.hold(db, stored.owner, version.uid, files)
    await attachments.unhold(db, stored.uid, files - await _file_ids(db, stored, count))
    await sharing.cut(db, stored.uid, count, version.uid)


async def _file_ids(db: Session, stored: StoredThread, count: int) -> set[str]:
    return {file.id for file in await attachments.in_first_messages(db, stored.uid, count)}
