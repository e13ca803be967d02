"""A run as AG-UI 1.0 events."""

from typing import Any

from ....core import events
from ....core.messages import Message, ToolCall, Usage
from ....core.records import JsonObject, Record
from ....core.runs import Run, RunError
from ...deps import Caller
from ..frontend.answering import TurnAnswer
from ..frontend.translator import StreamedMessage, Translator
from ..sent import as_object
from ..streams import Kind
from ..tasks import ended_task, started_task
from . import parts
from .input import AgUiInput
from .parts import REASONING_SUFFIX

TOKENS = {
    "inputTokens": "prompt_tokens",
    "outputTokens": "completion_tokens",
    "totalTokens": "total_tokens",
    "reasoningTokens": "reasoning_tokens",
    "cachedInputTokens": "cached_tokens",
}


class AgUiStream(Translator):
    """Only a snapshot of all its messages takes text away from a client, so this keeps track of what it holds."""

    def __init__(self, me: Caller, answer: TurnAnswer, request: AgUiInput, state: JsonObject) -> None:
        """`state` is the thread's, now that the run is under way."""
        super().__init__(me, answer)
        self._opening_state = None if state == (request.state or {}) else state
        self._steps: list[str] = []  # the root run's open ones
        self._ids = {"threadId": request.thread_id, "runId": request.run_id}
        self._unread = request.unread
        self._held = {m["id"]: {name: value for name, value in m.items() if value is not None} for m in request.read}
        self._result_ids = {m.tool_call_id: m.id for m in request.messages if m.role == "tool"}
        self._calls: set[str] = set()
        self._members: dict[str, Run] = {}  # those at work, parents first
        self._usage_before = Usage()

    def begin(self, past: list[Record]) -> None:
        self.send("RUN_STARTED", **self._ids, protocolVersion="1.0")
        if self._opening_state is not None:
            self.send("STATE_SNAPSHOT", snapshot=self._opening_state)
        told: set[str] = set()
        for data in past:
            match data:
                case events.MessageCreated(message=message):
                    told |= {message.id, message.id + REASONING_SUFFIX}
                    self._calls |= {call.id for call in message.tool_calls}
                case events.ExecutionStart(run=run) if run.parent_run_id:
                    self._members[run.id] = run
                case events.ExecutionComplete(run=run):
                    self._members.pop(run.id, None)
                case events.ExecutionPaused(run=run) if run.pause:
                    self._usage_before = run.usage
                    self._calls |= {call.tool_call_id for call in run.pause.pending}
        self._drop_what_is_retold(told | self._calls)
        for member in self._members.values():
            self._start_member(member)

    def tell_ignored(self, ignored: list[JsonObject]) -> None:
        self.send("CUSTOM", name="ignored", value=ignored)

    def _drop_what_is_retold(self, told: set[str]) -> None:
        """A client that rejoins a run holds some of what is about to be sent again."""
        retold = []
        for message in reversed(self._held.values()):
            if message["role"] == "user":
                break
            if (
                message["role"] in ("assistant", "reasoning", "tool")
                and message.get("toolCallId", message["id"]) not in told
            ):
                retold.append(message["id"])
        if retold:
            self._remove(retold)

    def _remove(self, message_ids: list[str]) -> None:
        removed = [self._held.pop(each) for each in message_ids if each in self._held]
        for draft in self.drafts.values():
            for kind, said in draft.said.items():
                if said:
                    self._held[_part_id(draft.id, kind)]["content"] = "".join(said)
        # A snapshot with no reasoning in it leaves the client's reasoning alone, so there it can only be emptied.
        if not any(as_object(m).get("role") == "reasoning" for m in (*self._unread, *self._held.values())):
            self._held |= {m["id"]: m | {"content": ""} for m in removed if m["role"] == "reasoning"}
        self.send("MESSAGES_SNAPSHOT", messages=[*self._unread, *self._held.values()])

    def _by(self, run_id: str | None) -> JsonObject:
        return {"subagentRunId": run_id} if run_id in self._members else {}

    def _hold(self, message_id: str, role: str, run_id: str) -> JsonObject:
        return self._held.setdefault(message_id, {"id": message_id, "role": role, **self._by(run_id)})

    def open_part(self, draft: StreamedMessage, kind: Kind) -> JsonObject:
        part = {"messageId": _part_id(draft.id, kind), **self._by(draft.run_id)}
        role = "assistant" if kind == "text" else "reasoning"
        self._hold(part["messageId"], role, draft.run_id)
        if kind == "reasoning":
            self.send("REASONING_START", **part)
        self.send(f"{kind.upper()}_MESSAGE_START", **part, role=role)
        return {"type": f"{kind.upper()}_MESSAGE_CONTENT", **part}

    def close_part(self, draft: StreamedMessage, kind: Kind) -> None:
        part = {"messageId": _part_id(draft.id, kind), **self._by(draft.run_id)}
        self._held[part["messageId"]]["content"] = "".join(draft.said[kind])
        self.send(f"{kind.upper()}_MESSAGE_END", **part)
        if kind == "reasoning":
            self.send("REASONING_END", **part)

    def retract(self, draft: StreamedMessage) -> None:
        self._remove([_part_id(draft.id, kind) for kind in draft.said])

    def tell(self, run_id: str, data: Record) -> None:
        match data:
            case events.MessageCreated(message=Message(role="tool") as message):
                self._send_result(run_id, message)
                if task := started_task(message):
                    self._send_activity(parts.task_activity(task))
            case events.MessageCreated(message=Message(role="task") as message):
                self._send_activity(parts.task_activity(ended_task(message)))
            case events.MessageCreated(message=message):
                for call in message.tool_calls:
                    self._send_call(run_id, message.id, call)
                if message.sources:
                    self._send_activity(parts.sources_activity(message))
            case events.StateUpdated():
                self.send("STATE_SNAPSHOT", snapshot=data.state)
            case events.Custom():
                self.send("CUSTOM", name=data.name, value=data.data, **self._by(run_id))
            case events.ExecutionWaiting():
                self.send("CUSTOM", name="waiting", value=data.run.wait)
            case events.StepStarted() if run_id == self.run_id:
                self._send_step(data.name, has_ended=isinstance(data, events.StepCompleted))
            case events.ToolProgress():
                self.send("CUSTOM", name="tool_progress", value=data, **self._by(run_id))
            case events.ExecutionStart(run=run) if run.parent_run_id:
                self._start_member(run)
            case events.ExecutionComplete(run=run) if self._members.pop(run_id, None):
                if run.status == "completed":
                    result = {} if data.content is None else {"result": data.content}
                    self.send("SUBAGENT_FINISHED", subagentRunId=run_id, outcome={"type": "success"}, **result)
                else:
                    error = run.error or RunError(code="cancelled", message="The member was cancelled.")
                    self.send("SUBAGENT_ERROR", subagentRunId=run_id, message=error.message, code=error.code)

    def _send_activity(self, activity: JsonObject) -> None:
        fields = {name: activity[name] for name in ("activityType", "content")}
        self.send("ACTIVITY_SNAPSHOT", messageId=activity["id"], **fields)

    def _send_step(self, name: str, *, has_ended: bool) -> None:
        """One that began before a pause begins again, since to AG-UI this is another run."""
        if name not in self._steps:
            self._steps.append(name)
            self.send("STEP_STARTED", stepName=name)
        if has_ended:
            self._steps.remove(name)
            self.send("STEP_FINISHED", stepName=name)

    def _start_member(self, run: Run) -> None:
        self._members[run.id] = run
        parent = {"parentSubagentRunId": run.parent_run_id} if run.parent_run_id in self._members else {}
        self.send(
            "SUBAGENT_STARTED", subagentRunId=run.id, name=run.agent, parentToolCallId=run.parent_tool_call_id, **parent
        )

    def _send_call(self, run_id: str, message_id: str, call: ToolCall) -> None:
        self._calls.add(call.id)
        held = parts.tool_call(call)
        self._hold(message_id, "assistant", run_id).setdefault("toolCalls", []).append(held)
        which = {"toolCallId": call.id, **self._by(run_id)}
        self.send("TOOL_CALL_START", **which, toolCallName=call.name, parentMessageId=message_id)
        self.send("TOOL_CALL_ARGS", **which, delta=held["function"]["arguments"])
        self.send("TOOL_CALL_END", **which)

    def _send_result(self, run_id: str, message: Message) -> None:
        result = {"toolCallId": message.tool_call_id, "content": parts.content(self.me, message), "role": "tool"}
        result |= self._by(run_id) | parts.error_mark(message)
        # Under the id of the client's own result, if it has one, so that ours replaces it.
        message_id = self._result_ids.get(message.tool_call_id, message.id)
        self._hold(message_id, "tool", run_id).update(result)
        self.send("TOOL_CALL_RESULT", messageId=message_id, **result)

    def finish(self, run: Run, structured_data: Any, pause: str) -> None:
        pending = run.pause.pending if run.pause else []
        for call in pending:
            if call.kind != "question" and call.tool_call_id not in self._calls:  # its agent hides tool calls
                made = ToolCall(id=call.tool_call_id, name=call.tool_name, arguments=call.arguments)
                self._send_call(call.run_id, made.id, made)

        outcome: JsonObject = {"type": "cancelled" if run.status == "cancelled" else "success"}
        interrupts = parts.interrupts(run, pause)
        askers = {call.tool_call_id: self._by(call.run_id) for call in pending}
        if interrupts := [each | askers.get(each["id"], {}) for each in interrupts]:
            outcome = {"type": "interrupt", "interrupts": interrupts}
        elif pending:
            outcome["pendingToolCallIds"] = [call.tool_call_id for call in pending]

        for name in self._steps:  # a client lets no run finish inside a step
            self.send("STEP_FINISHED", stepName=name)
        for member in reversed(self._members):
            own = [interrupt["id"] for interrupt in interrupts if interrupt.get("subagentRunId") == member]
            self.send("SUBAGENT_FINISHED", subagentRunId=member, outcome={"type": "suspended", "interruptIds": own})
        result = {} if structured_data is None else {"result": structured_data}
        self.send("RUN_FINISHED", **self._ids, outcome=outcome, usage=self._usage(run), **result)

    def fail(self, error: RunError, run: Run | None) -> None:
        self.send("RUN_ERROR", message=error.message, code=error.code, usage=self._usage(run) if run else [])

    def _usage(self, run: Run) -> list[JsonObject]:
        """To AG-UI each continuation is a run of its own, so it counts from the pause."""
        return [{theirs: run.usage[ours] - self._usage_before[ours] for theirs, ours in TOKENS.items()}]


def _part_id(message_id: str, kind: Kind) -> str:
    return message_id if kind == "text" else message_id + REASONING_SUFFIX
