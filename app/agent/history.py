"""Which messages a model is sent, and the one pass that makes them valid for every provider."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from ..core.encoding import to_json_text
from ..core.messages import Message, ToolCall
from . import wording
from .execution import Execution

MAX_EXCERPT_DIVISOR = 64
_NEVER = datetime.fromtimestamp(0, UTC)


def first_kept(count: int, limit: int) -> int:
    """The sequence that a window of at most `limit` messages starts at.

    It moves half a window at a time, so the prefix, and with it the provider's cache, holds between moves.
    """
    if count <= limit:
        return 1
    step = max(1, limit // 2)
    return 1 + -(-(count - limit + 1) // step) * step  # one place stays free for the task


def _start(ex: Execution) -> int:
    """The index of the window's first message, which is never a result without its call."""
    messages = ex.messages
    sequence = max(first_kept(ex.progress.last_sequence, ex.agent.max_history_messages), ex.progress.history_floor)
    start = min(max(0, sequence - messages[0].sequence), len(messages) - 1)
    if sequence > 1 and ex.tasks and sequence <= ex.tasks[0].sequence:  # earlier turns go whole
        return next(index for index in range(start, len(messages)) if messages[index].role == "user")
    following = (index for index in range(start, len(messages)) if messages[index].role != "tool")
    preceding = (index for index in range(start, -1, -1) if messages[index].role != "tool")
    return next(following, next(preceding, 0))


def window(ex: Execution) -> list[Message]:
    if not ex.messages:
        return []
    kept = ex.messages[_start(ex) :]
    return [task for task in ex.tasks if task.sequence < kept[0].sequence] + kept


def leave_out_more(ex: Execution) -> bool:
    """After a context overflow: halve the window, or failing that shorten excerpts. False if nothing can go."""
    progress = ex.progress
    if ex.messages and progress.history_floor < progress.last_sequence:
        first = max(ex.messages[_start(ex)].sequence, progress.history_floor)
        progress.history_floor = (first + progress.last_sequence + 1) // 2
    elif progress.excerpt_divisor < MAX_EXCERPT_DIVISOR:
        progress.excerpt_divisor *= 4
    else:
        return False
    return True


def aside(text: str) -> Message:
    """A user's turn that is ours, and is never stored. Equal texts make equal messages."""
    return Message(id="aside", role="user", content=text, created_at=_NEVER)


def made_valid(messages: Sequence[Message]) -> list[Message]:
    """The messages as `ModelRequest` promises them."""
    valid: list[Message] = []
    follow_up = None
    used_ids: set[str] = set()
    for message, results in _exchanges(messages):
        if follow_up and message.role != "user":
            valid.append(aside(follow_up))
        follow_up = message.backstage and message.backstage.follow_up
        if message.tool_calls:
            valid += _group(message, results, used_ids)
        elif message.attachments or (message.content and not message.content.isspace()):
            valid.append(message)
    if not valid or valid[0].role != "user":
        valid.insert(0, aside(wording.EARLIER_TURNS))
    if follow_up or valid[-1].role == "assistant":
        valid.append(aside(follow_up or wording.CONTINUE))
    return valid


def _exchanges(messages: Sequence[Message]) -> Iterator[tuple[Message, dict[str | None, Message]]]:
    """Each user's or assistant's message, with the results that follow it."""
    last: Message | None = None
    results: dict[str | None, Message] = {}
    for message in messages:
        if message.role == "tool":
            results[message.tool_call_id] = message
        elif message.role != "system":
            if last:
                yield last, results
            last, results = message, {}
    if last:
        yield last, results


def _group(message: Message, results: dict[str | None, Message], used_ids: set[str]) -> list[Message]:
    """A message and the result of each of its calls, which have objects as arguments and ids of their own."""
    calls: list[ToolCall] = []
    answers = []
    for call in message.tool_calls:
        answer = _result_for(call, results.get(call.id))
        if call.id in used_ids:  # in a history that was imported
            call = call.model_copy(update={"id": f"{call.id}_{message.sequence}_{len(calls)}"})
            answer = answer.model_copy(update={"tool_call_id": call.id})
        used_ids.add(call.id)
        calls.append(call if isinstance(call.arguments, dict) else call.model_copy(update={"arguments": {}}))
        answers.append(answer)
    return [message if calls == message.tool_calls else message.model_copy(update={"tool_calls": calls}), *answers]


def _result_for(call: ToolCall, result: Message | None) -> Message:
    if result is None:
        return Message.answering(call, "This call has no result.", id="aside", is_error=True, created_at=_NEVER)
    if result.backstage and (edited := result.backstage.edited_arguments) is not None:
        note = f"[The approver changed the arguments to {to_json_text(edited)}]\n"
        return result.model_copy(update={"content": note + result.content})
    return result if result.content.strip() else result.model_copy(update={"content": "[No output]"})
