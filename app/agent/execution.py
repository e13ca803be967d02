"""One run in progress: its state, its transcript, and the only ways to change them."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from ..core import events
from ..core.files import Attachment
from ..core.log import ChunkType
from ..core.messages import Message, Metrics, PrivateMetadata, ToolCall, Usage, unanswered_calls
from ..core.models import Model, ModelRequest
from ..core.ports import Journal, ThreadFiles
from ..core.records import JsonObject, Record, ms_since, new_id, now
from ..core.runs import Decision, Pause, RunState, RunStatus
from ..core.schemas import Schema
from ..telemetry import operations
from ..tools import ToolOutcome
from .debug import debug
from .spec import AgentSpec, member_tool

ANSWERED = ("end_turn", "length", "refusal", "terminated")
"""The stops that a new message lifts. A limit stays reached."""


@dataclass(frozen=True)
class Host:
    journal: Journal
    files: ThreadFiles
    default_model: Model
    earlier_files: Sequence[Attachment] = ()  # of the thread's start, where that is left out


@dataclass
class Draft:
    """A model call in flight."""

    model: str
    request: ModelRequest
    shown: bool
    message_id: str = field(default_factory=lambda: new_id("msg"))
    text: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    started: float = field(default_factory=time.monotonic)


class Execution:
    def __init__(
        self, host: Host, agent: AgentSpec, state: RunState, messages: list[Message], parent: "Execution | None" = None
    ) -> None:
        self.host, self.journal, self.agent, self.parent = host, host.journal, agent, parent
        self.state, self.run, self.terms, self.progress = state, state.run, state.terms, state.progress
        self.messages = messages  # without gaps, though a long thread's start is left out
        self.members: dict[str, Execution] = {}  # unfinished ones, by the call that each answers
        self.draft: Draft | None = None
        self.system_prompt: str | None = None
        self.file_cache: dict[tuple[str, str], str] = {}
        self.tasks = self._find_tasks()
        self._attachments = [file for message in messages for file in message.attachments]
        self._answered: set[str] = set()  # by this owner
        self._elapsed_before, self._resumed = self.progress.elapsed_ms, time.monotonic()

    def adopt_members(self, unfinished: Sequence[tuple[RunState, list[Message]]]) -> None:
        """Rebuild the delegations that were under way."""
        agents = {member_tool(name): member for name, member in self.agent.members.items()}
        for call in self.open_calls():
            for state, messages in unfinished:
                if (state.run.parent_run_id, state.run.parent_tool_call_id) == (self.run.id, call.id):
                    agent = agents.get(call.name) or AgentSpec(name=state.run.agent)  # it can then only be ended
                    self.members[call.id] = Execution(self.host, agent, state, messages, self)
                    self.members[call.id].adopt_members(unfinished)

    def _find_tasks(self) -> list[Message]:
        """What the run was asked, which is sent however the history is trimmed."""
        asked = [message for message in self.messages if message.role == "user"]
        return [message for message in asked if message.run_id == self.run.id] or asked[-1:]

    # Reading

    @cached_property
    def model(self) -> Model:
        return self.agent.model_for(self.terms.model, self.host.default_model)

    @cached_property
    def output(self) -> Schema | None:
        asked, own = self.terms.output_schema, self.agent.output
        return (
            own if asked is None or (own and own.json == asked) else Schema(asked, what="output_schema", trusted=False)
        )

    def limit(self, name: str) -> int | None:
        """The lower of the agent's and the run's."""
        limits: list[int | None] = [getattr(self.agent, name), getattr(self.terms, name)]
        return min((limit for limit in limits if limit is not None), default=None)

    def lineage(self) -> Iterator["Execution"]:
        """This run, and each one that it works for."""
        yield self
        if self.parent:
            yield from self.parent.lineage()

    @property
    def is_over(self) -> bool:
        return bool(self.run.stop_reason or self.run.error)

    @property
    def elapsed_ms(self) -> float:
        return round(self._elapsed_before + ms_since(self._resumed), 1)

    @property
    def attachments(self) -> list[Attachment]:
        return [*(self.parent.attachments if self.parent else self.host.earlier_files), *self._attachments]

    @property
    def excerpt_chars(self) -> int:
        """How much of one result or file the model is sent."""
        return self.agent.max_excerpt_chars // self.progress.excerpt_divisor

    def open_calls(self) -> list[ToolCall]:
        """Only this run's: calls that came with an imported or hand-built thread are never run."""
        return unanswered_calls(self.messages) if self.progress.last_sequence >= self.progress.first_sequence else []

    def is_answered(self, call: ToolCall) -> bool:
        return call.id in self._answered

    def decision(self, call: ToolCall) -> Decision | None:
        decisions = (item for item in self.journal.mail if isinstance(item, Decision))
        return next((decision for decision in decisions if decision.tool_call_id == call.id), None)

    # Writing

    def save(self, message: Message | None = None) -> None:
        self.progress.elapsed_ms = self.elapsed_ms
        self.journal.save(self.state, message)

    def emit(self, data: Record) -> None:
        debug(self.agent, self.run.id, type(data).__name__, data)
        hidden_tool = self.terms.tool_visibility == "none" and isinstance(data, events.ToolActivity)
        if not (self.terms.hidden or hidden_tool):
            self.journal.emit(self.run.id, data)

    def chunks(self, kind: ChunkType, message_id: str) -> Callable[[str], None]:
        return (lambda _text: None) if self.terms.hidden else self.journal.chunks(kind, self.run.id, message_id)

    def begin(self) -> None:
        self.run.status, self.run.started_at = "running", now()
        self.save()
        self.emit(events.ExecutionStart(run=self.run))
        for message in self.tasks:
            if message.run_id == self.run.id:
                self._announce(message)

    def resume(self, *, continued: bool) -> None:
        self.run.status, self.run.pause = "running", None
        if continued:
            self.progress.pause_reason = None
        self.save()
        for member in self.members.values():
            member.resume(continued=continued)

    def add(self, message: Message) -> None:
        message.run_id = self.run.id
        message.sequence = self.progress.last_sequence = self.progress.last_sequence + 1
        if self.terms.tool_visibility != "all" and (message.role == "tool" or message.tool_calls):
            message.ensure_backstage().tool_visibility = self.terms.tool_visibility
        self.messages.append(message)
        self._attachments += message.attachments
        if message.role == "user":
            self.tasks = self._find_tasks()
        self.save(message)
        if self.run.started_at:
            self._announce(message)

    def _announce(self, message: Message) -> None:
        if shown := message.for_clients():
            self.emit(events.MessageCreated(message=shown))

    def answer(
        self,
        call: ToolCall,
        outcome: ToolOutcome,
        *,
        duration_ms: float = 0,
        attachments: Sequence[Attachment] = (),
        edited_arguments: JsonObject | None = None,
    ) -> None:
        """Give an open call its one result."""
        self._answered.add(call.id)
        if call.id in self.progress.started_calls:
            self.progress.started_calls.remove(call.id)
        message = Message.answering(
            call,
            outcome.content,
            is_error=outcome.is_error,
            attachments=list(attachments),
            metrics=Metrics(latency_ms=duration_ms),
            backstage=PrivateMetadata(
                is_json=outcome.is_json, is_partial=outcome.is_partial, edited_arguments=edited_arguments
            ),
        )
        self.save()
        shown = self.terms.tool_visibility == "all"
        which = {"tool_name": call.name, "tool_call_id": call.id}
        if outcome.is_error:
            self.emit(events.ToolFailure(**which, error=outcome.content if shown else "", duration_ms=duration_ms))
        else:
            self.emit(events.ToolResult(**which, result=message.result if shown else None, duration_ms=duration_ms))
        self.add(message)

    def refuse(self, call: ToolCall, why: str) -> None:
        self.answer(call, ToolOutcome(why, is_error=True))

    def spend(self, model: str, usage: Usage) -> None:
        # A run is not counted as it begins, since all admissions would then queue for one row's lock.
        self.journal.spend(self.run.agent, model, usage, runs=0 if self.progress.is_counted else 1)
        self.progress.is_counted = True
        operations.spent(model, usage)
        for each in self.lineage():
            each.run.usage += usage
            each.save()

    def read_mail(self) -> None:
        """Add the messages that other requests handed to the run. No call may be open."""
        if self.parent:
            return
        unread, self.progress.mail_read = self.journal.mail[self.progress.mail_read :], len(self.journal.mail)
        for item in unread:
            if isinstance(item, Message):
                if self.run.stop_reason in ANSWERED and not self.progress.closing:
                    self.run.stop_reason = self.run.termination_reason = self.progress.structured_data = None
                self.add(item)

    def ending(self, status: RunStatus, pause: Pause | None = None) -> tuple[RunState, Record]:
        """The state to rest in, and the event that says so. It is a copy, since mail may yet keep the run going."""
        self.progress.elapsed_ms = self.elapsed_ms
        run = self.run.model_copy(update={"status": status, "pause": pause, "finished_at": None if pause else now()})
        if pause:
            return replace(self.state, run=run), events.ExecutionPaused(run=run)
        return replace(self.state, run=run), events.ExecutionComplete(
            run=run,
            content=self.progress.content,
            structured_data=self.progress.structured_data,
            duration_ms=self.progress.elapsed_ms,
            total_tokens=run.usage.total_tokens,
        )

    def end_member(self, call: ToolCall, status: RunStatus) -> None:
        member = self.members.pop(call.id)
        state, event = member.ending(status)
        self.journal.save(state)
        member.emit(event)
