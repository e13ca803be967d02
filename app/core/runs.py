"""A run: what clients see of it, and what is kept so that any process can carry it on."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from pydantic import ConfigDict, Field
from typing_extensions import TypedDict

from .encoding import to_json_text
from .files import Attachment
from .identity import Principal
from .messages import Message, Rating, ToolVisibility, Usage, Verdict
from .records import JsonObject, Record, Requested, new_id, now

RunStatus = Literal["queued", "running", "paused", "waiting", "completed", "failed", "cancelled"]
RunKind = Literal["turn", "task", "system"]
"""A turn holds its thread, and a task runs beside it. A system run is Treadle's own, and no user sees it."""
StopReason = Literal[
    "end_turn",
    "iteration_limit",
    "tool_call_limit",
    "token_limit",
    "cost_limit",
    "time_limit",
    "length",
    "refusal",
    "terminated",
]
OnConflict = Literal["reject", "enqueue", "interrupt", "steer"]

ACTIVE = ("queued", "running")
SUSPENDED = ("paused", "waiting")
FINISHED = ("completed", "failed", "cancelled")
UNFINISHED = (*ACTIVE, *SUSPENDED)
FOLLOWED = (*ACTIVE, "waiting")
"""Streams and blocking callers stay with a run while it has one of these statuses."""


class PendingCall(Record):
    """A call that waits for a decision."""

    tool_call_id: str
    tool_name: str
    arguments: JsonObject
    kind: Literal["approval", "client_tool", "question"]
    run_id: str = Field(description="The run that made the call: a member's, if a member did.")
    parameters: JsonObject = Field(
        description="The JSON Schema that edited arguments, or the answer to a question, must match."
    )
    editable: bool = Field(default=False, description="Whether an end user may edit the arguments.")
    by: str | None = Field(default=None, description="The role that decides, where the run's own user may not.")
    expires_at: datetime | None = None

    @property
    def actions(self) -> tuple[str, ...]:
        """The decisions that it takes. A question of yes or no can be approved, too."""
        if self.kind == "approval":
            return "approve", "deny"
        is_yes_or_no = self.kind == "question" and self.parameters.get("type") == "boolean"
        return ("result", "approve", "deny") if is_yes_or_no else ("result", "deny")


class Pause(Record):
    reason: str
    pending: list[PendingCall] = Field(default_factory=list)


class Wait(Record):
    """What a waiting run waits for."""

    reason: Literal["sleep", "signal", "approval", "deploy"] = Field(
        description="`deploy`: no replica has its workflow."
    )
    name: str
    role: str | None = Field(default=None, description="Of an `approval`: the role that decides.")
    wake_at: datetime | None = None


class Task(Record):
    """The call that a background task makes."""

    tool_name: str
    tool_call_id: str
    run_id: str = Field(description="The turn that started it.")


class RunError(Record):
    code: str
    message: str
    retryable: bool = False


class Run(Record):
    id: str = Field(default_factory=lambda: new_id("run"))
    thread_id: str
    agent: str
    version: str | None = Field(default=None, description="The agent's `version`, or else a hash of its definition.")
    kind: RunKind = "turn"
    task: Task | None = None
    user_id: str | None = None
    tenant: str | None = None
    parent_run_id: str | None = None
    parent_tool_call_id: str | None = None
    input: Any = Field(default=None, description="The message's text, or the structured input.")
    metadata: JsonObject = Field(default_factory=dict)
    status: RunStatus = "queued"
    stop_reason: StopReason | None = None
    termination_reason: str | None = None
    pause: Pause | None = None
    wait: Wait | None = None
    error: RunError | None = None
    usage: Usage = Field(default_factory=Usage, description="Members' usage is included.")
    total_tool_calls: int = Field(default=0, description="Calls that count towards `tool_call_limit`, members' too.")
    rating: Rating | None = Field(default=None, description="The lowest that any of its messages was given.")
    events_url: str | None = None
    created_at: datetime = Field(default_factory=now)
    started_at: datetime | None = None
    finished_at: datetime | None = None


class ClientTool(Requested):
    """A tool that the client runs. A call pauses the run until `continue` brings its result."""

    name: str = Field(pattern=r"^[a-zA-Z0-9_.-]{1,64}$")
    description: str = ""
    parameters: JsonObject = Field(default_factory=dict)


class Decision(Requested):
    tool_call_id: str
    action: Literal["approve", "deny", "result"]
    arguments: JsonObject | None = Field(default=None, description="With `approve`: run with these instead.")
    reason: str | None = Field(default=None, description="With `deny`: what the model is told.")
    output: Any = Field(default=None, description="With `result`: what the client's tool returned.")


class StoredDecision(Verdict):
    """A decision as its run receives it."""

    tool_call_id: str
    output: Any = None
    is_guarded: bool = True  # its reason has passed the root run's `on_input`, which takes a process with that agent


class Signal(Record):
    """Data from outside, for the workflow that waits for it by name."""

    signal: str
    run_id: str
    data: Any = None
    key: str | None = None  # the sender's idempotency key


class StateChange(Record):
    """What a request changed in the thread's state, and the custom events that it emitted, before its run had it."""

    changed: JsonObject
    removed: list[str] = Field(default_factory=list)
    events: list[tuple[str, Any]] = Field(default_factory=list)


InboxItem = Message | StoredDecision | Signal | StateChange
"""What other requests hand to a run."""


