"""A run as the AI SDK's UI message stream: one assistant's message, with a step for each model call.

The SDK's `sendAutomaticallyWhen` helpers judge the last step alone, and want every call in it answered. So a call is
shown only once it runs or waits for the client, and each stream opens a new step.
"""

from typing import Any, ClassVar

from ....core import events
from ....core.messages import ToolCall
from ....core.records import JsonObject, Record
from ....core.runs import Run, RunError
from ...deps import Caller
from ..addresses import url_of
from ..frontend.answering import TurnAnswer
from ..frontend.translator import StreamedMessage, Translator
from ..streams import DONE, Kind
from ..tasks import ended_task, started_task
from . import parts
from .input import ANSWER_PREFIX, AiSdkMessage

FINISH_REASONS = {"end_turn": "stop", "terminated": "stop", "length": "length", "refusal": "content-filter"}
WITHDRAWN = "\n\n[This attempt was interrupted.]\n\n"


class AiSdkStream(Translator):
    headers: ClassVar[dict[str, str]] = {"X-Vercel-AI-UI-Message-Stream": "v1"}
    trailer = DONE

    def __init__(self, me: Caller, answer: TurnAnswer, continued: AiSdkMessage | None, version: int) -> None:
        super().__init__(me, answer)
        self._version = version  # a client throws on what a later version added
        self._message_id = continued.id if continued else ANSWER_PREFIX + answer.question_id
        held = continued.parts if continued else []
        self._shown = {part.tool_call_id: part.decision() for part in held if part.tool_call_id}
        self._calls: dict[str, ToolCall] = {}  # the root run's
        self._running: set[str] = set()
        self._step_is_empty = True

    def shows_text_of(self, run_id: str) -> bool:
        return run_id == self.run_id  # a member's answer is the output of the call that delegated to it

    def begin(self, past: list[Record]) -> None:
        for data in past:
            if isinstance(data, events.MessageCreated) and data.message.run_id == self.run_id:
                self._calls |= {call.id: call for call in data.message.tool_calls}
        ours = {"runId": self.run_id, "status": "running"}
        self.send("start", messageId=self._message_id, messageMetadata={"treadle": ours})
        self.send("start-step")

    def tell_ignored(self, ignored: list[JsonObject]) -> None:
        self.send("data-ignored", data=ignored, transient=True)

    def _next_step(self) -> None:
        if not self._step_is_empty:
            self.send("finish-step")
            self.send("start-step")
            self._step_is_empty = True

    def open_part(self, draft: StreamedMessage, kind: Kind) -> JsonObject:
        self._step_is_empty = False
        self.send(f"{kind}-start", id=draft.id)
        return {"type": f"{kind}-delta", "id": draft.id}

    def close_part(self, draft: StreamedMessage, kind: Kind) -> None:
        self.send(f"{kind}-end", id=draft.id)

    def retract(self, draft: StreamedMessage) -> None:
        if self._version >= 7:
            self.send("reset-step")
            self._step_is_empty = True
            return
        # Nothing can be taken off the screen, so the reader is told, and the next attempt has a step of its own.
        if draft.said["text"]:
            self.send("text-start", id=draft.id)
            self.send("text-delta", id=draft.id, delta=WITHDRAWN)
            self.send("text-end", id=draft.id)
        self._next_step()

    def tell(self, run_id: str, data: Record) -> None:
        match data:
            case events.LLMRequest() if run_id == self.run_id:
                self._next_step()
            case events.MessageCreated(message=message) if run_id == self.run_id and message.role != "user":
                self._calls |= {call.id: call for call in message.tool_calls}
                for file in message.attachments:
                    self._add(parts.file(url_of(self.me, file), file))
                for source in parts.sources(message):
                    self._add(source)
                if task := ended_task(message) if message.role == "task" else started_task(message):
                    self._add(parts.task(task))
            case events.Custom():
                self._add({"type": f"data-{data.name}", "data": data.data})
            case events.StepStarted() if run_id == self.run_id:
                status = ("failed" if data.error else "done") if isinstance(data, events.StepCompleted) else "running"
                step = {"name": data.name, "kind": data.kind, "status": status}
                self._add({"type": "data-step", "id": data.name, "data": step})
            case events.ExecutionWaiting():
                self.send("data-waiting", data=data.run.wait, transient=True)
            case events.StateUpdated():
                self.send("data-state", data=data.state, transient=True)
            case events.ToolActivity(tool_call_id=call_id):
                if call_id in self._calls:
                    self._show(self._calls[call_id], providerExecuted=True)
                if call_id in self._shown:
                    self._update(data)

    def _add(self, part: JsonObject) -> None:
        self.send_part(part)
        self._step_is_empty = False

    def _show(self, call: ToolCall, **fields: Any) -> bool:
        if is_new := call.id not in self._shown:
            self._shown[call.id], self._step_is_empty = None, False
            self._running.add(call.id)
            self.send("tool-input-available", toolCallId=call.id, toolName=call.name, input=call.arguments, **fields)
        return is_new

    def _update(self, data: events.ToolActivity) -> None:
        call_id, decision = data.tool_call_id, self._shown[data.tool_call_id]
        if isinstance(data, events.ToolProgress):
            self.send("data-tool-progress", id=call_id, data=data, transient=True)
        if not isinstance(data, events.ToolResult | events.ToolFailure):
            return
        self._running.discard(call_id)
        if isinstance(data, events.ToolResult):
            if not (decision and decision.action == "result"):  # which the client has, in its own words
                self.send("tool-output-available", toolCallId=call_id, output=data.result)
        elif decision and decision.action == "deny":
            self.send("tool-output-denied", toolCallId=call_id)
        else:
            self.send("tool-output-error", toolCallId=call_id, errorText=data.error)

    def finish(self, run: Run, structured_data: Any, pause: str) -> None:
        ours: JsonObject = {} if structured_data is None else {"structuredData": structured_data}
        reason = FINISH_REASONS.get(run.stop_reason or "", "other")
        if run.status == "cancelled":
            reason = "interrupted" if self._version >= 7 else "other"
        elif run.pause:
            reason = "tool-calls" if run.pause.pending else "other"
            ours |= {"pauseId": pause, "pauseReason": run.pause.reason}
            if self._running:  # delegations, whose members wait
                self._next_step()
            for call in run.pause.pending:
                made = parts.call_for(call)
                if self._show(made) and call.kind == "approval":
                    self.send("tool-approval-request", approvalId=made.id, toolCallId=made.id)
        self.send("finish-step")
        self.send("finish", finishReason=reason, messageMetadata=_metadata(run, ours))

    def fail(self, error: RunError, run: Run | None) -> None:
        if run:  # first, because the client stops reading at an error
            self.send("message-metadata", messageMetadata=_metadata(run, {"error": error}))
        self.send("error", errorText=error.message)


def _metadata(run: Run, more: JsonObject) -> JsonObject:
    return {"treadle": {"status": run.status, "stopReason": run.stop_reason, "usage": run.usage, **more}}
