"""What a run came to."""

from collections.abc import Sequence
from typing import Any

from pydantic import Field

from .events import ExecutionEvent
from .messages import Message, Thread, ToolCall
from .records import JsonObject, Record
from .runs import Retry, Run


class ToolCallSummary(Record):
    tool_name: str
    tool_call_id: str
    arguments: JsonObject | str
    result: Any = None
    error: str | None = None
    duration_ms: float = 0
    success: bool = False


class ExecutionDetails(Record):
    duration_ms: float = 0
    total_tokens: int = 0
    tool_calls: list[ToolCallSummary] = Field(default_factory=list, description="Refused and open calls included.")
    events: list[ExecutionEvent] = Field(default_factory=list, description="Without the chunks.")
    more_events_after: str | None = Field(default=None, description="If they did not all fit: the last one's id.")


class AgentResult(Record):
    run: Run
    thread: Thread
    content: str | None
    new_messages: list[Message]
    next_cursor: str | None = Field(default=None, description="If they did not all fit: for `/runs/{id}/messages`.")
    structured_data: Any
    validation_retries: int
    retry_history: list[Retry] | None
    success: bool = Field(description="False if the run failed; `run.error` says why.")
    execution: ExecutionDetails


def summarize_calls(messages: Sequence[Message]) -> list[ToolCallSummary]:
    results = {message.tool_call_id: message for message in messages if message.role == "tool"}
    return [_summarize(call, results.get(call.id)) for message in messages for call in message.tool_calls]


def _summarize(call: ToolCall, answer: Message | None) -> ToolCallSummary:
    summary = ToolCallSummary(tool_name=call.name, tool_call_id=call.id, arguments=call.arguments)
    if answer:
        summary.success = not answer.is_error
        summary.result, summary.error = (None, answer.content) if answer.is_error else (answer.result, None)
        summary.duration_ms = answer.metrics.latency_ms if answer.metrics else 0
        if answer.backstage and answer.backstage.edited_arguments is not None:
            summary.arguments = answer.backstage.edited_arguments
    return summary
