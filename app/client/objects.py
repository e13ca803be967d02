"""What the clients take and give, beyond the objects that they share with the server."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from typing_extensions import TypedDict

from ..core.events import MessageCreated
from ..core.files import Attachment, File
from ..core.messages import Thread
from ..core.records import JsonObject, Record
from ..core.runs import ClientTool, OnConflict

Files = Sequence[Path | File | Attachment]
"""Those that are not attachments yet are uploaded first."""


class RunFields(TypedDict, total=False):
    """The fields of `POST /threads/{id}/runs`."""

    thread_id: str  # made if it is new; by default the run gets a thread of its own
    agent: str
    files: Files
    input: Any
    metadata: JsonObject
    on_conflict: OnConflict
    replace_from: str
    output_schema: JsonObject
    tools: list[str]
    client_tools: Sequence[ClientTool | JsonObject]
    model: str
    max_iterations: int
    tool_call_limit: int
    max_total_tokens: int
    max_cost_usd: float
    idempotency_key: str  # for a repeat by another call or process; each call's own retries have one anyway


class AgentInfo(Record):
    name: str
    kind: Literal["agent", "workflow"]
    description: str | None
    input_schema: JsonObject | None
    output_schema: JsonObject | None


class ApprovalRequest(Record):
    """A call that waits for an approver."""

    tool_call_id: str
    tool_name: str
    arguments: JsonObject
    kind: Literal["approval", "question"]
    parameters: JsonObject
    role: str
    agent: str
    user_id: str | None
    status: str
    expires_at: datetime | None


class _OutsideRun(Record):
    run_id: None
    timestamp: datetime


class ThreadMessageEvent(_OutsideRun):
    type: Literal["message_created"]
    data: MessageCreated


class ThreadChange(Record):
    thread: Thread | None = None


class ThreadChangeEvent(_OutsideRun):
    type: Literal["thread_opened", "thread_reset", "thread_deleted"]
    data: ThreadChange


ThreadEvent = ThreadMessageEvent | ThreadChangeEvent
"""What happens on a thread outside any run."""
