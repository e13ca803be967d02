"""Taking a thread back to an earlier point, for clients that cannot move to a fork's new id."""

from ...core.records import new_id
from ...runtime.service import Runtime
from ...store import attachments, messages, runs, threads
from ...store.database import Session
from ...store.threads import StoredThread


async def rewind(runtime: Runtime, seen: StoredThread, count: int) -> None:
    """Give the thread's id to a copy of its first `count` messages. The original is kept whole, under a new id.

    If the thread has runs to cancel first, or was just rewound by another request, it stays as it is: look again.
    """
    async with runtime.database.transaction() as db:
        original = await threads.find(db, seen.owner, seen.thread.id, lock=True)
        if not original or original.uid != seen.uid:
            return
        if not (unfinished := await runs.lock_unfinished(db, original.uid)):
            await _replace(db, original, count)
    for stored in reversed(unfinished):  # so that none is started by the end of another
        await runtime.runs.cancel(seen.owner, stored.root_id)


async def _replace(db: Session, original: StoredThread, count: int) -> None:
    owner, thread = original.owner, original.thread
    successor = thread.model_copy(update={"message_count": count})

    thread.id, thread.metadata = new_id("thread"), thread.metadata | {"superseded_by": thread.id}
    await db.run(threads.UPDATE, thread_uid=original.uid, id=thread.id)
    await threads.update(db, original, retag=True)
    moved = [stored.state for stored in await runs.newest(db, original.uid, messages.LAST, None, members=True)]
    for state in moved:
        state.run.thread_id = thread.id
    await db.run_each(runs.UPDATE, [{"run_id": state.run.id, **runs.step_columns(state)} for state in moved])

    copy = await threads.lock_or_insert(db, owner, successor)
    await messages.copy(db, original.uid, copy.uid, count)
    await attachments.hold(db, owner, copy.uid, await messages.attachment_ids(db, copy.uid))
