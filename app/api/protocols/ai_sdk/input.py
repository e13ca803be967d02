"""What the AI SDK's `DefaultChatTransport` sends, as far as it is read."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import ConfigDict, Field, StrictBool, model_validator

from ....core.errors import Conflict
from ....core.messages import Message
from ....core.records import JsonObject, new_id
from ....core.runs import ClientTool, Decision
from ...bodies import ObjectId, ThreadId
from ..frontend.body import MAX_PARTS, HistoryBody
from ..frontend.turn import LenientModel, Question, Turn, tool_result
from ..sent import SentFile, as_object

ANSWER_PREFIX = "answer-"  # an answer's id is this and its question's
# As the SDK's guide to transports spells them.
_TRIGGERS = {"submit-user-message": "submit-message", "regenerate-assistant-message": "regenerate-message"}


class AiSdkApproval(LenientModel):
    approved: StrictBool | None = None
    reason: str | None = None


class AiSdkPart(LenientModel):
    type: str
    text: str | None = None
    url: str | None = None
    filename: str | None = None
    media_type: str | None = None
    tool_call_id: str | None = None
    state: str | None = None
    output: Any = None
    error_text: str | None = None
    approval: AiSdkApproval | None = None

    def decision(self) -> Decision | None:
        if not (call_id := self.tool_call_id):
            return None
        if self.approval and self.approval.approved is not None:
            action: Literal["approve", "deny"] = "approve" if self.approval.approved else "deny"
            return Decision(tool_call_id=call_id, action=action, reason=self.approval.reason)
        if self.state in ("output-available", "output-error"):
            return tool_result(call_id, self.output, self.error_text)
        return None


class AiSdkMessage(LenientModel):
    id: ObjectId
    role: Literal["system", "user", "assistant"]
    parts: list[AiSdkPart] = Field(max_length=MAX_PARTS, fail_fast=True)
    metadata: Any = None

    @classmethod
    def of(cls, stored: Message) -> Self:
        """A user's message, as a client would send it again."""
        files = [{"type": "file", "url": file.id} for file in stored.attachments]
        parts = [{"type": "text", "text": stored.content}, *files]
        return cls.model_validate({"id": stored.id, "role": "user", "parts": parts, "metadata": stored.metadata})

    def question(self) -> Question:
        text = "\n\n".join(part.text for part in self.parts if part.type == "text" and part.text)
        files = [SentFile(part.url or "", part.filename, part.media_type) for part in self.parts if part.type == "file"]
        return Question(self.id, text, files, self.metadata)


class AiSdkTool(LenientModel):
    description: str = ""
    parameters: JsonObject = Field(default_factory=dict)


class AiSdkInput(HistoryBody):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {"id": "demo", "messages": [{"id": "m1", "role": "user", "parts": [{"type": "text", "text": "Hello"}]}]}
            ]
        }
    )

    harmless: ClassVar[set[str]] = {"chatId", "message"}

    id: ThreadId = Field(description="The chat's id, which is the thread's.")
    messages: list[AiSdkMessage] = Field(
        fail_fast=True, description="Or send only the last, as `message`. A request to regenerate needs neither."
    )
    message_id: str | None = Field(default=None, description="What to regenerate, if no message is sent.")
    trigger: Literal["submit-message", "regenerate-message"] = "submit-message"
    tools: dict[Annotated[str, Field(pattern=r"^[a-zA-Z0-9_.-]{1,64}$")], AiSdkTool] = Field(
        default_factory=dict, max_length=128, description="Tools that the client runs, by name."
    )
    metadata: Any = Field(default=None, description="An object becomes the run's metadata.")

    @model_validator(mode="before")
    @classmethod
    def _take_the_guides_forms(cls, body: Any) -> Any:
        """`prepareSendMessagesRequest` lets an application shape the body, and the SDK's guides show these shapes."""
        if not isinstance(body, dict):
            return body
        body = dict(body)
        if "chatId" in body:
            body.setdefault("id", body["chatId"])
        if isinstance(trigger := body.get("trigger"), str):
            body["trigger"] = _TRIGGERS.get(trigger, trigger)
        if body.get("messages") in (None, []):
            if body.get("message") is not None:
                body["messages"] = [body["message"]]
            elif body.get("trigger") == "regenerate-message":
                body["messages"] = []
        return body

    @property
    def continued(self) -> AiSdkMessage | None:
        """The assistant's message that the client will add this stream to."""
        is_open = self.trigger == "submit-message" and self.messages and self.messages[-1].role == "assistant"
        return self.messages[-1] if is_open else None

    def turn(self) -> Turn:
        parts = [part for message in self.messages if message.role == "assistant" for part in message.parts]
        decisions = [decision for part in parts if (decision := part.decision())]
        if self.continued:
            ours = as_object(as_object(self.continued.metadata).get("treadle"))
            if ours.get("status", "paused") != "paused":
                detail = "The last answer waits for nothing. Send a message, or call resumeStream() or regenerate()."
                raise Conflict(detail, code="run_not_paused")
            if isinstance(pause := ours.get("pauseId"), str):
                decisions.append(Decision(tool_call_id=pause, action="approve"))
        return Turn(
            thread_id=self.id,
            questions=[message.question() for message in self.messages if message.role == "user"],
            is_answered=self.continued is not None,
            is_whole=False,  # an edit keeps its message's id, and many apps send only the last message
            has_unread=bool(self.unread),
            ignored=self.ignored(),
            attempt=new_id("attempt") if self.trigger == "regenerate-message" else "",
            decisions={decision.tool_call_id: decision for decision in decisions},
            tools=[
                ClientTool(name=n, description=t.description, parameters=t.parameters) for n, t in self.tools.items()
            ],
            metadata=as_object(self.metadata),
        )
