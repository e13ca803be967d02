"""What a process lends to the agents and workflows that run in it."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol
from weakref import WeakSet

from ..core.files import Attachment, File
from ..core.messages import Message
from ..core.models import Model
from ..core.prices import Price
from ..core.runs import PendingCall
from ..durable.journal import Claim, Journal
from ..durable.program import Checkpoint
from ..store.database import Database, Session
from ..tools import ToolSource, close_connections
from .middleware import Middleware

if TYPE_CHECKING:
    from .execution import AgentExecution
    from .spec import AgentSpec


class ThreadFiles(Protocol):
    """The files of one thread."""

    async def save(self, file: File) -> Attachment: ...

    async def read(self, attachment: Attachment, part: str = "original", limit: int | None = None) -> bytes:
        """The file, or one of its `parts`; at most the first `limit` bytes."""

    async def query_table(self, attachment: Attachment, sql: str, max_chars: int) -> str:
        """The result of read-only SQL over a table. A query that fails is an `InvalidRequest`."""


class Extension:
    """How a feature takes part in agents' runs. It returns no middleware for a run that does not use it."""

    async def read(self, db: Session, agent: "AgentSpec", claim: Claim, checkpoint: Checkpoint) -> None:
        """Add to a root run's checkpoint before its messages are read, in the transaction that claims it.

        To have the first messages left out, raise its `first_loaded`.
        """

    def outer_middleware(self, execution: "AgentExecution") -> Sequence[Middleware]:
        """It sees the thread's messages as stored, before they are trimmed and their files are put in."""
        return ()

    def inner_middleware(self, execution: "AgentExecution") -> Sequence[Middleware]:
        """It sees each attempt at a model call, as it is sent."""
        return ()

    def on_asking_role(self, journal: Journal, call: PendingCall) -> None:
        """A call waits for a role while another branch of its workflow works, so the run does not come to rest."""


@dataclass
class Services:
    database: Database
    default_model: Model
    files_of: Callable[[str, str], ThreadFiles]  # by owner and thread uid
    check_budget: Callable[[str], Awaitable[None]]  # raises `TooMany` if that owner has no tokens left
    check_waiting: Callable[[str], Awaitable[None]]  # raises `TooMany` if that owner may have no more tasks
    read_transcript: Callable[[str], Awaitable[list[Message]]]  # of a child run
    signal_url: Callable[[str, str], str]  # by run and name
    middleware: Sequence[Middleware] = ()  # for every agent
    extensions: Sequence[Extension] = ()
    deps: Any = None
    prices: Mapping[str, Price] = field(default_factory=dict)  # for every agent, after its own
    _models: WeakSet[Model] = field(default_factory=WeakSet)
    _sources: WeakSet[ToolSource] = field(default_factory=WeakSet)

    async def prepare(self, model: Model) -> Model:
        """Raises `ConfigurationError` for a model that cannot be called."""
        if model not in self._models:
            await model.prepare()
            self._models.add(model)
        return model

    def keep(self, sources: Sequence[ToolSource]) -> None:
        self._sources.update(sources)

    async def aclose(self) -> None:
        """Close the connections of every model and source of tools that was used."""
        used: list[Model | ToolSource] = [*self._models, *self._sources]
        async with asyncio.TaskGroup() as together:
            for close in (*(each.aclose for each in used), close_connections):
                together.create_task(close())
