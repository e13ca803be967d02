"""The AI SDK's parts, for streams and stored histories alike."""

from ....core.files import Attachment
from ....core.messages import Message, ToolCall
from ....core.records import JsonObject
from ....core.runs import Pause, PendingCall


def file(url: str, attachment: Attachment) -> JsonObject:
    return {"type": "file", "url": url, "mediaType": attachment.mime_type}


def task(about: JsonObject) -> JsonObject:
    return {"type": "data-task", "id": about["taskId"], "data": about}


def sources(message: Message) -> list[JsonObject]:
    parts = []
    for index, source in enumerate(message.sources):
        part: JsonObject = {"sourceId": f"{message.id}-{index}", "title": source.title or source.url or ""}
        part["providerMetadata"] = {"treadle": source.model_dump(exclude_none=True)}
        where = {"type": "source-url", "url": source.url} if source.url else None
        parts.append(part | (where or {"type": "source-document", "mediaType": "text/plain"}))
    return parts


def call_for(pending: PendingCall) -> ToolCall:
    """A workflow's question is a call that the page answers, and so it brings the schema of that answer."""
    schema = {"schema": pending.parameters} if pending.kind == "question" else {}
    return ToolCall(id=pending.tool_call_id, name=pending.tool_name, arguments=pending.arguments | schema)


def waiting_parts(pause: Pause) -> list[JsonObject]:
    parts = []
    for pending in pause.pending:
        call = call_for(pending)
        part = {"type": f"tool-{call.name}", "toolCallId": call.id, "input": call.arguments, "state": "input-available"}
        asks = {"state": "approval-requested", "approval": {"id": call.id}}
        parts.append(part | asks if pending.kind == "approval" else part)
    return parts
