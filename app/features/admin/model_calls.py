"""A run's model calls, as `recorder` noted them."""

from datetime import datetime

from pydantic import Field

from ...core.encoding import from_json
from ...core.errors import NotFound
from ...core.messages import ToolCall, Usage
from ...core.models import ToolSpec
from ...core.records import JsonObject, Record
from ...store import messages, steps
from ...store.database import Session
from ...store.runs import StoredRun
from ...store.sql import moment
from . import texts
from .recorder import SENT_FIELDS, STEP_PREFIX


class ModelCall(Record):
    """One attempt. It is listed once it has ended."""

    number: int = Field(description="Its place among the run's calls, from 1.")
    model: str
    started_at: datetime
    latency_ms: float
    usage: Usage | None
    error_code: str | None = Field(description="Why it failed, or `cancelled`.")


class SentFile(Record):
    filename: str
    mime_type: str


class SentMessage(Record):
    sequence: int | None = Field(default=None, description="Null unless it was sent just as it is stored.")
    role: str
    content: str = ""
    tool_calls: list[ToolCall] = Field(default_factory=list)
    tool_call_id: str | None = None
    name: str | None = None
    is_error: bool = False
    media: list[SentFile] = Field(default_factory=list, description="Files that were sent as pictures, PDFs or sound.")


class WholeModelCall(ModelCall):
    """With what the model was sent, after trimming, summaries, files and middleware."""

    system: str
    messages: list[SentMessage]
    tools: list[ToolSpec]
    allow_tool_calls: bool
    output_schema: JsonObject | None


async def _noted(db: Session, stored: StoredRun) -> list[tuple[ModelCall, JsonObject]]:
    calls = sorted(each for each in (await steps.read(db, stored.run.id)).items() if each[0].startswith(STEP_PREFIX))
    return [(_summary(number, name, call), call) for number, (name, call) in enumerate(calls, 1)]


def _summary(number: int, name: str, call: JsonObject) -> ModelCall:
    return ModelCall(
        number=number,
        model=call["model"],
        started_at=moment(int(name.removeprefix(STEP_PREFIX), 16)),
        latency_ms=call["ms"],
        usage=call.get("usage"),
        error_code=call.get("error"),
    )


async def of_run(db: Session, stored: StoredRun) -> list[ModelCall]:
    return [summary for summary, _ in await _noted(db, stored)]


async def whole(db: Session, stored: StoredRun, number: int) -> WholeModelCall:
    if not 0 < number <= len(calls := await _noted(db, stored)):
        raise NotFound.of("model_call", str(number))
    summary, call = calls[number - 1]
    system, schema, tools, items = (call.get(name, []) for name in ("system", "schema", "tools", "messages"))
    references = {each for group in (system, schema, *tools, *items) for each in group if isinstance(each, str)}
    found = await texts.resolve(db, stored.thread_uid, references)
    if len(found) < len(references):
        raise NotFound("What this call was sent was not imported with its run.", code="model_call_not_found")

    def text(pieces: list[str]) -> str:
        return "".join(found[piece] for piece in pieces)

    sent = []
    for item in items:
        if isinstance(item[0], str):
            sent.append(from_json(text(item)))
        else:
            as_stored = await messages.between(db, stored.transcript, item[0], item[1], run_id=stored.run.id)
            sent += [message.model_dump(include={"sequence", *SENT_FIELDS}) for message in as_stored]
    return WholeModelCall(
        **dict(summary),
        system=text(system),
        messages=sent,
        tools=[tool for group in tools for tool in from_json(text(group))],
        allow_tool_calls=not call.get("is_closing"),
        output_schema=from_json(text(schema)) if schema else None,
    )
