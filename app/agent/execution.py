"""An agent's run in progress: its transcript, and the changes that a step makes to it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property, partial

from ..core import events
from ..core.encoding import clean_text
from ..core.files import Attachment
from ..core.messages import (
    Author,
    Message,
    Metrics,
    Outcome,
    PrivateMetadata,
    ToolCall,
    Usage,
    Verdict,
    unanswered_calls,
)
from ..core.models import Model, Reply
from ..core.records import JsonObject, Record, new_id
from ..core.runs import StopReason
from ..core.schemas import Schema
from ..durable.execution import Execution
from ..durable.program import Checkpoint, Scope
from ..providers.pricing import Pricing
from ..store import sharing
from ..store.quotes import Quote
from ..telemetry import operations
from ..tools import RunContext, ToolOutcome
from ..tools.definition import BaseTool
from ..tools.outcome import OUTCOME_UNKNOWN
from .context import context_of
from .draft import Draft
from .pipeline import Pipeline
from .services import Services, ThreadFiles
from .spec import AgentSpec

ANSWERED = ("end_turn", "length", "refusal", "terminated")
"""The stops that a new message lifts. A limit stays reached."""


class AgentExecution(Execution):
    """The transcript is an agent's checkpoint, so nothing is ever replayed. `AgentLoop` drives it."""

    pipeline: Pipeline
    model: Model

    def __init__(
        self, agent: AgentSpec, services: Services, scope: Scope, checkpoint: Checkpoint, parent: Execution | None
    ) -> None:
        super().__init__(scope, checkpoint, parent)
        self.agent, self.services = agent, services
        self.tools: Mapping[str, BaseTool] = {}  # of this step
        self.all_tools: Collection[str] = ()  # before the run's options and middleware have narrowed them
        self.knows_all_tools = True  # false while a source of tools is silent
        self.offered: Sequence[str] = ()  # those that the model was last told of
        self.valid_arguments: dict[str, JsonObject | str] = {}  # of open calls, before users' middleware saw them
        self.leads = leads_above(parent)
        self.cut_short: StopReason | None = None  # the limit that the answer under way has met
        self._answered: set[str] = set()  # in this process

    def drop_references(self) -> None:
        self.pipeline, self.tools = Pipeline(()), {}
        for cached in "ctx", "draft":
            vars(self).pop(cached, None)

    # Reading

    @cached_property
    def draft(self) -> Draft:
        return Draft(self, self.agent.stream_chunk_size)

    @cached_property
    def ctx(self) -> RunContext:
        return context_of(self, self.services)

    @cached_property
    def files(self) -> ThreadFiles:
        return self.services.files_of(self.journal.claim.owner, self.journal.claim.thread_uid)

    @cached_property
    def output(self) -> Schema | None:
        asked, own = self.config.output_schema, self.agent.output
        return (
            own if asked is None or (own and own.json == asked) else Schema(asked, what="output_schema", trusted=False)
        )

    @property
    def questions(self) -> list[Message]:
        """What the run was asked, which is sent however the history is trimmed."""
        asked = [message for message in self.messages if message.is_question]
        return [message for message in asked if message.run_id == self.run.id] or asked[-1:]

    def open_calls(self) -> list[ToolCall]:
        """Only this run's: calls that came with an imported or hand-built thread are never run."""
        return unanswered_calls(self.messages) if self.progress.last_sequence >= self.progress.first_sequence else []

    def with_own_ids(self, calls: Sequence[ToolCall]) -> list[ToolCall]:
        """Middleware may give the same reply twice, and one call's approval must never count for another."""
        used = {call.id for message in self.messages for call in message.tool_calls} if calls else set()
        own = []
        for call in calls:
            own.append(call.model_copy(update={"id": new_id("call")}) if call.id in used else call)
            used.add(call.id)
        return own

    def is_answered(self, call: ToolCall) -> bool:
        return call.id in self._answered

    # Writing

    def emit(self, data: Record, quoted: Sequence[Quote] = ()) -> None:
        event: Record | None = data
        for each in self.pipeline.having("filter_event"):
            event = event and each.filter_event(event)
        if event:
            super().emit(event, quoted)

    def add(self, message: Message, announce_first: Callable[[], None] | None = None) -> None:
        for each in self.pipeline.having("mark_message"):
            each.mark_message(message)
        if message.is_question and self.run.stop_reason in ANSWERED and not self.progress.closing:
            self.run.stop_reason = self.run.termination_reason = self.progress.structured_data = None
        super().add(message, announce_first)

    def add_reply(self, reply: Reply, *, follow_up: str | None = None, is_complete: bool = True) -> Message:
        """Turn the step's draft into a message."""
        draft = self.draft
        del self.draft
        draft.show(reply.reasoning, reply.text)
        message = Message(
            id=draft.message_id,
            role="assistant",
            author=Author(type="agent", id=self.run.agent),
            content=reply.text,
            reasoning=reply.reasoning or None,
            tool_calls=reply.tool_calls,
            sources=reply.sources,
            status="complete" if is_complete else "incomplete",
            metrics=draft.metrics,
            backstage=PrivateMetadata(replay=reply.replay, follow_up=follow_up) if reply.replay or follow_up else None,
        )
        self.progress.iterations += self.progress.final_answer is None
        if not reply.tool_calls:
            self.progress.final_answer = None
            is_json = self.progress.structured_data is not None  # then its content is that JSON, without any fence
            content = self.progress.content if is_json or (follow_up and not reply.text) else reply.text
            self.set_content(content, self.progress.last_sequence + 1 if content == reply.text else None)
        self.add(message)
        return message

    def add_result(
        self,
        call: ToolCall,
        result: ToolOutcome,
        outcome: Outcome | None = None,
        *,
        duration_ms: float = 0,
        attachments: Sequence[Attachment] = (),
    ) -> None:
        """Give an open call its one result."""
        self._answered.add(call.id)
        self.end_child(call.id, "The call was given up")
        if call.id in self.progress.started_calls:
            self.progress.started_calls.remove(call.id)
        self.progress.refused_calls.pop(call.id, None)
        self.valid_arguments.pop(call.id, None)
        decision = self.decision(call.id)
        edited = decision.arguments if decision else None
        message = Message.answering(
            call,
            result.content,
            author=Author(type="tool", id=call.name),
            is_error=result.is_error,
            outcome=outcome or ("failed" if result.is_error else "succeeded"),
            decision=decision and Verdict(**{name: decision[name] for name in Verdict.model_fields}),
            attachments=list(attachments),
            metrics=Metrics(latency_ms=duration_ms),
            backstage=PrivateMetadata(is_json=result.is_json, is_partial=result.is_partial, edited_arguments=edited),
        )
        self.add(message, partial(self._announce_result, message, duration_ms))

    def _announce_result(self, message: Message, duration_ms: float) -> None:
        which = {"tool_name": message.name, "tool_call_id": message.tool_call_id, "duration_ms": duration_ms}
        quote = self.quote(message.sequence, message.content)
        if message.is_error:
            self.emit(events.ToolFailure(**which, error=message.content), [quote])
            return
        if message.backstage and message.backstage.is_json:
            quote = quote._replace(form="json", json=message.content.encode())
        self.emit(events.ToolResult(**which, result=message.result), [quote])

    def refuse_call(self, call: ToolCall, why: str, outcome: Outcome = "failed") -> None:
        self.add_result(call, ToolOutcome(why, is_error=True), outcome)

    def pricing(self, model: Model) -> Pricing:
        """A member goes by its leads' prices where it has none of its own."""
        agents = (each.agent for each in self.lineage() if isinstance(each, AgentExecution))
        return Pricing(model, *(agent.own_prices for agent in agents), self.services.prices)

    def spend(self, model: str, usage: Usage) -> None:
        # A run is not counted as it begins, since all admissions would then queue for one row's lock.
        self.journal.spend(self.run.agent, model, usage, runs=0 if self.progress.is_counted else 1)
        self.progress.is_counted = True
        operations.spent(model, usage)
        for each in self.lineage():
            each.run.usage += usage
            each.save()

    def mark_refused(self, first: int | None = None) -> None:
        """Keep this turn out of later requests, which would be refused for its sake."""
        if self.messages and not self.parent:
            last, asked = self.messages[-1], self.questions
            last.ensure_backstage().refused_from = first or (asked[0] if asked else last).sequence
            self.journal.also_store(partial(sharing.update_private, self.journal.transcript_of(self.state), last))

    def abandon(self, why: str) -> None:
        """Keep what the user saw of a reply, and answer every open call."""
        self.scope.thread_state.undo()
        if any(self.draft.shown.values()):
            text, reasoning = clean_text(self.draft.text()), clean_text(self.draft.text("llm_thinking_chunk"))
            self.add_reply(Reply(text, reasoning=reasoning), is_complete=False)
        self.close_calls(why)
        self.progress.pause_reason = self.progress.final_answer = None
        super().abandon(why)

    def close_calls(self, why: str) -> None:
        for call in self.open_calls():
            if call.id in self.progress.started_calls or self.has_child(call.id):
                self.end_child(call.id, why)
                self.refuse_call(call, f"{why} during this call. {OUTCOME_UNKNOWN}", "unknown")
            else:
                self.refuse_call(call, f"{why} before this call was done.", "cancelled")


def leads_above(parent: Execution | None) -> list[AgentSpec]:
    """The agents that a child of this run works for, outermost first."""
    above = parent.lineage() if parent else ()
    lead = next((each for each in above if isinstance(each, AgentExecution)), None)
    return [*lead.leads, lead.agent] if lead else []