class RunOptions(Requested):
    """How one run departs from its agent."""

    output_schema: JsonObject | None = Field(default=None, description="JSON Schema. A `$ref` never leaves it.")
    tools: list[str] | None = Field(default=None, description="Offer only these of the agent's tools.")
    client_tools: list[ClientTool] = Field(default_factory=list, max_length=128)
    model: str | None = Field(default=None, description="One of the agent's `allowed_models`.")
    max_iterations: int | None = Field(default=None, ge=1, description="May only lower the agent's.")
    tool_call_limit: int | None = Field(default=None, ge=0, description="May only lower the agent's.")
    max_total_tokens: int | None = Field(default=None, ge=1, description="May only lower the agent's.")
    max_cost_usd: float | None = Field(default=None, gt=0, description="May only lower the agent's.")


class RunConfig(RunOptions):
    """All that is fixed when a run is accepted."""

    model_config = ConfigDict(extra="allow")

    instructions: str | None = None  # the system messages of a thread that was built in Python
    max_output_tokens: int | None = None  # of each reply; see `OutputLimit`
    tool_visibility: ToolVisibility = "all"
    hidden: bool = False  # no client sees the run, as when its parent hides what its tools return
    is_workflow: bool = False  # or a task that calls one
    call_sequence: int = 0  # of a task: the thread's last message when its call was made
    member_path: list[str] = Field(default_factory=list)  # of a task: leads to the member whose call it is
    follow_up: JsonObject = Field(default_factory=dict)  # of a task: the config of the turn that answers its result
    attachments: list[Attachment] = Field(default_factory=list)  # of a task: the files that its call had
    roles: list[str] = Field(default_factory=list)  # of its principal, like `claims`
    claims: JsonObject = Field(default_factory=dict)


class Retry(TypedDict):
    """An answer that did not match the output schema."""

    attempt: int
    error_type: Literal["invalid_json", "validation_error"]
    errors: list[JsonObject]
    response_preview: str


class Window(Record):
    """How a transcript is shortened for one model. It only moves on, so that requests begin alike."""

    limit: int | None = None  # in estimated tokens, as an overflow has taught it
    start: int = 1  # the messages before this sequence are left out
    cleared: int = 0  # and so is the text of tool results before this one
    summarized: int = 0  # the last message of the summary that clients were told of


class Progress(Record):
    """Where a run stands, beyond what its transcript and steps show. An alias is the name that is stored."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    first_sequence: int = 1
    last_sequence: int = 0
    elapsed_ms: float = 0  # time spent running, so not queued, paused or waiting
    inbox_read: int = Field(default=0, alias="mail_read")
    is_counted: bool = False  # in its owner's daily usage
    trials_survived: int = 0  # see `Quarantine`
    started_calls: list[str] = Field(default_factory=list)  # open calls that are not safe to repeat
    deadlines: dict[str, datetime] = Field(default_factory=dict)  # of the decisions that its open calls wait for
    has_asked_roles: bool = False
    events_emitted: int = 0  # by a workflow's own code, which must not send them again when it is replayed
    state_stored_at: int | None = None  # how many of its steps had ended when its state was last stored between two
    call_lists: int = 0  # how many lists of pending calls it has stored; see `quote_pending`
    listed_calls: list[str] = Field(default_factory=list)  # a digest of each call in the last one
    content: str | None = None
    content_sequence: int | None = None  # the message whose text `content` is, which is then not stored again
    structured_data: Any = None

    # Only agents use these.
    iterations: int = 0
    pause_reason: str | None = None
    closing: Literal["iteration_limit", "tool_call_limit"] | None = None  # the next model call is the last
    refused_calls: dict[str, str] = Field(default_factory=dict)  # of the last reply, each with the limit that it met
    final_answer: str | None = Field(default=None, alias="parting_words")  # given through a tool, and still to be said
    retry_at: datetime | None = None  # when the provider said to come back
    windows: dict[str, Window] = Field(default_factory=dict)  # by model; a turn takes them from its thread
    history_floor: int = 0  # the run sends, and so loads, no message before this one
    questions: list[int] = Field(default_factory=list)  # but for these, which it was asked
    excerpt_divisor: int = 1  # raised while the model's context overflows
    retry_history: list[Retry] = Field(default_factory=list)
    rejected_answer: str | None = None
    first_token_ms: int | None = None  # since the run was accepted
    tool_counts: dict[str, tuple[int, int]] = Field(default_factory=dict)  # each tool's calls, and how many failed


@dataclass
class RunState:
    run: Run
    config: RunConfig = field(default_factory=RunConfig)
    progress: Progress = field(default_factory=Progress)
    input_sequence: int | None = None  # the message whose text is the run's input, which is then not stored again

    @property
    def has_structured_input(self) -> bool:
        """Its message then holds the input's JSON."""
        return not isinstance(self.run.input, str | None)

    @property
    def input_text(self) -> str | None:
        return to_json_text(self.run.input) if self.has_structured_input else self.run.input

    @property
    def principal(self) -> Principal:
        return Principal(self.run.user_id, self.run.tenant, self.config.roles, self.config.claims)

    @property
    def inbox_start(self) -> int:
        """A turn has no more use for what it has read. A workflow's signals and a task's decision are needed again."""
        return 0 if self.config.is_workflow or self.run.kind == "task" else self.progress.inbox_read

    @classmethod
    def new(cls, principal: Principal, config: RunConfig | None = None, **run: Any) -> "RunState":
        """A run of that principal's, with these fields."""
        config = config or RunConfig()
        config.roles, config.claims = list(principal.roles), dict(principal.claims)
        at = now()
        run = {"id": new_id("run", at), "created_at": at} | run  # runs are found by time through their ids
        return cls(Run(user_id=principal.id, tenant=principal.tenant, **run), config)
