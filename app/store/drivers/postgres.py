"""PostgreSQL, directly or through a pooler such as PgBouncer."""

import asyncio
import re
import ssl
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import lru_cache
from itertools import chain
from typing import TYPE_CHECKING, Any

import asyncpg
from sqlalchemy import URL, NullPool
from sqlalchemy.dialects.postgresql.asyncpg import PGDialect_asyncpg

from ...core.records import new_id
from ..sql import GUARD
from .base import CLOSE_SECONDS, QUERY_SECONDS, SPARE_CONNECTIONS, Bound, Connection, Driver, PooledConnection, Topic
from .postgres_address import connection_arguments

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncConnection

CHANNEL = "treadle"
MIGRATION_LOCK = int.from_bytes(b"treadle")
# Connection, read-only, idle transaction, deadlock, resources (a full disk too), lock timeout, shutdown, system errors
OUTAGE_STATES = ("08", "25006", "25P03", "40", "53", "55P03", "57", "58")
SESSION = {"application_name": "treadle"}
# The idle-transaction timeout does not run between the messages of one statement.
EVICT_FROZEN = """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE application_name = 'treadle' AND datname = current_database() AND usename = current_user
    AND state = 'active' AND wait_event = 'ClientRead' AND state_change < clock_timestamp()
    - CAST(current_setting('idle_in_transaction_session_timeout') AS interval) * 0.75"""


def _terminate(raw: Any) -> None:
    with suppress(asyncpg.InterfaceError, RuntimeError):  # it is closed already, or its loop is
        raw.terminate()


class _Connection(PooledConnection):
    def __init__(self, raw: Any, begin: str) -> None:
        self._raw, self._begin = raw, begin

    async def begin(self) -> None:
        await self._raw.execute(self._begin)

    async def end(self, how: str) -> None:
        await self._raw.execute(how)

    def discard(self) -> None:
        _terminate(self._raw)

    async def fetch(self, sql: str, values: Sequence[Any]) -> list[Any]:
        rows: list[Any] = await self._raw.fetch(sql, *values)
        return rows

    async def execute(self, sql: str, values: Sequence[Any]) -> int:
        status: str = await self._raw.execute(sql, *values)
        return int(status.rpartition(" ")[2])

    async def execute_many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        await self._raw.executemany(sql, rows)

    async def execute_together(self, writes: Sequence[Bound]) -> None:
        if writes:
            await self._raw.execute(*_as_one(writes, "SELECT"))

    async def execute_if(self, guard: Bound, writes: Sequence[Bound]) -> Any:
        return await self._raw.fetchval(*_as_one([guard, *writes], f"TABLE {GUARD}"))

    async def notify(self, topic: Topic) -> None:
        await self._raw.execute(f"NOTIFY {CHANNEL}, '{topic}'")

    async def evict_frozen(self) -> None:
        await self._raw.execute(EVICT_FROZEN)


def _as_one(parts: Sequence[Bound], result: str) -> list[Any]:
    """One statement, and then its values."""
    whole = _joined(tuple([(sql, len(values)) for sql, values in parts]), result)
    return [whole, *chain.from_iterable([values for _, values in parts])]


@lru_cache(maxsize=256)
def _joined(statements: tuple[tuple[str, int], ...], result: str) -> str:
    """Statements, each with its count of parameters, as the parts of one WITH. A query among them is the guard."""
    parts, before = [], 0
    for index, (sql, count) in enumerate(statements):
        parts.append(f"{GUARD if sql.startswith('SELECT') else f'write_{index}'} AS ({_renumbered(sql, before)})")
        before += count
    return f"WITH {', '.join(parts)} {result}"


def _renumbered(sql: str, offset: int) -> str:
    return re.sub(r"\$(\d+)", lambda parameter: f"${int(parameter[1]) + offset}", sql)


async def _keep_as_is(_connection: object) -> None:
    """We leave no session state behind, so the pool's reset would be a wasted round trip."""


