"""Compares the history that a client sends with the stored thread."""

from dataclasses import dataclass

from ....core.errors import InvalidRequest
from ....core.messages import Message
from ....service.threads import Outline, Threads
from .turn import DIGEST, Question, Turn


@dataclass
class HistoryDiff:
    """What must change in the stored thread to match the client's history."""

    new: list[Question]  # the user's messages that come after the shared part
    thread: Outline | None = None
    shared: Message | None = None  # the last question that both sides have
    rewind_to: int | None = None  # after an edit or a retry, how many stored messages to keep


async def compare(threads: Threads, owner: str, turn: Turn) -> HistoryDiff:
    asked = list({question.id: question for question in turn.questions}.values())
    if not (thread := await threads.outline(owner, turn.thread_id)):
        return HistoryDiff(asked)
    sequences = {message_id: sequence for sequence, message_id in enumerate(thread.message_ids, 1)}
    for letter in thread.unread:
        if asked and letter.id == asked[-1].id and letter.id not in sequences:
            return HistoryDiff([], thread, letter.model_copy(update={"run_id": thread.stored.thread.active_run_id}))

    diff, kept = HistoryDiff(asked, thread), len(thread.message_ids)
    for count in range(len(asked), 0, -1):
        question = asked[count - 1]
        if not 0 < (sequence := sequences.get(question.id, 0)) <= kept:
            continue
        found = await threads.between(thread.stored, sequence, kept)
        if not found:  # the thread was deleted just now
            return HistoryDiff(asked)
        shared, *later = found
        if shared.role != "user":
            raise InvalidRequest(f"messages: {shared.id!r} is not a user's message.", code="message_id_taken")
        if not _is_asked_afresh(turn, question, shared, is_last=count == len(asked)):
            diff.new, diff.shared = asked[count:], shared
            break
        diff.rewind_to = kept = sequence - 1
    else:
        later = await threads.between(thread.stored, 1, kept) if turn.is_whole else []
    # Only messages sent through a protocol are rewound. This client may never have seen those from other routes.
    if diff.new and (abandoned := next((m for m in later if m.role == "user" and DIGEST in m.metadata), None)):
        diff.rewind_to = abandoned.sequence - 1
    return diff


def _is_asked_afresh(turn: Turn, question: Question, stored: Message, *, is_last: bool) -> bool:
    if is_last and not (turn.is_answered and stored.run_id):
        return not stored.run_id or stored.metadata.get(DIGEST) != question.digest(turn.attempt)
    return DIGEST in stored.metadata and stored.content != question.text
