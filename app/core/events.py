"""What a run tells its readers."""

from datetime import datetime
from typing import Annotated, Any, Literal, get_args

from pydantic import Field, field_validator

from .messages import Message, Usage
from .models import Finish
from .records import JsonObject, Record
from .runs import Run


class ExecutionStart(Record):
    run: Run


class IterationStart(Record):
    iteration_number: int
    max_iterations: int


class LLMRequest(Record):
    model: str
    message_count: int


class LLMRetry(Record):
    """The model is called again after this wait."""

    attempt: int = Field(description="The attempt that comes next, counted from 1.")
    reason: str = Field(description="The code of the error, such as `provider_rate_limited`.")
    wait_seconds: float


class MediaOmitted(Record):
    """The model does not take this many pictures or sounds, so it was only told of these files."""

    attachment_ids: list[str]


class HistorySummarized(Record):
    """From now on the model is sent this summary in place of the thread's first messages."""

    through_sequence: int = Field(description="The last message that it stands for.")
    text: str | None = Field(description="Null if it draws on tool activity that is hidden.")


class HistoryTrimmed(Record):
    """These messages are in no summary, and the model is not sent them."""

    first_sequence: int
    last_sequence: int


class LLMStreamChunk(Record):
    message_id: str
    content_chunk: str


class LLMThinkingChunk(Record):
    message_id: str
    thinking_chunk: str


class LLMResponse(Record):
    message_id: str
    usage: Usage
    latency_ms: float
    finish_reason: Finish


class MessageCreated(Record):
    """The message, whole: a client that ignores chunks still ends right."""

    message: Message

    @field_validator("message")
    @classmethod
    def _with_author(cls, message: Message) -> Message:
        """Events that release 0.1.0 stored name none."""
        return message if message.author else message.model_copy(update={"author": message.presumed_author()})


class MessageDiscarded(Record):
    """Drop this message's chunks."""

    message_id: str


class ToolActivity(Record):
    tool_name: str
    tool_call_id: str


class ToolSelected(ToolActivity):
    arguments: JsonObject | str


class ToolExecuting(ToolActivity):
    pass


class ToolProgress(ToolActivity):
    progress: float
    total: float | None
    message: str | None


class ToolResult(ToolActivity):
    result: Any
    duration_ms: float


class ToolFailure(ToolActivity):
    error: str
    duration_ms: float


class IterationLimit(Record):
    iterations_used: int


class Custom(Record):
    """What users' code sent with `ctx.emit`."""

    name: str
    data: Any


class StateUpdated(Record):
    state: JsonObject


class StepStarted(Record):
    name: str
    kind: Literal["step", "sleep", "signal", "run", "ask"]


class StepCompleted(StepStarted):
    error: str | None = Field(description="The class of its exception, if it failed.")


class ExecutionPaused(Record):
    run: Run


class ExecutionWaiting(Record):
    """The stream stays open."""

    run: Run


class ExecutionResumed(Record):
    """Drop the chunks of every unfinished message."""

    reason: Literal["continued", "recovered", "woken"]


class ExecutionError(Record):
    error_type: str
    message: str


class ExecutionComplete(Record):
    """Once, last, however the run ended."""

    run: Run
    content: str | None
    structured_data: Any
    duration_ms: float
    total_tokens: int


class _Event(Record):
    type: str
    run_id: str = Field(description="A member's events carry the member's own run id.")
    timestamp: datetime


class ExecutionStartEvent(_Event):
    type: Literal["execution_start"]
    data: ExecutionStart


class IterationStartEvent(_Event):
    type: Literal["iteration_start"]
    data: IterationStart


class LLMRequestEvent(_Event):
    type: Literal["llm_request"]
    data: LLMRequest


class LLMStreamChunkEvent(_Event):
    type: Literal["llm_stream_chunk"]
    data: LLMStreamChunk


class LLMThinkingChunkEvent(_Event):
    type: Literal["llm_thinking_chunk"]
    data: LLMThinkingChunk


class LLMResponseEvent(_Event):
    type: Literal["llm_response"]
    data: LLMResponse


class MessageCreatedEvent(_Event):
    type: Literal["message_created"]
    data: MessageCreated


class MessageDiscardedEvent(_Event):
    type: Literal["message_discarded"]
    data: MessageDiscarded


class ToolSelectedEvent(_Event):
    type: Literal["tool_selected"]
    data: ToolSelected


class ToolExecutingEvent(_Event):
    type: Literal["tool_executing"]
    data: ToolExecuting


class ToolProgressEvent(_Event):
    type: Literal["tool_progress"]
    data: ToolProgress


class ToolResultEvent(_Event):
    type: Literal["tool_result"]
    data: ToolResult


class ToolErrorEvent(_Event):
    type: Literal["tool_error"]
    data: ToolFailure


class IterationLimitEvent(_Event):
    type: Literal["iteration_limit"]
    data: IterationLimit


class LLMRetryEvent(_Event):
    type: Literal["llm_retry"]
    data: LLMRetry


class MediaOmittedEvent(_Event):
    type: Literal["media_omitted"]
    data: MediaOmitted


class HistorySummarizedEvent(_Event):
    type: Literal["history_summarized"]
    data: HistorySummarized


class HistoryTrimmedEvent(_Event):
    type: Literal["history_trimmed"]
    data: HistoryTrimmed


class CustomEvent(_Event):
    type: Literal["custom"]
    data: Custom


class StateUpdatedEvent(_Event):
    type: Literal["state_updated"]
    data: StateUpdated


class StepStartedEvent(_Event):
    type: Literal["step_started"]
    data: StepStarted


class StepCompletedEvent(_Event):
    type: Literal["step_completed"]
    data: StepCompleted


class ExecutionWaitingEvent(_Event):
    type: Literal["execution_waiting"]
    data: ExecutionWaiting


class ExecutionPausedEvent(_Event):
    type: Literal["execution_paused"]
    data: ExecutionPaused


class ExecutionResumedEvent(_Event):
    type: Literal["execution_resumed"]
    data: ExecutionResumed


class ExecutionErrorEvent(_Event):
    type: Literal["execution_error"]
    data: ExecutionError


class ExecutionCompleteEvent(_Event):
    type: Literal["execution_complete"]
    data: ExecutionComplete


_AnyEvent = (
    ExecutionStartEvent
    | IterationStartEvent
    | LLMRequestEvent
    | LLMStreamChunkEvent
    | LLMThinkingChunkEvent
    | LLMResponseEvent
    | MessageCreatedEvent
    | MessageDiscardedEvent
    | ToolSelectedEvent
    | ToolExecutingEvent
    | ToolProgressEvent
    | ToolResultEvent
    | ToolErrorEvent
    | IterationLimitEvent
    | LLMRetryEvent
    | MediaOmittedEvent
    | HistorySummarizedEvent
    | HistoryTrimmedEvent
    | CustomEvent
    | StateUpdatedEvent
    | StepStartedEvent
    | StepCompletedEvent
    | ExecutionWaitingEvent
    | ExecutionPausedEvent
    | ExecutionResumedEvent
    | ExecutionErrorEvent
    | ExecutionCompleteEvent
)
ExecutionEvent = Annotated[_AnyEvent, Field(discriminator="type")]

EVENT_TYPES: dict[type[Record], str] = {
    event.model_fields["data"].annotation: get_args(event.model_fields["type"].annotation)[0]
    for event in get_args(_AnyEvent)
}
"""The name of the event that carries each kind of data."""
