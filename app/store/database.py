"""Runs SQLAlchemy Core statements on a database's own driver.

SQLAlchemy writes the SQL, once a statement. Its engine is left out of the path because it costs several times what
the driver does, and statements are most of a run's CPU.
"""

import asyncio
from collections import namedtuple
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from functools import lru_cache, partial
from typing import Any, TypeVar, cast

from sqlalchemy import ClauseElement, Dialect, Select, literal_column, select
from sqlalchemy.sql.compiler import SQLCompiler

from ..core.errors import Unavailable
from .drivers.base import Bound, Connection, Driver, Topic
from .sql import Statement, behind_guard

Row = Any
"""A named tuple of the selected columns."""

T = TypeVar("T")

RETRY_SECONDS = 0.5
_PING: Statement = select(literal_column("1"))


class _Compiled:
    def __init__(self, statement: Statement, dialect: Dialect, names: tuple[str, ...]) -> None:
        clause = statement if isinstance(statement, ClauseElement) else statement(dialect.name)
        self._compiler = cast(SQLCompiler, clause.compile(dialect=dialect, column_keys=list(names)))
        self._order = self._compiler.positiontup or []
        self._constants = {name: bind.value for bind, name in self._compiler.bind_names.items() if not bind.required}
        columns = clause.selected_columns.keys() if isinstance(clause, Select) else []
        self.row: Any = namedtuple("Row", columns, rename=True)  # type: ignore[misc]

    def bind(self, values: Mapping[str, Any]) -> Bound:
        if self._compiler.post_compile_params:
            expanded = self._compiler.construct_expanded_state(dict(values))
            return expanded.statement, expanded.positional_parameters
        given = {**self._constants, **values} if self._constants else values
        return self._compiler.string, list(map(given.__getitem__, self._order))


_compile = lru_cache(maxsize=512)(_Compiled)


class Session:
    """A connection, in a transaction or not."""

    def __init__(self, driver: Driver, connection: Connection) -> None:
        self._driver, self._dialect, self._connection = driver, driver.dialect, connection

    @property
    def dialect_name(self) -> str:
        return self._dialect.name

    async def all(self, statement: Statement, /, **values: Any) -> list[Row]:
        compiled = _compile(statement, self._dialect, tuple(values))
        return list(map(compiled.row._make, await self._connection.fetch(*compiled.bind(values))))

    async def first(self, statement: Statement, /, **values: Any) -> Row | None:
        rows = await self.all(statement, **values)
        return rows[0] if rows else None

    async def number(self, statement: Statement, /, **values: Any) -> int:
        """The value of an aggregate, or 0 where it has none."""
        row = await self.first(statement, **values)
        return int(row[0] or 0) if row else 0

    async def run(self, statement: Statement, /, **values: Any) -> int:
        """Returns how many rows it changed."""
        return await self._connection.execute(*_compile(statement, self._dialect, tuple(values)).bind(values))

    async def run_each(self, statement: Statement, rows: Sequence[Mapping[str, Any]]) -> None:
        if len(rows) == 1:
            await self.run(statement, **rows[0])
        elif rows:
            compiled = _compile(statement, self._dialect, tuple(rows[0]))
            await self._connection.execute_many(compiled.bind(rows[0])[0], [compiled.bind(row)[1] for row in rows])

    @asynccontextmanager
    async def batch(self) -> AsyncIterator["Session"]:
        """Saves round trips, for writes that touch different rows. They count no rows, and no read here sees them."""
        yield (batch := _Batch(self._driver, self._connection))
        await self._connection.execute_together(batch.writes)

    async def batch_if(self, write: Callable[["Session"], Awaitable[None]], guard: Statement, /, **values: Any) -> Any:
        """A `batch` that is stored only if the guard finds a row, all in one statement, which needs no transaction.

        Returns that row's first value, or `None`. Only for a driver that `has_guards`.
        """
        await write(batch := _GuardedBatch(self._driver, self._connection))
        return await self._connection.execute_if(
            _compile(guard, self._dialect, tuple(values)).bind(values), batch.writes
        )

    async def evict_frozen(self) -> None:
        """End the transactions of processes that froze where the database's own timeouts do not notice."""
        await self._connection.evict_frozen()

    async def notify(self, topic: Topic) -> None:
        """Wake other processes when this commits, where the database can."""
        await self._connection.notify(topic)


class _Batch(Session):
    def __init__(self, driver: Driver, connection: Connection) -> None:
        super().__init__(driver, connection)
        self.writes: list[Bound] = []

    async def run(self, statement: Statement, /, **values: Any) -> int:
        self.writes.append(_compile(statement, self._dialect, tuple(values)).bind(values))
        return 0


class _GuardedBatch(_Batch):
    async def run(self, statement: Statement, /, **values: Any) -> int:
        return await super().run(behind_guard(statement, tuple(values)), **values)

    async def run_each(self, statement: Statement, rows: Sequence[Mapping[str, Any]]) -> None:
        for row in rows:
            await self.run(statement, **row)


class Database:
    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        self._turns = asyncio.Semaphore(driver.pool_size) if driver.pool_size else None

    def read(self) -> AbstractAsyncContextManager[Session]:
        return self._session(partial(self.driver.connect, False), self._turns)

    def scan(self) -> AbstractAsyncContextManager[Session]:
        """A read that may take long, and that the reads of runs and streams must not wait behind."""
        return self._session(self.driver.connect_aside, self._turns)

    def transaction(self, *, vital: bool = False) -> AbstractAsyncContextManager[Session]:
        """Locks are taken in this order: idempotency key, owner, thread, run, attachment.

        The `vital` ones, which keep leases and runs going, have spare connections and so never wait behind requests.
        """
        return self._session(partial(self.driver.connect, True), None if vital else self._turns)

    def autocommit(self) -> AbstractAsyncContextManager[Session]:
        """For the writer, whose spare connection it takes. Each statement commits by itself."""
        return self._session(partial(self.driver.connect, False), None)

    async def read_patiently(self, read: Callable[[Session], Awaitable[T]]) -> T:
        """For a run under way, which waits out an outage."""
        while True:
            with suppress(Unavailable):
                async with self.read() as db:
                    return await read(db)
            await asyncio.sleep(RETRY_SECONDS)

    async def is_reachable(self) -> bool:
        try:
            async with self.read() as db:
                return bool(await db.number(_PING))
        except Unavailable:
            return False

    @asynccontextmanager
    async def _session(
        self, connect: Callable[[], AbstractAsyncContextManager[Connection]], turns: asyncio.Semaphore | None
    ) -> AsyncIterator[Session]:
        try:
            async with turns or nullcontext(), connect() as connection:
                yield Session(self.driver, connection)
        except Exception as error:
            if self.driver.is_outage(error):
                cause = str(error) or type(error).__name__
                detail = f"The database cannot be used right now: {cause}"
                raise Unavailable(detail, code="database_unavailable", retry_after=1) from error
            raise
