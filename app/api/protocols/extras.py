"""What protocols have no form of their own for, said alike in all of them."""

from contextlib import suppress
from urllib.parse import urljoin

from ...core.encoding import from_json, to_json_text
from ...core.files import Attachment
from ...core.messages import Message
from ...core.records import JsonObject
from ...core.runs import PendingCall
from ..deps import Caller


def url_of(me: Caller, file: Attachment) -> str:
    """Absolute, since these clients are served from another origin."""
    return urljoin(str(me.runtime.settings.public_url or me.request.base_url), me.links.attachment(file).url)


def prompt_for(call: PendingCall) -> str:
    """What a person is asked."""
    if call.kind != "question":
        return f"Allow {call.tool_name} with {to_json_text(call.arguments)}?"
    question = call.arguments["question"]
    return question if isinstance(question, str) else to_json_text(question)


def started_task(result: Message) -> JsonObject | None:
    """The background task that a tool's result announces."""
    if result.role == "tool" and result.content.startswith('{"task_id":"run_'):
        with suppress(ValueError):
            if (told := from_json(result.content)).get("status") == "started":
                return _task(told["task_id"], result, "started")
    return None


def ended_task(message: Message) -> JsonObject:
    """The task whose result a message of the role `task` brings."""
    assert message.author and message.author.id
    status = message.outcome or ("failed" if message.is_error else "succeeded")
    return _task(message.author.id, message, status) | {"result": message.content}


def _task(task_id: str, message: Message, status: str) -> JsonObject:
    return {"taskId": task_id, "toolName": message.name, "toolCallId": message.tool_call_id, "status": status}
