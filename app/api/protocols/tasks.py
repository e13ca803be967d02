"""Background tasks. No protocol has a form of its own for these, so all show them alike."""

import re

from ...core.messages import Message
from ...core.records import JsonObject

_STARTS_TASK = re.compile(r'\{"task_id":"(run_\w+)","status":"started"')  # as `agent/tasks.py` writes it


def started_task(result: Message) -> JsonObject | None:
    """The background task that a tool's result announces."""
    started = _STARTS_TASK.match(result.content) if result.role == "tool" else None
    return _task(started[1], result, "started") if started else None


def ended_task(message: Message) -> JsonObject:
    """The task whose result a message of the role `task` brings."""
    assert message.author and message.author.id
    status = message.outcome or ("failed" if message.is_error else "succeeded")
    return _task(message.author.id, message, status) | {"result": message.content}


def _task(task_id: str, message: Message, status: str) -> JsonObject:
    return {"taskId": task_id, "toolName": message.name, "toolCallId": message.tool_call_id, "status": status}
