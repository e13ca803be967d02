"""A client's history, held against the stored thread."""

from dataclasses import dataclass

from ...core.errors import InvalidRequest
from ...core.messages import Message
from ...store import mail, messages, runs, threads
from ...store.database import Session
from ...store.runs import StoredRun
from ...store.threads import StoredThread
from .turn import DIGEST, Question, Turn


@dataclass
class Standing:
    new: list[Question]  # those after the last one that the thread has
    thread: StoredThread | None = None
    active: StoredRun | None = None
    shared: Message | None = None  # the last question that both sides have
    abandoned: Message | None = None  # the first stored message that the user no longer sees


async def compare(db: Session, owner: str, turn: Turn) -> Standing:
    asked = list({question.id: question for question in turn.questions}.values())
    if not (thread := await threads.find(db, owner, turn.thread_id)):
        return Standing(asked)
    # A message moves from a run's mail to the thread, so reading in that order cannot miss it.
    active = await runs.get(db, owner, run_id) if (run_id := thread.thread.active_run_id) else None
    letters = await mail.read(db, active.run.id) if active and active.mail_count else []
    ids = await messages.ids(db, thread.uid)
    sequences = {message_id: sequence for sequence, message_id in enumerate(ids, 1)}
    for letter in letters:
        if isinstance(letter, Message) and asked and letter.id == asked[-1].id and letter.id not in sequences:
            return Standing([], thread, active, letter.model_copy(update={"run_id": run_id}))

    known = next((count for count in range(len(asked), 0, -1) if asked[count - 1].id in sequences), 0)
    standing = Standing(asked[known:], thread, active)
    if known:
        shared, *later = await messages.between(db, thread.uid, sequences[asked[known - 1].id], len(ids))
        if shared.role != "user":
            raise InvalidRequest(f"messages: {shared.id!r} is not a user's message.", code="message_id_taken")
        standing.shared = shared
        if _is_asked_afresh(turn, asked[known - 1], shared, is_last=not standing.new):
            standing.abandoned = shared
            return standing
    else:
        later = await messages.between(db, thread.uid, 1, len(ids)) if turn.is_whole else []
    if standing.new:  # What came through the native routes stays: this client may never have been shown it.
        standing.abandoned = next((m for m in later if m.role == "user" and DIGEST in m.metadata), None)
    return standing


def _is_asked_afresh(turn: Turn, question: Question, stored: Message, *, is_last: bool) -> bool:
    if is_last and not (turn.is_answered and stored.run_id):
        return not stored.run_id or stored.metadata.get(DIGEST) != question.digest(turn.attempt)
    return DIGEST in stored.metadata and stored.content != question.text
