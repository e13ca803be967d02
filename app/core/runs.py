"""A run: what clients see of it, and what is kept so that any process can carry it on."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from pydantic import Field
from typing_extensions import TypedDict

from .messages import Message, ToolVisibility, Usage
from .records import JsonObject, Record, new_id, now

RunStatus = Literal["queued", "running", "paused", "completed", "failed", "cancelled"]
StopReason = Literal[
    "end_turn", "iteration_limit", "tool_call_limit", "token_limit", "time_limit", "length", "refusal", "terminated"
]
OnConflict = Literal["reject", "enqueue", "interrupt", "steer"]

ACTIVE = ("queued", "running")
FINISHED = ("completed", "failed", "cancelled")


class PendingCall(Record):
    """A call that waits for a decision."""

    tool_call_id: str
    tool_name: str
    arguments: JsonObject
    kind: Literal["approval", "client_tool"]
    run_id: str = Field(description="The run that made the call: a member's, if a member did.")
    parameters: JsonObject = Field(description="The JSON Schema that edited arguments must match.")


class Pause(Record):
    reason: str
    pending: list[PendingCall] = Field(default_factory=list)


class RunError(Record):
    code: str
    message: str
    retryable: bool = False


class Run(Record):
    id: str = Field(default_factory=lambda: new_id("run"))
    thread_id: str
    agent: str
    user_id: str | None = None
    parent_run_id: str | None = None
    parent_tool_call_id: str | None = None
    input: Any = Field(default=None, description="The message's text, or the structured input.")
    metadata: JsonObject = Field(default_factory=dict)
    status: RunStatus = "queued"
    stop_reason: StopReason | None = None
    termination_reason: str | None = None
    pause: Pause | None = None
    error: RunError | None = None
    usage: Usage = Field(default_factory=Usage, description="Members' usage is included.")
    total_tool_calls: int = Field(default=0, description="Calls that count towards `tool_call_limit`, members' too.")
    events_url: str | None = None
    created_at: datetime = Field(default_factory=now)
    started_at: datetime | None = None
    finished_at: datetime | None = None


class ClientTool(Record):
    """A tool that the client runs. A call pauses the run until `continue` brings its result."""

    name: str = Field(pattern=r"^[a-zA-Z0-9_.-]{1,64}$")
    description: str = ""
    parameters: JsonObject = Field(default_factory=dict)


class Decision(Record):
    tool_call_id: str
    action: Literal["approve", "deny", "result"]
    arguments: JsonObject | None = Field(default=None, description="With `approve`: run with these instead.")
    reason: str | None = Field(default=None, description="With `deny`: what the model is told.")
    output: Any = Field(default=None, description="With `result`: what the client's tool returned.")


Mail = Message | Decision
"""What other requests hand to a run."""


class RunOptions(Record):
    """How one run departs from its agent."""

    output_schema: JsonObject | None = Field(default=None, description="JSON Schema. A `$ref` never leaves it.")
    tools: list[str] | None = Field(default=None, description="Offer only these of the agent's tools.")
    client_tools: list[ClientTool] = Field(default_factory=list, max_length=128)
    model: str | None = Field(default=None, description="One of the agent's `allowed_models`.")
    max_iterations: int | None = Field(default=None, ge=1, description="May only lower the agent's.")
    tool_call_limit: int | None = Field(default=None, ge=0, description="May only lower the agent's.")
    max_total_tokens: int | None = Field(default=None, ge=1, description="May only lower the agent's.")


class Terms(RunOptions):
    """All that is fixed when a run is accepted."""

    instructions: str | None = None  # the system messages of a thread that was built in Python
    tool_visibility: ToolVisibility = "all"
    hidden: bool = False  # a member's run, under an agent that hides what its tools return


class Retry(TypedDict):
    """An answer that did not match the output schema."""

    attempt: int
    error_type: Literal["invalid_json", "validation_error"]
    errors: list[JsonObject]
    response_preview: str


class Progress(Record):
    """Where the loop stands, beyond what the transcript shows."""

    first_sequence: int = 1
    last_sequence: int = 0
    iterations: int = 0
    elapsed_ms: float = 0  # time spent running, so not queued or paused
    mail_read: int = 0
    is_counted: bool = False  # in its owner's daily usage
    started_calls: list[str] = Field(default_factory=list)  # open calls that are not safe to repeat
    pause_reason: str | None = None
    closing: Literal["iteration_limit", "tool_call_limit"] | None = None  # the next model call is the last
    parting_words: str | None = None  # an answer given through a tool, to be said once its siblings are settled
    history_floor: int = 0  # raised, and then `excerpt_divisor` too, while the model's context overflows
    excerpt_divisor: int = 1
    content: str | None = None
    structured_data: Any = None
    retry_history: list[Retry] = Field(default_factory=list)
    rejected_answer: str | None = None


@dataclass
class RunState:
    run: Run
    terms: Terms = field(default_factory=Terms)
    progress: Progress = field(default_factory=Progress)
