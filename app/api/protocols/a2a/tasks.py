"""A run as a task."""

from typing import Any

from a2a import types
from google.protobuf.json_format import ParseDict
from google.protobuf.struct_pb2 import Struct, Value

from ....core.encoding import from_json, to_json
from ....core.files import Attachment
from ....core.messages import Message
from ....core.runs import Run, RunStatus
from ....store.runs import StoredRun
from ....store.sql import moment
from ...deps import Caller
from ..addresses import url_of
from ..calling import Outcome, waiting_for
from ..pauses import prompt_for
from .messages import MESSAGE_ID

ANSWER = "answer"
"""The id of the artifact that holds the agent's answer."""

STATES: dict[RunStatus, types.TaskState] = {
    "queued": types.TaskState.TASK_STATE_SUBMITTED,
    "running": types.TaskState.TASK_STATE_WORKING,
    "waiting": types.TaskState.TASK_STATE_WORKING,
    "paused": types.TaskState.TASK_STATE_INPUT_REQUIRED,
    "completed": types.TaskState.TASK_STATE_COMPLETED,
    "failed": types.TaskState.TASK_STATE_FAILED,
    "cancelled": types.TaskState.TASK_STATE_CANCELED,
}


async def task_of(me: Caller, stored: StoredRun, history_length: int | None, *, artifacts: bool = True) -> types.Task:
    run = stored.run
    ours: dict[str, Any] = {"stopReason": run.stop_reason, "usage": run.usage, "error": run.error}
    task = types.Task(id=run.id, context_id=run.thread_id, status=_status(stored))
    if history_length != 0 or artifacts:
        outcome = await Outcome.of(me, stored)
        ours["tasks"] = outcome.tasks
        said = [m for m in outcome.messages if m.role in ("user", "assistant") and (m.content or m.attachments)]
        if history_length != 0:
            task.history.extend(_message(me, run, each) for each in said[-(history_length or 0) :])
        if artifacts:
            task.artifacts.extend(_artifacts(me, outcome))
    task.metadata.CopyFrom(ParseDict(_plain({"treadle": ours}), Struct()))
    return task


def opening_task(run: Run) -> types.Task:
    """With which a stream begins. The run may have ended already, which the updates are yet to tell."""
    status = types.TaskStatus(state=STATES["queued" if run.status == "queued" else "running"])
    status.timestamp.GetCurrentTime()
    return types.Task(id=run.id, context_id=run.thread_id, status=status)


def _plain(value: Any) -> Any:
    return from_json(to_json(value))


def data_part(value: Any) -> types.Part:
    return types.Part(data=ParseDict(_plain(value), Value()), media_type="application/json")


def _file_part(me: Caller, file: Attachment) -> types.Part:
    return types.Part(url=url_of(me, file), filename=file.filename, media_type=file.mime_type)


def from_agent(run: Run, message_id: str, *parts: types.Part) -> types.Message:
    role = types.Role.ROLE_AGENT
    return types.Message(message_id=message_id, task_id=run.id, context_id=run.thread_id, role=role, parts=parts)


def _message(me: Caller, run: Run, message: Message) -> types.Message:
    parts = [types.Part(text=message.content)] * bool(message.content)
    shown = from_agent(run, message.id, *parts, *(_file_part(me, file) for file in message.attachments))
    if message.role == "user":
        shown.role, shown.message_id = types.Role.ROLE_USER, str(message.metadata.get(MESSAGE_ID, message.id))
    return shown


def _status(stored: StoredRun) -> types.TaskStatus:
    run, parts = stored.run, []
    if run.pause:
        pending = [call for call in stored.undecided if not call.by]
        how = ['Answer "approve" or "deny".'] * any(call.kind == "approval" for call in pending)
        text = "\n".join([*map(prompt_for, pending), *how]) or run.pause.reason
        parts = [types.Part(text=text), data_part({"pending": pending})]
    elif run.error or run.wait:
        parts = [types.Part(text=run.error.message if run.error else waiting_for(run))]
    message = from_agent(run, f"{run.id}-{stored.updated_at}", *parts) if parts else None
    status = types.TaskStatus(state=STATES[run.status], message=message)
    status.timestamp.FromDatetime(moment(stored.updated_at))
    return status


def _artifacts(me: Caller, outcome: Outcome) -> list[types.Artifact]:
    parts: dict[str, types.Part] = {}
    if outcome.run.status == "completed":
        parts[ANSWER] = types.Part(text=outcome.text) if outcome.data is None else data_part(outcome.data)
        if outcome.sources:
            parts["sources"] = data_part({"sources": outcome.sources})
    parts |= {file.id: _file_part(me, file) for file in outcome.files}
    return [types.Artifact(artifact_id=key, name=part.filename or key, parts=[part]) for key, part in parts.items()]
