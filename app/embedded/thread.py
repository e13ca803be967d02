"""A conversation that a Python program holds, and what a run on it gives back."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from pydantic import Field, PrivateAttr

from ..core import messages as core
from ..core.errors import NotFound
from ..core.files import ORIGINAL, Attachment
from ..core.messages import Message
from ..core.records import JsonObject, now
from ..core.results import ExecutionDetails
from ..core.runs import Retry, Run

Source = dict[str, bytes] | Callable[[Attachment, str], Awaitable[bytes]]
"""A file's parts, or a way to fetch one."""


class ReadableAttachment(Attachment):
    """An attachment that knows where its bytes are, so that its message can go to any store."""

    _source: Source = PrivateAttr()

    @classmethod
    def of(cls, attachment: Attachment, source: Source) -> "ReadableAttachment":
        readable = cls(**dict(attachment))
        readable._source = source
        return readable

    async def read(self, part: str = ORIGINAL) -> bytes:
        """The file, or one of its `parts`, such as "text"."""
        if part != ORIGINAL and part not in self.parts:
            raise NotFound(f"{self.filename!r} has no part {part!r}. Its parts are {self.parts}.")
        return self._source[part] if isinstance(self._source, dict) else await self._source(self, part)


@dataclass
class Seen:
    """How a stored thread stood when a `Thread` last agreed with it."""

    messages: list[int] = field(default_factory=list)  # their fingerprints
    title: str | None = None
    metadata: JsonObject = field(default_factory=dict)


class Thread(core.Thread):
    """A conversation. A run adds its messages in place."""

    messages: list[Message] = Field(default_factory=list)
    _seen: dict[str, Seen] = PrivateAttr(default_factory=dict)  # by the stored thread's uid, one for each store

    def model_post_init(self, context: Any, /) -> None:
        self.message_count = len(self.messages)

    def add_message(self, message: Message) -> None:
        if not isinstance(message, Message):
            raise TypeError(f'add_message takes a Message(role="user", content=...), not {type(message).__name__}.')
        self.messages.append(message)
        message.sequence = self.message_count = len(self.messages)
        self.updated_at = now()


@dataclass
class AgentResult:
    """What a run came to, or has come to so far if it is paused."""

    thread: Thread = field(repr=False)
    new_messages: list[Message] = field(repr=False)
    content: str | None
    structured_data: Any = None
    validation_retries: int = 0
    retry_history: list[Retry] | None = None
    execution: ExecutionDetails = field(default_factory=ExecutionDetails, repr=False)
    run: Run = field(default_factory=lambda: Run(thread_id="", agent="", status="completed"))

    @property
    def success(self) -> bool:
        """False if the run failed; `run.error` says why."""
        return self.run.status != "failed"
