"""A conversation that a Python program holds, and what a run on it gives back."""

from dataclasses import dataclass, field
from typing import Any

from pydantic import Field, PrivateAttr

from . import messages as core
from .messages import Message
from .records import JsonObject, now
from .results import ExecutionDetails
from .runs import Retry, Run


@dataclass
class Seen:
    """How a stored thread stood when a `Thread` last agreed with it."""

    messages: list[int] = field(default_factory=list)  # their fingerprints
    title: str | None = None
    metadata: JsonObject = field(default_factory=dict)


class Thread(core.Thread):
    """A conversation. A run adds its messages in place."""

    messages: list[Message] = Field(default_factory=list)
    _seen: dict[str, Seen] = PrivateAttr(default_factory=dict)  # by the stored thread's edition, one for each store

    def model_post_init(self, context: Any, /) -> None:
        self.message_count = len(self.messages)

    def add_message(self, message: Message) -> None:
        if not isinstance(message, Message):
            raise TypeError(f'add_message takes a Message(role="user", content=...), not {type(message).__name__}.')
        self.messages.append(message)
        message.sequence = self.message_count = len(self.messages)
        self.updated_at = now()


def seen_by(thread: Thread) -> dict[str, Seen]:
    """Not an attribute, since users are to find none of this on a `Thread`."""
    return thread._seen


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
