"""AG-UI's objects, for streams and stored histories alike."""

from functools import cache

from ....core.encoding import to_json_text
from ....core.messages import Message, ToolCall
from ....core.records import JsonObject
from ....core.runs import PendingCall, Run
from ...deps import Caller
from ..addresses import url_of
from ..pauses import prompt_for
from .input import AgUiApproval

REASONING_SUFFIX = "-reasoning"
MEDIA = ("image", "audio", "video")


def content(me: Caller, message: Message) -> str | list[JsonObject]:
    if not message.attachments:
        return message.content
    return [{"type": "text", "text": message.content}] + [
        {
            "type": kind if (kind := file.mime_type.partition("/")[0]) in MEDIA else "document",
            "source": {"type": "url", "value": url_of(me, file), "mimeType": file.mime_type},
            "metadata": {"filename": file.filename},
        }
        for file in message.attachments
    ]


def error_mark(result: Message) -> JsonObject:
    return {"metadata": {"isError": True}} if result.is_error else {}


def tool_call(call: ToolCall) -> JsonObject:
    arguments = call.arguments if isinstance(call.arguments, str) else to_json_text(call.arguments)
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}


def task_activity(task: JsonObject) -> JsonObject:
    return {"id": task["taskId"], "role": "activity", "activityType": "task", "content": task}


def sources_activity(message: Message) -> JsonObject:
    cited = {"messageId": message.id, "sources": message.sources}
    return {"id": f"{message.id}-sources", "role": "activity", "activityType": "sources", "content": cited}


def interrupts(run: Run, pause: str) -> list[JsonObject]:
    """What a paused run asks of a person. `pause` is an id for the pause."""
    if run.pause and not run.pause.pending:
        return [{"id": pause, "reason": "confirmation", "message": run.pause.reason}]
    return [_interrupt(call) for call in run.pause.pending if call.kind != "client_tool"] if run.pause else []


def _interrupt(call: PendingCall) -> JsonObject:
    which = {"id": call.tool_call_id, **({"expiresAt": call.expires_at} if call.expires_at else {})}
    if call.kind == "question":
        return which | {"reason": "input_required", "message": prompt_for(call), "responseSchema": call.parameters}
    asked = {"reason": "tool_call", "message": f"Allow {call.tool_name}?", "responseSchema": _approval_schema()}
    return which | asked | {"toolCallId": call.tool_call_id}


@cache
def _approval_schema() -> JsonObject:
    return AgUiApproval.model_json_schema()
