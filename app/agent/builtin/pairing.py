"""The one pass that makes a request's messages valid for every provider."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from ...core.encoding import to_json_text
from ...core.messages import Message, ToolCall
from .. import wording

_NEVER = datetime.fromtimestamp(0, UTC)


def without_refused_turns(messages: list[Message]) -> list[Message]:
    kept: list[Message] = []
    for message in messages:
        kept.append(message)
        if message.backstage and (first := message.backstage.refused_from):
            turn = [each for each in kept if each.sequence >= first]
            del kept[len(kept) - len(turn) :]
            if ran := sorted({each.name or "" for each in turn if each.role == "tool" and each.outcome != "cancelled"}):
                kept.append(synthetic_message(wording.REFUSED_TURN.format(tools=", ".join(ran))))
    return kept


def synthetic_message(text: str) -> Message:
    """A user's turn that is ours, and is never stored. Equal texts make equal messages."""
    return Message(id="aside", role="user", content=text, created_at=_NEVER)


def made_valid(messages: Sequence[Message]) -> list[Message]:
    """The messages as `ModelRequest` promises them."""
    valid: list[Message] = []
    follow_up = None
    used_ids: set[str] = set()
    for message, results in _exchanges(messages):
        message = _as_data(message) if message.role == "task" else message
        if follow_up and message.role != "user":
            valid.append(synthetic_message(follow_up))
        follow_up = message.backstage and message.backstage.follow_up
        if message.tool_calls:
            valid += _group(message, results, used_ids)
        elif message.attachments or (message.content and not message.content.isspace()):
            valid.append(message)
    if not valid or valid[0].role != "user":
        valid.insert(0, synthetic_message(wording.EARLIER_TURNS))
    if follow_up or valid[-1].role == "assistant":
        valid.append(synthetic_message(follow_up or wording.CONTINUE))
    return valid


def _as_data(result: Message) -> Message:
    """Providers have no role for a task's result, so it goes as a user's turn that says what it is."""
    what = {"id": result.author and result.author.id, "tool": result.name, "outcome": result.outcome}
    edited = result.decision and result.decision.arguments
    note = f" The approver changed the arguments to {to_json_text(edited)}." if edited else ""
    return result.model_copy(
        update={"role": "user", "content": wording.TASK_RESULT.format(**what, note=note) + result.content}
    )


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
