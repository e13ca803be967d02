"""AG-UI's `RunAgentInput`, as far as it is read."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import ConfigDict, Field, StrictBool, ValidationError

from ....core.encoding import to_json_text
from ....core.errors import InvalidRequest
from ....core.records import JsonObject
from ....core.runs import ClientTool, Decision, PendingCall
from ....core.schemas import describe, problems_in
from ...bodies import ObjectId, ThreadId
from ..frontend.body import MAX_PARTS, READ_QUESTIONS, HistoryBody
from ..frontend.turn import LenientModel, Question, Turn, tool_result
from ..pauses import PAUSE_PREFIX
from ..sent import SentFile, as_object


class AgUiSource(LenientModel):
    type: Literal["data", "url", "file"]
    value: str
    mime_type: str | None = None


class AgUiPart(LenientModel):
    type: str
    text: str | None = None
    source: AgUiSource | None = None
    metadata: Any = None

    def file(self) -> SentFile:
        if not (source := self.source):
            return SentFile("", None, None)  # refused, should its message come to be stored
        is_bare = source.type == "data" and not source.value.startswith("data:")
        name = as_object(self.metadata).get("filename")
        content = f"data:;base64,{source.value}" if is_bare else source.value
        return SentFile(content, name if isinstance(name, str) else None, source.mime_type)


class AgUiMessage(LenientModel):
    id: ObjectId
    role: str
    content: str | Annotated[list[AgUiPart], Field(max_length=MAX_PARTS, fail_fast=True)] | JsonObject | None = None
    tool_call_id: str | None = None
    error: str | None = None
    metadata: Any = None

    @property
    def parts(self) -> list[AgUiPart]:
        return self.content if isinstance(self.content, list) else []

    @property
    def text(self) -> str:
        return self.content if isinstance(self.content, str) else "\n\n".join(p.text for p in self.parts if p.text)

    def question(self) -> Question:
        return Question(self.id, self.text, [part.file() for part in self.parts if part.type != "text"], self.metadata)


class AgUiTool(LenientModel):
    name: str = Field(pattern=r"^[a-zA-Z0-9_.-]{1,64}$")
    description: str = ""
    parameters: JsonObject | None = None


class AgUiContext(LenientModel):
    description: str
    value: str


class AgUiApproval(LenientModel):
    """Whether the call may run."""

    approved: StrictBool
    edited_args: JsonObject | None = Field(default=None, description="Run with these arguments instead.")
    reason: str | None = Field(default=None, description="What the model is told of a refusal.")


class AgUiResume(LenientModel):
    interrupt_id: str
    status: Literal["resolved", "cancelled"]
    payload: Any = Field(
        default=None, description="For an approval: `{approved, editedArgs?, reason?}`. For a question: its answer."
    )

    def plain_decision(self) -> Decision | None:
        """`None` if it depends on what was asked."""
        if self.status == "cancelled" or self.interrupt_id.startswith(PAUSE_PREFIX):
            return Decision(tool_call_id=self.interrupt_id, action="deny" if self.status == "cancelled" else "approve")
        return None

    def decision_on(self, call: PendingCall) -> Decision:
        if call.kind == "question" and not ("approve" in call.actions and isinstance(self.payload, dict)):
            return Decision(tool_call_id=self.interrupt_id, action="result", output=self.payload)
        try:
            approval = AgUiApproval.model_validate(self.payload)
        except ValidationError as error:
            detail = f'resume: the payload must be like {{"approved": true}}. {describe(problems_in(error))}'
            raise InvalidRequest(detail) from None
        if approval.approved:
            return Decision(tool_call_id=self.interrupt_id, action="approve", arguments=approval.edited_args)
        return Decision(tool_call_id=self.interrupt_id, action="deny", reason=approval.reason)


class AgUiInput(HistoryBody):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {"threadId": "demo", "runId": "1", "messages": [{"id": "m1", "role": "user", "content": "Hello"}]}
            ]
        }
    )

    harmless: ClassVar[set[str]] = {"protocolVersion", "parentRunId"}

    thread_id: ThreadId
    run_id: ObjectId = Field(description="A request that is sent again with the same id joins the same run.")
    messages: list[AgUiMessage] = Field(fail_fast=True)
    tools: list[AgUiTool] | None = Field(default=None, max_length=128)
    context: list[AgUiContext] | None = None
    forwarded_props: Any = Field(default=None, description="An object becomes the run's metadata.")
    state: JsonObject | None = Field(
        default=None, description="Unless it is empty, it sets the keys of `ctx.state` that the caller may write."
    )
    resume: list[AgUiResume] | None = None

    def turn(self) -> Turn:
        spoken = [message for message in self.messages if message.role not in ("system", "developer", "activity")]
        decisions = [
            tool_result(m.tool_call_id, m.text, m.error) for m in spoken if m.role == "tool" and m.tool_call_id
        ]
        decisions += [decision for entry in self.resume or () if (decision := entry.plain_decision())]
        context = [{"description": entry.description, "value": entry.value} for entry in self.context or ()]
        questions = [message.question() for message in spoken if message.role == "user"]
        return Turn(
            thread_id=self.thread_id,
            questions=questions,
            is_answered=bool(self.resume or (spoken and spoken[-1].role != "user")),
            is_whole=not self.unread or len(questions) == READ_QUESTIONS,  # a huge answer may hide a shared one
            has_unread=bool(self.unread),
            ignored=self.ignored(),
            attempt=self.run_id,
            decisions={decision.tool_call_id: decision for decision in decisions},
            tools=[
                ClientTool(name=tool.name, description=tool.description, parameters=tool.parameters or {})
                for tool in self.tools or ()
            ],
            metadata=as_object(self.forwarded_props),
            context=to_json_text(context) if context else None,
            replies={
                entry.interrupt_id: entry.decision_on for entry in self.resume or () if not entry.plain_decision()
            },
        )
