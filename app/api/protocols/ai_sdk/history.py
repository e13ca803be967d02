"""A stored thread as the AI SDK's `UIMessage`s."""

from ....core.messages import Message, ToolCall
from ....core.records import JsonObject
from ...deps import Caller
from ..addresses import url_of
from ..frontend.stored_history import HistoryPage, StoredHistory, sent_metadata
from ..tasks import ended_task
from . import parts
from .input import ANSWER_PREFIX


class AiSdkHistory(HistoryPage):
    pass


def history_of(me: Caller, stored: StoredHistory) -> AiSdkHistory:
    """All that follows a question is one message, as it was when it was streamed."""
    shown: list[JsonObject] = []
    results = {each.tool_call_id: each.for_clients() for each in stored.messages if each.role == "tool"}
    answer_id = ""

    def add_to_answer(message: Message, more: list[JsonObject]) -> None:
        if not shown or shown[-1]["id"] != (answer_id or shown[-1]["id"]):
            shown.append({"id": answer_id or message.id, "role": "assistant", "parts": []})
        shown[-1]["parts"] += more

    for each in stored.messages:
        if each.is_question:
            answer_id = ANSWER_PREFIX + each.id
        if not (message := each.for_clients()):
            continue
        own = _parts(me, message, results)
        if message.role == "user":
            shown.append({"id": message.id, "role": "user", "parts": own} | sent_metadata(message))
        else:
            add_to_answer(message, own)
    if (run := stored.paused) and run.pause and stored.messages:
        add_to_answer(stored.messages[-1], parts.waiting_parts(run.pause))
        ours = {"runId": run.id, "status": "paused", "pauseId": stored.pause_id, "pauseReason": run.pause.reason}
        shown[-1]["metadata"] = {"treadle": ours}
    return AiSdkHistory(**stored.page_of(shown))


def _parts(me: Caller, message: Message, results: dict[str | None, Message | None]) -> list[JsonObject]:
    files = [parts.file(url_of(me, file), file) | {"filename": file.filename} for file in message.attachments]
    text = [{"type": "text", "text": message.content}] * bool(message.content)
    if message.role == "user":
        return [*text, *files]
    if message.role == "task":
        return [parts.task(ended_task(message)), *files]
    if message.role == "tool":  # its text is the output of its call
        return files
    thought = [{"type": "reasoning", "text": message.reasoning}] * bool(message.reasoning)
    calls = [_settled(call, result) for call in message.tool_calls if (result := results.get(call.id))]
    return [{"type": "step-start"}, *thought, *text, *calls, *files, *parts.sources(message)]


def _settled(call: ToolCall, result: Message) -> JsonObject:
    part = {"type": f"tool-{call.name}", "toolCallId": call.id, "input": call.arguments, "providerExecuted": True}
    if result.outcome == "denied":
        return part | {"state": "output-denied", "approval": {"id": call.id, "approved": False}}
    if result.is_error:
        return part | {"state": "output-error", "errorText": result.content}
    return part | {"state": "output-available", "output": result.result}
