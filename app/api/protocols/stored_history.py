"""A stored thread in each protocol's own format, for a page that opens an earlier conversation."""

from itertools import dropwhile
from typing import Any

from pydantic import ConfigDict, Field
from pydantic.alias_generators import to_camel

from ...core.messages import Message, Thread, ToolCall
from ...core.records import JsonObject, Record
from ...core.runs import Run
from ..deps import Caller
from . import ag_ui_parts, ai_sdk_parts
from .ai_sdk_input import ANSWER_PREFIX
from .extras import ended_task, url_of
from .turn import DIGEST, pause_id


class AiSdkHistory(Record):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True)

    messages: list[JsonObject] = Field(description="Oldest first.")
    next_cursor: str | None = Field(description="Send it as `cursor` for the messages before these.")
    active_run_id: str | None


class AgUiHistory(AiSdkHistory):
    state: JsonObject
    interrupts: list[JsonObject] = Field(description="What the thread's paused run waits for.")


class StoredHistory:
    """The newest messages, from the start of a turn."""

    def __init__(self, me: Caller, thread: Thread, messages: list[Message], next_cursor: str | None) -> None:
        self._me, self._thread, self._messages, self._next_cursor = me, thread, messages, next_cursor
        self._paused: Run | None = None
        self._pause = ""

    @classmethod
    async def load(cls, me: Caller, thread_id: str, limit: int, cursor: str | None) -> "StoredHistory":
        page = await me.runtime.threads.messages(me.owner, thread_id, limit, cursor, backward=True)
        found, older = page.data[::-1], page.next_cursor
        if older and (whole := list(dropwhile(lambda message: not message.is_question, found))):
            found, older = whole, str(whole[0].sequence)
        thread = await me.runtime.threads.get(me.owner, thread_id)
        history = cls(me, thread, found, older)
        if thread.active_run_id and not cursor:
            run = (await me.runtime.runs.get(me.owner, thread.active_run_id)).run
            if run.pause:
                history._paused, history._pause = run, pause_id((await me.runtime.feed.head(run.id))[0])
        return history

    def _page(self, messages: list[JsonObject]) -> dict[str, Any]:
        return {"messages": messages, "next_cursor": self._next_cursor, "active_run_id": self._thread.active_run_id}

    def as_ag_ui(self) -> AgUiHistory:
        shown = [visible for message in self._messages if (visible := message.for_clients())]
        messages = [each for message in shown for each in self._ag_ui(message)]
        interrupts = ag_ui_parts.interrupts(self._paused, self._pause) if self._paused else []
        return AgUiHistory(**self._page(messages), state=self._thread.state, interrupts=interrupts)

    def _ag_ui(self, message: Message) -> list[JsonObject]:
        if message.role == "task":
            return [ag_ui_parts.task_activity(ended_task(message))]
        said: JsonObject = {"id": message.id, "role": message.role, "content": ag_ui_parts.content(self._me, message)}
        if message.role == "tool":
            return [said | {"toolCallId": message.tool_call_id} | ag_ui_parts.error_mark(message)]
        if message.role == "user":
            return [said | _metadata(message)]
        said["content"] = message.content
        if message.tool_calls:
            said["toolCalls"] = list(map(ag_ui_parts.tool_call, message.tool_calls))
        thought = {"id": message.id + ag_ui_parts.REASONING_SUFFIX, "role": "reasoning", "content": message.reasoning}
        return (
            [thought] * bool(message.reasoning)
            + [said]
            + [ag_ui_parts.sources_activity(message)] * bool(message.sources)
        )

    def as_ai_sdk(self) -> AiSdkHistory:
        """All that follows a question is one message, as it was when it was streamed."""
        shown: list[JsonObject] = []
        results = {each.tool_call_id: each.for_clients() for each in self._messages if each.role == "tool"}
        answer_id = ""

        def answer_parts(first: Message) -> list[JsonObject]:
            if not shown or shown[-1]["id"] != (answer_id or shown[-1]["id"]):
                shown.append({"id": answer_id or first.id, "role": "assistant", "parts": []})
            parts: list[JsonObject] = shown[-1]["parts"]
            return parts

        for stored in self._messages:
            if stored.is_question:
                answer_id = ANSWER_PREFIX + stored.id
            if not (message := stored.for_clients()):
                continue
            files = [{**ai_sdk_parts.file(url_of(self._me, f), f), "filename": f.filename} for f in message.attachments]
            text = [{"type": "text", "text": message.content}] * bool(message.content)
            if message.role == "user":
                shown.append({"id": message.id, "role": "user", "parts": text + files} | _metadata(message))
            elif message.role == "task":
                answer_parts(message).extend([ai_sdk_parts.task(ended_task(message)), *files])
            elif message.role == "tool":
                answer_parts(message).extend(files)
            else:
                thought = [{"type": "reasoning", "text": message.reasoning}] * bool(message.reasoning)
                calls = [_settled(call, result) for call in message.tool_calls if (result := results.get(call.id))]
                step: list[Any] = [
                    {"type": "step-start"},
                    *thought,
                    *text,
                    *calls,
                    *files,
                    *ai_sdk_parts.sources(message),
                ]
                answer_parts(message).extend(step)
        if (run := self._paused) and run.pause and self._messages:
            answer_parts(self._messages[-1]).extend(ai_sdk_parts.waiting_parts(run.pause))
            ours = {"runId": run.id, "status": "paused", "pauseId": self._pause, "pauseReason": run.pause.reason}
            shown[-1]["metadata"] = {"treadle": ours}
        return AiSdkHistory(**self._page(shown))


def _metadata(message: Message) -> JsonObject:
    theirs = {name: value for name, value in message.metadata.items() if name != DIGEST}
    return {"metadata": theirs} if theirs else {}


def _settled(call: ToolCall, result: Message) -> JsonObject:
    part = {"type": f"tool-{call.name}", "toolCallId": call.id, "input": call.arguments, "providerExecuted": True}
    if result.outcome == "denied":
        return part | {"state": "output-denied", "approval": {"id": call.id, "approved": False}}
    if result.is_error:
        return part | {"state": "output-error", "errorText": result.content}
    return part | {"state": "output-available", "output": result.result}
