"""Which messages a model is sent, and the one pass that makes them valid for every provider."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from ...core.encoding import to_json_text
from ...core.errors import ModelError, Refuse
from ...core.messages import Message, ToolCall
from ...core.models import ModelRequest, Reply
from ...tools import RunContext
from .. import wording
from ..execution import AgentExecution
from ..inputs import checked_input, input_guards
from ..middleware import CallModel
from ..pipeline import Builtin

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


class History(Builtin):
    """Sends a window of the transcript, and a smaller one each time that the model's context overflows."""

    def __init__(self, execution: AgentExecution) -> None:
        super().__init__(execution)
        self._checked: dict[str, Message] = {}

    async def wrap_model(self, ctx: RunContext, request: ModelRequest, call_next: CallModel) -> Reply:
        stored = request.messages
        while True:
            window = _without_refused_turns(self._window(stored))
            messages = made_valid(await self._with_input_checked(ctx, window))
            if not request.allow_tool_calls:
                messages.append(synthetic_message(wording.CLOSING))
            try:
                return await call_next(replace(request, messages=messages))
            except ModelError as error:
                if error.code != "context_overflow" or not self._leave_out_more(stored):
                    raise

    def _start(self, messages: Sequence[Message]) -> int:
        """The index of the window's first message, which is never a result without its call."""
        progress = self.progress
        sequence = max(first_kept(progress.last_sequence, self.agent.max_history_messages), progress.history_floor)
        start = min(max(0, sequence - messages[0].sequence), len(messages) - 1)
        if (
            sequence > 1 and (asked := self.execution.questions) and sequence <= asked[0].sequence
        ):  # earlier turns go whole
            return next(index for index in range(start, len(messages)) if messages[index].is_question)
        following = (index for index in range(start, len(messages)) if messages[index].role != "tool")
        preceding = (index for index in range(start, -1, -1) if messages[index].role != "tool")
        return next(following, next(preceding, 0))

    def _window(self, messages: Sequence[Message]) -> list[Message]:
        if not messages or not (start := self._start(messages)):
            return list(messages)
        return [
            *(each for each in self.execution.questions if each.sequence < messages[start].sequence),
            *messages[start:],
        ]

    def _leave_out_more(self, messages: Sequence[Message]) -> bool:
        """Halve the window, or failing that shorten excerpts. False if nothing can go."""
        progress, before = self.progress, self._window(messages)
        while messages and progress.history_floor < progress.last_sequence:
            first = max(messages[self._start(messages)].sequence, progress.history_floor)
            progress.history_floor = (first + progress.last_sequence + 1) // 2
            if len(self._window(messages)) < len(before):
                return True
        while progress.excerpt_divisor < MAX_EXCERPT_DIVISOR:
            progress.excerpt_divisor *= 4
            excerpt = self.agent.max_excerpt_chars // progress.excerpt_divisor
            if any(each.attachments or (each.role == "tool" and len(each.content) > excerpt) for each in before):
                return True
        return False

    async def _with_input_checked(self, ctx: RunContext, messages: list[Message]) -> list[Message]:
        """A message that was added to the thread with no run has not been through this agent's `on_input`."""
        if not (guards := input_guards(self.agent.middleware)):
            return messages
        for index, message in enumerate(messages):
            checked_by = message.backstage and message.backstage.checked_by
            if message.role == "user" and not message.run_id and message.sequence and checked_by != self.agent.name:
                try:
                    self._checked[message.id] = self._checked.get(message.id) or await checked_input(
                        guards, ctx, message
                    )
                except Refuse as refusal:
                    raise Refuse(refusal.detail, sequence=message.sequence) from None
                messages[index] = self._checked[message.id]
        return messages


def _without_refused_turns(messages: list[Message]) -> list[Message]:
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
