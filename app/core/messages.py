"""A thread and its messages."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BeforeValidator, Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from .encoding import clean_text, from_json
from .files import Attachment, File
from .records import JsonObject, Record, new_id, now

T = TypeVar("T")
Internal = Annotated[SkipJsonSchema[T], Field(exclude=True, repr=False)]
"""A field that no client is sent."""

ToolVisibility = Literal["all", "activity", "none"]

USD_DIGITS = 12  # enough for one token of the cheapest model, and few enough to hide the error of adding floats


class Usage(Record):
    prompt_tokens: int = Field(default=0, description="All input, cached or not.")
    completion_tokens: int = 0
    total_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = Field(default=0, description="Input that was written to the provider's cache.")
    reasoning_tokens: int = 0
    estimated: bool = Field(default=False, description="The provider reported none, so these come from text lengths.")
    cost_usd: float | None = Field(default=None, description="Of the calls whose price is known. Null if none's is.")
    unpriced_tokens: int = Field(default=0, description="Those of `total_tokens` that `cost_usd` leaves out.")

    def model_post_init(self, _context: object) -> None:
        if self.cost_usd is None and self.unpriced_tokens != self.total_tokens:
            self.unpriced_tokens = self.total_tokens

    def __add__(self, other: "Usage") -> "Usage":
        costs = [cost for cost in (self.cost_usd, other.cost_usd) if cost is not None]
        return Usage(
            prompt_tokens=self.prompt_tokens + other.prompt_tokens,
            completion_tokens=self.completion_tokens + other.completion_tokens,
            total_tokens=self.total_tokens + other.total_tokens,
            cached_tokens=self.cached_tokens + other.cached_tokens,
            cache_write_tokens=self.cache_write_tokens + other.cache_write_tokens,
            reasoning_tokens=self.reasoning_tokens + other.reasoning_tokens,
            estimated=self.estimated or other.estimated,
            cost_usd=round(sum(costs), USD_DIGITS) if costs else None,
            unpriced_tokens=self.unpriced_tokens + other.unpriced_tokens,
        )


class Metrics(Record):
    model: str | None = None
    latency_ms: float = 0
    usage: Usage | None = None


class Source(Record):
    """Something that an answer draws on. What does not apply is null."""

    title: str | None = None
    url: str | None = None
    attachment_id: str | None = None
    base: str | None = Field(default=None, description="The name of a knowledge base.")
    document_id: str | None = Field(default=None, description="In that base.")
    page: int | None = None
    quote: str | None = None
    number: int | None = Field(default=None, description="By which the text cites it, as in [1].")


class ToolCall(Record):
    id: str = Field(default_factory=lambda: new_id("call"))
    name: str
    arguments: JsonObject | str = Field(
        default_factory=dict, description="An object; or the model's raw text, where that was not a JSON object."
    )

    @model_validator(mode="before")
    @classmethod
    def _from_chat_format(cls, value: Any) -> Any:
        """Histories that are built in Python often hold `{"id", "function": {"name", "arguments"}}`."""
        if not (isinstance(value, dict) and isinstance(value.get("function"), dict)):
            return value
        call = {**value["function"], **({"id": value["id"]} if value.get("id") else {})}
        with suppress(ValueError, TypeError):
            if isinstance(arguments := from_json(call.get("arguments") or "{}"), dict):
                call["arguments"] = arguments
        return call


class Author(Record):
    """Who wrote a message. The server sets it."""

    type: Literal["user", "agent", "tool", "staff", "task", "schedule"]
    id: str | None = Field(default=None, description="The user's, task's or schedule's id, or the agent's name.")


class Verdict(Record):
    """The decision that was taken on a call."""

    action: Literal["approve", "deny", "result"]
    by: str | None = Field(default=None, description="The user's id. Null for the operator.")
    role: str | None = Field(default=None, description="The role that they decided in, if the call waited for one.")
    at: datetime | None = None
    arguments: JsonObject | None = Field(default=None, description="What the tool ran with, if they were edited.")
    reason: str | None = None


Rating = Literal[1, -1]


class Feedback(Record):
    """What a user thought of an answer."""

    rating: Rating
    comment: str | None = None
    created_at: datetime = Field(default_factory=now)


Outcome = Literal["succeeded", "failed", "denied", "cancelled", "unknown"]


class PrivateMetadata(Record):
    """What is stored with a message for the model's sake, and never shown."""

    replay: JsonObject | None = None  # a provider's own record of its reply, such as signed reasoning
    follow_up: str | None = None  # what the model is told after this message, in place of a user's turn
    is_json: bool = False  # a tool's content is the JSON of its result, not a string that it returned
    is_partial: bool = False  # it is not the whole result, so no other call may take it as an argument
    edited_arguments: JsonObject | None = None  # what the tool ran with, where an approver changed the call
    tool_visibility: ToolVisibility = "all"
    refused_from: int | None = None  # the messages from that sequence to this one are not sent to a model again
    checked_by: str | None = None  # the agent whose `on_input` has seen a message that no run added
    staff_tag: str | None = None  # marks this message for the model as one that staff wrote
    is_from_outside: bool = False  # that member of staff has no tenant, though the thread has one
    state: JsonObject | None = None  # the thread's state, where it changed with this message; a fork starts from it


