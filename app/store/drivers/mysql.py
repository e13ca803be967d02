"""MySQL and MariaDB."""

import asyncio
import re
import ssl
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any

import asyncmy
from sqlalchemy import URL, NullPool
from sqlalchemy.dialects.mysql.base import MySQLDialect

from ...core.errors import ConfigurationError
from .base import CLOSE_SECONDS, QUERY_SECONDS, SPARE_CONNECTIONS, Connection, Driver, PooledConnection

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncConnection

IDLE_SECONDS = 28_800
OUTAGE_CODES = {
    *(1040, 1203, 1226),  # too many connections
    *(1205, 1213),  # a lock timeout, a deadlock
    *(1047, 1053, 1290, 1792, 1836),  # not ready, shutting down or read-only, as in a failover
    *(1036, 1874),  # a table or InnoDB is read-only
    *(3, 1021, 1026, 1030, 1114, 1180, 1598, 3675),  # a write or a commit failed, as on a full disk
    *(1158, 1159, 1160, 1161, 1317, 1927, 2002, 2003, 2006, 2013, 2055, 4031),  # lost, killed or idle too long
}


class _Connection(PooledConnection):
    def __init__(self, raw: Any, limits: str) -> None:
        self._raw, self._cursor, self._limits = raw, raw.cursor(), limits

    async def fetch(self, sql: str, values: Sequence[Any]) -> list[Any]:
        await self.execute(sql, values)
        return list(await self._cursor.fetchall())

    async def execute(self, sql: str, values: Sequence[Any]) -> int:
        async with asyncio.timeout(QUERY_SECONDS):
            return int(await self._cursor.execute(sql, tuple(values)))

    async def execute_many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        async with asyncio.timeout(QUERY_SECONDS):
            await self._cursor.executemany(sql, [tuple(row) for row in rows])

    async def begin(self) -> None:
        await self.execute(self._limits, ())
        await self.execute("BEGIN", ())

    async def end(self, how: str) -> None:
        await self.execute(how, ())
        await self.execute(f"SET wait_timeout = {IDLE_SECONDS}", ())

    def discard(self) -> None:
        self._raw.close()


def _tls(url: URL) -> ssl.SSLContext | None:
    """By `?ssl-mode=` and `?ssl-ca=`, as MySQL's own clients read them.

    Other clients have words of their own, such as `ssl=true` and `sslaccept=strict`. None may end in plain text.
    """
    query = {name.lower().replace("-", "").replace("_", ""): str(value) for name, value in url.query.items()}
    asked = any(re.search("ssl|tls", name) and value.lower() not in ("false", "0") for name, value in query.items())
    usual = "verify_ca" if "sslca" in query else "verify_identity" if asked else "disabled"
    mode = query.get("sslmode", usual).lower()
    if mode.startswith(("disable", "prefer")):
        return None
    try:
        context = ssl.create_default_context(cafile=query.get("sslca"))
    except OSError as error:
        raise ConfigurationError(f"The ssl-ca file of TREADLE_DATABASE_URL cannot be used: {error}") from None
    context.check_hostname = not mode.startswith("require") and mode not in ("verify_ca", "verify-ca")
    if mode.startswith("require"):
        context.verify_mode = ssl.CERT_NONE
    return context


class MySQLDriver(Driver):
    dialect = MySQLDialect(paramstyle="format")
    tables_query = "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE()"

    def __init__(self, url: URL, pool_size: int, lock_seconds: int) -> None:
        self.label, self.pool_size = url.set(query={}).render_as_string(), pool_size
        self._max_connections = pool_size + SPARE_CONNECTIONS
        # MySQL has no timeout for idle transactions alone, so the session's stands in for the while.
        self._limits = (
            f"SET wait_timeout = {lock_seconds}, net_read_timeout = {lock_seconds}, "
            f"innodb_lock_wait_timeout = {lock_seconds + 2}"
        )
        self._address: dict[str, Any] = {
            "host": url.host or "localhost",
            "port": url.port or 3306,
            "unix_socket": url.query.get("unix_socket") or url.query.get("socket"),
            "user": url.username,
            "password": (url.password or "").encode(),  # the driver would encode text as Latin-1
            "database": url.database,
            "charset": "utf8mb4",
            "ssl": _tls(url),
        }

    async def open(self) -> None:
        self._pool = await asyncmy.create_pool(
            maxsize=self._max_connections,
            pool_recycle=IDLE_SECONDS // 2,
            autocommit=True,
            init_command="SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED",
            **self._address,
        )

    async def close(self) -> None:
        self._pool.terminate()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._pool.wait_closed(), CLOSE_SECONDS)

    @asynccontextmanager
    async def connect(self, transaction: bool) -> AsyncIterator[Connection]:
        async with asyncio.timeout(QUERY_SECONDS):
            raw = await self._pool.acquire()
        try:
            async with _Connection(raw, self._limits).in_use(transaction) as connection:
                yield connection
        finally:
            self._pool.release(raw)

    def is_outage(self, error: Exception) -> bool:
        if isinstance(error, OSError | asyncmy.errors.InterfaceError):
            return True
        return isinstance(error, asyncmy.errors.MySQLError) and bool(error.args) and error.args[0] in OUTAGE_CODES

    @asynccontextmanager
    async def migrating(self) -> AsyncIterator["AsyncConnection"]:
        from sqlalchemy.ext.asyncio import create_async_engine

        engine = create_async_engine("mysql+asyncmy://", poolclass=NullPool, connect_args=self._address)
        async with engine.begin() as connection:
            await connection.exec_driver_sql("SELECT GET_LOCK(SHA2(CONCAT('treadle.', DATABASE()), 224), 3600)")
            yield connection
