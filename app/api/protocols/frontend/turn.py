"""What a request asks for, in terms that both protocols share."""

from collections.abc import Callable
from dataclasses import dataclass, field

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from ....core.messages import Message
from ....core.records import JsonObject
from ....core.runs import ClientTool, Decision, PendingCall, StateChange
from ...bodies import UserMessage
from ...deps import Caller
from ..sent import SentFile, as_object, digest

DIGEST = "request_digest"
"""The metadata key that marks a message as sent through a protocol, and tells a retry from a new request."""


class LenientModel(BaseModel):
    """JSON of another project's design, which may hold fields that we do not know."""

    model_config = ConfigDict(extra="ignore", alias_generator=to_camel)


@dataclass
class Question:
    """A user's message as the client has it. It is held against the limits only if it is to be stored."""

    id: str
    text: str
    files: list[SentFile]
    metadata: object

    def digest(self, attempt: str) -> str:
        return digest(attempt, self.text, self.files)

    async def build(self, me: Caller, attempt: str) -> Message:
        files = [file.attachment() for file in self.files]
        message = await UserMessage(content=self.text, attachments=files, metadata=as_object(self.metadata)).build(me)
        message.id, message.metadata[DIGEST] = self.id, self.digest(attempt)
        return message


@dataclass
class Turn:
    """All that is taken from a client's history: what its user said, and what its user or its tools decided."""

    thread_id: str
    questions: list[Question]
    is_answered: bool  # the client has some of an answer to its last question
    is_whole: bool  # a history that shares no question with the thread replaces it
    has_unread: bool  # there were messages before those that were read
    ignored: dict[str, str]  # what was sent and is not taken, each with the reason
    attempt: str  # a question that comes again with another attempt is answered afresh
    decisions: dict[str, Decision]  # by the id of a call or of a pause; those that nothing waits for are ignored
    tools: list[ClientTool]
    metadata: JsonObject
    context: str | None = None
    state: StateChange | None = None
    replies: dict[str, Callable[[PendingCall], Decision]] = field(default_factory=dict)  # read by what was asked

    def decision_on(self, call: PendingCall) -> Decision | None:
        reply = self.replies.get(call.tool_call_id)
        decision = reply(call) if reply else self.decisions.get(call.tool_call_id)
        if decision and call.kind == "question" and decision.reason is not None:  # an error is no answer
            decision = Decision(tool_call_id=call.tool_call_id, action="deny", reason=decision.reason)
        return decision if decision and not call.by and decision.action in call.actions else None


def tool_result(call_id: str, output: object, error: str | None) -> Decision:
    return Decision(
        tool_call_id=call_id, action="result", output=output if error is None else {"error": error}, reason=error
    )