class PostgresDriver(Driver):
    dialect = PGDialect_asyncpg()  # type: ignore[no-untyped-call]
    tables_query = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"
    has_guards = True

    def __init__(self, url: URL, pool_size: int, lock_seconds: int) -> None:
        self._hosts = connection_arguments(url)
        place = url.set(query={}).render_as_string()
        self.label = place if url.host or not any(self._hosts) else f"{place} on {', '.join(self._hosts)}"
        self.pool_size = pool_size
        self._max_connections = pool_size + SPARE_CONNECTIONS
        self._timeouts = {
            "idle_in_transaction_session_timeout": f"{lock_seconds}s",
            "lock_timeout": f"{lock_seconds + 2}s",
        }

    async def _connect(self, *_: Any, **options: Any) -> Any:
        """Try each host in turn, from the one that last worked. asyncpg would spend the whole timeout on the first."""
        failures: dict[str, Exception] = {}
        for host, arguments in self._hosts.items():
            try:
                connection = await asyncpg.connect(**arguments, **options)
            except ssl.SSLCertVerificationError as error:
                failures[host] = ConnectionError(f"{error}. If it has its own authority, add sslrootcert=FILE.")
            except (OSError, asyncpg.PostgresError, asyncpg.InternalClientError) as error:
                failures[host] = error
            else:
                self._hosts = {host: arguments} | self._hosts
                return connection
        if len(failures) == 1:
            raise failures.popitem()[1]
        raise ConnectionError("; ".join(f"{host}: {str(error) or 'no answer'}" for host, error in failures.items()))

    async def _connect_alone(self) -> Any:
        return await self._connect(statement_cache_size=0)

    async def open(self) -> None:
        probe = await self._connect_alone()
        try:
            # A pooler makes up the process id that it gives its clients.
            self._behind_pooler = probe.get_server_pid() != await probe.fetchval("SELECT pg_backend_pid()")
        finally:
            await probe.close()
        self._begin, session = "BEGIN ISOLATION LEVEL READ COMMITTED", SESSION
        if self._behind_pooler:  # which carries no session settings
            self._begin += "".join(f"; SET LOCAL {name} = '{value}'" for name, value in self._timeouts.items())
        else:
            session = SESSION | self._timeouts
        self._pool = await asyncpg.create_pool(
            connect=self._connect,
            min_size=0,
            max_size=self._max_connections,
            command_timeout=QUERY_SECONDS,
            server_settings=session,
            statement_cache_size=0 if self._behind_pooler else 200,
            reset=_keep_as_is,
        )

    async def close(self) -> None:
        with suppress(TimeoutError):  # the pool then drops its connections
            async with asyncio.timeout(CLOSE_SECONDS):
                await self._pool.close()

    @asynccontextmanager
    async def connect(self, transaction: bool) -> AsyncIterator[Connection]:
        async with self._pool.acquire() as raw, _Connection(raw, self._begin).in_use(transaction) as connection:
            yield connection

    def is_outage(self, error: Exception) -> bool:
        if isinstance(error, asyncpg.PostgresError):
            return str(error.sqlstate).startswith(OUTAGE_STATES)
        return isinstance(error, OSError | asyncpg.InterfaceError | asyncpg.InternalClientError)

    def cannot_write(self, error: BaseException | None) -> bool:
        return isinstance(error, asyncpg.PostgresError) and str(error.sqlstate).startswith(("25006", "53", "58"))

    @asynccontextmanager
    async def migrating(self) -> AsyncIterator["AsyncConnection"]:
        from sqlalchemy.ext.asyncio import create_async_engine

        def connect(*_: Any, **__: Any) -> Any:
            return self._connect_alone()

        arguments = {"async_creator_fn": connect, "prepared_statement_name_func": lambda: new_id("treadle")}
        engine = create_async_engine("postgresql+asyncpg://", poolclass=NullPool, connect_args=arguments)
        async with engine.begin() as connection:
            await connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({MIGRATION_LOCK})")
            yield connection

    async def listen(self, wake: Callable[[str], None]) -> None:
        if self._behind_pooler:
            return
        with suppress(OSError, asyncpg.PostgresError, asyncpg.InterfaceError):  # polls stand in until the next try
            connection, lost = await self._connect_alone(), asyncio.Event()
            try:
                connection.add_termination_listener(lambda _: lost.set())
                await connection.add_listener(CHANNEL, lambda _connection, _pid, _channel, topic: wake(str(topic)))
                self.listening = True
                await lost.wait()
            finally:
                self.listening = False
                _terminate(connection)
