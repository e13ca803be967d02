"""What the store needs from a database."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import TYPE_CHECKING, Any, Literal

from sqlalchemy import Dialect

from ...core.errors import TreadleError

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncConnection

Topic = Literal["events", "runs"]
Bound = tuple[str, Sequence[Any]]  # a statement and its values

SPARE_CONNECTIONS = 2  # beyond the pool's size: the heartbeat's and the writer's
CLOSE_SECONDS = 2
QUERY_SECONDS = 60  # after which a connection counts as lost


class Connection(ABC):
    @abstractmethod
    async def fetch(self, sql: str, values: Sequence[Any]) -> Iterable[Iterable[Any]]: ...

    @abstractmethod
    async def execute(self, sql: str, values: Sequence[Any]) -> int: ...

    @abstractmethod
    async def execute_many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None: ...

    async def execute_together(self, writes: Sequence[Bound]) -> None:
        """In any order, and perhaps without one seeing what another did."""
        for sql, values in writes:
            await self.execute(sql, values)

    async def execute_if(self, guard: Bound, writes: Sequence[Bound]) -> Any:
        """One statement, where the driver `has_guards`. Returns the value that the guard found, or `None`."""
        raise NotImplementedError

    async def notify(self, topic: Topic) -> None:  # noqa: B027
        pass

    async def evict_frozen(self) -> None:  # noqa: B027
        pass


class PooledConnection(Connection):
    """One to a server, which goes back to its pool only if it is known to be sound."""

    @abstractmethod
    async def begin(self) -> None: ...

    @abstractmethod
    async def end(self, how: Literal["COMMIT", "ROLLBACK"]) -> None: ...

    @abstractmethod
    def discard(self) -> None:
        """Rolls back, without waiting on a server that may not answer."""

    @asynccontextmanager
    async def in_use(self, transaction: bool) -> AsyncIterator[Connection]:
        sound = False
        try:
            if transaction:
                await self.begin()
            yield self
            if transaction:
                await self.end("COMMIT")
            sound = True
        except TreadleError:  # a refusal, which comes between statements
            if transaction:
                await self.end("ROLLBACK")
            sound = True
            raise
        finally:
            if not sound:
                self.discard()


class Driver(ABC):
    dialect: Dialect
    label: str  # where the database is, without its password
    tables_query: str  # lists the tables of the schema in use
    pool_size: int | None = None
    has_guards = False  # one statement can hold a query, and writes that depend on what it finds
    listening = False  # notifications are arriving, so polls can be slow
    is_first = False  # this process holds a lock that shows every earlier holder to be dead

    @abstractmethod
    async def open(self) -> None: ...

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    def connect(self, transaction: bool) -> AbstractAsyncContextManager[Connection]: ...

    def connect_aside(self) -> AbstractAsyncContextManager[Connection]:
        """A connection to read from, which nobody else is using."""
        return self.connect(False)

    @abstractmethod
    def is_outage(self, error: Exception) -> bool:
        """Whether the same work may well succeed later.

        That is so after a lost connection, a lock timeout or a deadlock, and while the disk is full or the database
        is read-only.
        """

    def cannot_write(self, error: BaseException | None) -> bool:
        """Whether an outage is one in which reads may still work: a full disk, or a read-only database."""
        return True

    @abstractmethod
    def migrating(self) -> "AbstractAsyncContextManager[AsyncConnection]":
        """A SQLAlchemy connection for Alembic, which one process holds at a time, committed on exit."""

    async def scrub(self) -> None:  # noqa: B027
        """Rid the database's own files of what has been deleted, where those files are ours."""

    async def listen(self, wake: Callable[[str], None]) -> None:  # noqa: B027
        """Pass on notifications until the connection is lost. Returns at once where there are none."""