class Message(Record):
    id: str = Field(default_factory=lambda: new_id("msg"))
    sequence: int = Field(default=0, description="Its place in the thread, from 1.")
    run_id: str | None = None
    role: Literal["system", "user", "assistant", "tool", "task"]
    author: Author | None = None
    content: Annotated[str, BeforeValidator(lambda text: "" if text is None else text)] = ""
    reasoning: str | None = None
    tool_calls: Annotated[list[ToolCall], BeforeValidator(lambda calls: calls or [])] = Field(default_factory=list)
    tool_call_id: str | None = None
    name: str | None = Field(default=None, description="The tool that this message answers for.")
    is_error: bool = Field(default=False, description="The tool call failed, and `content` says why.")
    outcome: Outcome | None = Field(default=None, description="What became of the tool call.")
    decision: Verdict | None = Field(default=None, description="On the tool call, if it waited for one.")
    attachments: list[Attachment] = Field(default_factory=list)
    sources: list[Source] = Field(default_factory=list)
    status: Literal["complete", "incomplete"] = "complete"
    metrics: Metrics | None = None
    feedback: Feedback | None = None
    metadata: JsonObject = Field(default_factory=dict)
    created_at: datetime = Field(default_factory=now)
    backstage: Internal[PrivateMetadata | None] = None
    pending_files: Internal[tuple[File, ...]] = ()
    unloaded_chars: Internal[int] = 0  # the end of a long result, where a run has loaded only its start

    def add_attachment(
        self,
        content: File | Path | bytes | str = b"",
        filename: str = "file",
        *,
        base64: str = "",
        encoding: str | None = None,
    ) -> None:
        """Attach a file, which is processed when the thread is next saved or run.

        A string is the file's text unless it is a data URL. Base64 is never guessed: pass it as `base64=`.
        `encoding` names the encoding of a text file's bytes.
        """
        if isinstance(content, File):
            file = File(content.filename, content.data, encoding) if encoding else content
        elif isinstance(content, Path):
            file = File.from_path(content, encoding)
        elif isinstance(content, bytes):
            file = File.from_base64(filename, base64, encoding) if base64 else File(filename, content, encoding)
        elif content.startswith("data:") and " " not in content.partition(",")[0] and "," in content:
            file = File.from_base64(filename, content, encoding)
        else:
            file = File(filename, clean_text(content).encode())
        self.pending_files += (file,)

    def ensure_backstage(self) -> PrivateMetadata:
        self.backstage = self.backstage or PrivateMetadata()
        return self.backstage

    @property
    def result(self) -> Any:
        """What the tool returned."""
        return from_json(self.content) if self.backstage and self.backstage.is_json else self.content

    def presumed_author(self, user_id: str | None = None, agent: str | None = None) -> Author:
        """For a message that was stored without one. A reply that no run made was supplied by the thread's user."""
        if self.role == "tool":
            return Author(type="tool", id=self.name)
        if self.role == "assistant" and self.run_id:
            return Author(type="agent", id=agent)
        return Author(type="user", id=user_id)

    @property
    def is_question(self) -> bool:
        """Whether it opens a turn: a user's message, or the result of a background task."""
        return self.role in ("user", "task")

    def for_clients(self) -> "Message | None":
        """The message less the tool activity that its agent hides; `None` if nothing is left."""
        if self.role == "system":  # saved from Python, and no more a client's business than an agent's instructions
            return None
        visibility = self.backstage.tool_visibility if self.backstage else "all"
        if visibility == "activity" and self.role in ("tool", "task"):
            return self.model_copy(update={"content": "", "attachments": [], "backstage": None})
        if visibility == "none":
            said = self.role not in ("tool", "task") and (self.content or self.reasoning)
            return self.model_copy(update={"tool_calls": []}) if said else None
        return self

    @classmethod
    def answering(cls, call: ToolCall, content: str, **fields: Any) -> "Message":
        return cls(role="tool", tool_call_id=call.id, name=call.name, content=content, **fields)


def last_exchange(messages: Sequence[Message]) -> tuple[Message | None, dict[str | None, Message]]:
    """The last message that is not a tool's result, and the results after it by call id."""
    results: dict[str | None, Message] = {}
    for message in reversed(messages):
        if message.role != "tool":
            return message, results
        results[message.tool_call_id] = message
    return None, results


def unanswered_calls(messages: Sequence[Message]) -> list[ToolCall]:
    reply, results = last_exchange(messages)
    return [call for call in reply.tool_calls if call.id not in results] if reply else []


class Thread(Record):
    """A conversation."""

    id: str = Field(default_factory=lambda: new_id("thread"))
    title: str | None = None
    user_id: str | None = None
    tenant: str | None = None
    metadata: JsonObject = Field(default_factory=dict)
    state: JsonObject = Field(default_factory=dict, description="What its runs keep in `ctx.state`.")
    message_count: int = 0
    active_run_id: str | None = None
    events_url: str | None = None
    created_at: datetime = Field(default_factory=now)
    updated_at: datetime = Field(default_factory=now)


class Version(Record):
    """One of the ways in which a thread has gone on from some point."""

    id: str | None = Field(description="Of the hidden thread that holds it. Null for the one that the thread shows.")
    message_id: str | None = Field(description="Its first message. Null while its run has added none.")
    created_at: datetime


class Branch(Record):
    """A place in a thread where a message was edited or an answer regenerated."""

    sequence: int = Field(description="Of the first message that differs.")
    versions: list[Version] = Field(description="Oldest first.")
