"""A stored thread as an AG-UI client holds it."""

from pydantic import Field

from ....core.messages import Message
from ....core.records import JsonObject
from ...deps import Caller
from ..frontend.stored_history import HistoryPage, StoredHistory, sent_metadata
from ..tasks import ended_task
from . import parts


class AgUiHistory(HistoryPage):
    state: JsonObject
    interrupts: list[JsonObject] = Field(description="What the thread's paused run waits for.")


def history_of(me: Caller, stored: StoredHistory) -> AgUiHistory:
    shown = [visible for message in stored.messages if (visible := message.for_clients())]
    messages = [each for message in shown for each in _messages(me, message)]
    interrupts = parts.interrupts(stored.paused, stored.pause_id) if stored.paused else []
    return AgUiHistory(**stored.page_of(messages), state=stored.thread.state, interrupts=interrupts)


def _messages(me: Caller, message: Message) -> list[JsonObject]:
    if message.role == "task":
        return [parts.task_activity(ended_task(message))]
    said: JsonObject = {"id": message.id, "role": message.role, "content": parts.content(me, message)}
    if message.role == "tool":
        return [said | {"toolCallId": message.tool_call_id} | parts.error_mark(message)]
    if message.role == "user":
        return [said | sent_metadata(message)]
    said["content"] = message.content
    if message.tool_calls:
        said["toolCalls"] = list(map(parts.tool_call, message.tool_calls))
    thought = {"id": message.id + parts.REASONING_SUFFIX, "role": "reasoning", "content": message.reasoning}
    return [thought] * bool(message.reasoning) + [said] + [parts.sources_activity(message)] * bool(message.sources)
