"""Thumbs up and down. Feedback is stored in its message's row, so forks share it and exports hold it."""

from contextlib import suppress

from ...core.errors import InvalidRequest, NotFound
from ...core.messages import Feedback, Message
from ...store import messages, runs, sharing, threads
from ...store.database import Database, Session
from ...store.threads import StoredThread
from ...store.usage import lock_owner


async def set_feedback(
    database: Database, owner: str, thread_id: str, message_id: str, feedback: Feedback | None
) -> Message:
    """Replace what was given before. `None` takes it back."""
    async with database.transaction() as db:
        await lock_owner(db, owner)  # so that no fork or rewind moves the row meanwhile
        thread = await threads.get(db, owner, thread_id, lock=True)
        sequence = await messages.sequence_of(db, thread.uid, message_id)
        found = await messages.between(db, thread.uid, sequence, sequence)
        if not (message := found[0].for_clients() if found else None):
            raise NotFound.of("message", message_id)
        if message.role != "assistant":
            raise InvalidRequest(f"Feedback is for an assistant's message, and this one's role is {message.role}.")
        await messages.set_feedback(db, await sharing.place_of(db, thread.uid, sequence), feedback)
        if message.run_id:
            with suppress(NotFound):  # a fork outlives the runs of the thread that it came from
                await _rate_run(db, thread, message.run_id)
    return message.model_copy(update={"feedback": feedback})


async def _rate_run(db: Session, thread: StoredThread, run_id: str) -> None:
    stored = await runs.get(db, thread.owner, run_id, lock=True)
    rated = await messages.with_feedback(db, thread.uid, stored.state.progress.first_sequence)
    ratings = [each.feedback.rating for each in rated if each.feedback and each.run_id == run_id]
    await db.run(runs.UPDATE, run_id=run_id, rating=min(ratings, default=None))
