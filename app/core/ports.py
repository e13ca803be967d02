"""All that the engine knows of the world outside it."""

from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from .files import Attachment, File
from .log import ChunkType
from .messages import Message, Usage
from .records import Record
from .runs import Mail, RunState


class Journal(Protocol):
    """Where a root run and its members write.

    What is written between two `await`s is stored together or not at all. So the engine leaves its state whole
    before each one, and any process can carry on from whatever was stored last.
    """

    @property
    def mail(self) -> Sequence[Mail]:
        """Everything that was handed to the run, as of the last commit."""

    def save(self, state: RunState, message: Message | None = None) -> None:
        """Note a change of state. Later events reach readers only once it is stored."""

    def emit(self, run_id: str, data: Record) -> None: ...

    def chunks(self, kind: ChunkType, run_id: str, message_id: str) -> Callable[[str], None]:
        """A fast `emit` for one message's deltas."""

    def spend(self, agent: str, model: str, usage: Usage, runs: int) -> None: ...

    async def commit(self) -> None:
        """Wait until every change is stored. Cancels the caller if the run must not go on in this process."""

    def side_effect(self) -> AbstractAsyncContextManager[None]:
        """Marks work that cannot be repeated, which a shutdown therefore waits for."""

    async def check_budget(self) -> None:
        """Raise `TooMany` if the user has no tokens left today."""


class ThreadFiles(Protocol):
    """The files of one thread."""

    async def save(self, file: File) -> Attachment: ...

    async def read(self, attachment: Attachment, part: str = "original", limit: int | None = None) -> bytes:
        """The file, or one of its `parts`; at most the first `limit` bytes."""
