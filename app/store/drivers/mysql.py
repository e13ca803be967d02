"""MySQL and MariaDB."""

import asyncio
import re
import ssl
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import asyncmy
from sqlalchemy import URL, NullPool
from sqlalchemy.dialects.mysql.base import MySQLDialect

from ...core.errors import ConfigurationError
from .base import CLOSE_SECONDS, QUERY_SECONDS, SPARE_CONNECTIONS, Connection, Driver, PooledConnection

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncConnection

IDLE_SECONDS = 28_800
TLS_MODES = "disable", "prefer", "require", "verify_ca", "verify_identity"  # each is stricter than the last
UPSERT = " ON DUPLICATE KEY UPDATE "
REFUSED_LOGIN_CODES = 1044, 1045, 1049  # no rights, a wrong password, no such database
UNWRITABLE_CODES = {
    *(1036, 1290, 1792, 1836, 1874),  # the server, a table or InnoDB is read-only, as in a failover
    *(3, 1021, 1026, 1030, 1114, 1180, 1598, 3675),  # a write or a commit failed, as on a full disk
}
OUTAGE_CODES = {
    *(1040, 1203, 1226),  # too many connections
    *(1205, 1213),  # a lock timeout, a deadlock
    *(1047, 1053),  # not ready, or shutting down
    *UNWRITABLE_CODES,
    *(1158, 1159, 1160, 1161, 1317, 1927, 2002, 2003, 2006, 2013, 2055, 4031),  # lost, killed or idle too long
}


class _Connection(PooledConnection):
    def __init__(self, raw: Any, limits: str, has_row_aliases: bool) -> None:
        self._raw, self._cursor, self._limits = raw, raw.cursor(), limits
        self._has_row_aliases = has_row_aliases

    def _spelled(self, sql: str) -> str:
        return _with_row_alias(sql) if self._has_row_aliases and UPSERT in sql and "VALUES(" in sql else sql

    async def fetch(self, sql: str, values: Sequence[Any]) -> list[Any]:
        await self.execute(sql, values)
        return list(await self._cursor.fetchall())

    async def execute(self, sql: str, values: Sequence[Any]) -> int:
        async with asyncio.timeout(QUERY_SECONDS):
            return int(await self._cursor.execute(self._spelled(sql), tuple(values)))

    async def execute_many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        async with asyncio.timeout(QUERY_SECONDS):
            await self._cursor.executemany(self._spelled(sql), [tuple(row) for row in rows])

    async def begin(self) -> None:
        await self.execute(self._limits, ())
        await self.execute("BEGIN", ())

    async def end(self, how: str) -> None:
        await self.execute(how, ())
        await self.execute(f"SET wait_timeout = {IDLE_SECONDS}", ())

    def discard(self) -> None:
        self._raw.close()


@lru_cache(maxsize=64)
def _with_row_alias(sql: str) -> str:
    """MySQL logs a warning for each `VALUES(column)` in an upsert, and MariaDB knows no other spelling."""
    insert, clause, update = sql.partition(UPSERT)
    return insert + " AS new" + clause + re.sub(r"\bVALUES\(([\w`]+)\)", r"new.\1", update)


def _tls_mode(query: dict[str, str]) -> str:
    """The strictest of `TLS_MODES` that any option asks for.

    MySQL's own clients have `ssl-mode`. Others have words of their own, such as `ssl=true` and `sslaccept=strict`.
    """
    switches = {
        name: value.lower() not in ("false", "0") for name, value in query.items() if re.search("ssl|tls", name)
    }
    if switches.get("sslverifyidentity") or query.get("sslaccept", "").lower() == "strict":
        return "verify_identity"
    has_ca = switches.get("sslca") or switches.get("sslverifycert")
    if named := query.get("sslmode", "").lower().replace("-", "_"):
        mode = next((each for each in TLS_MODES if named.startswith(each)), "verify_identity")
        return "verify_ca" if has_ca and mode in ("prefer", "require") else mode
    if any(switches.values()):
        return "verify_ca" if "sslca" in query else "verify_identity"
    return "disable" if switches or query.keys() & {"unixsocket", "socket"} else "prefer"


def _tls_context(mode: str, query: dict[str, str]) -> ssl.SSLContext | None:
    if mode == "disable":
        return None
    try:
        if mode.startswith("verify"):
            context = ssl.create_default_context(cafile=query.get("sslca"))
            context.check_hostname = mode == "verify_identity"
        else:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if "sslcert" in query:
            context.load_cert_chain(query["sslcert"], query.get("sslkey"))
    except OSError as error:
        detail = f"The ssl-ca file, ssl-cert or ssl-key of TREADLE_DATABASE_URL cannot be used: {error}"
        raise ConfigurationError(detail) from None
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
            "allow_public_key_retrieval": True,  # without TLS, MySQL's default login needs the server's key
        }
        query = {name.lower().replace("-", "").replace("_", ""): str(value) for name, value in url.query.items()}
        self._tls_mode = _tls_mode(query)
        self._tls = _tls_context(self._tls_mode, query)

    async def _greet(self, tls: ssl.SSLContext | None) -> str:
        """The server's version. If this way in works, later connections use it."""
        async with asyncio.timeout(QUERY_SECONDS):
            raw = await asyncmy.connect(**self._address | {"ssl": tls})
        self._address["ssl"] = tls
        await raw.ensure_closed()
        return str(raw.get_server_info())

    async def _probe(self) -> None:
        """Learn whether the server speaks TLS, and which SQL."""
        try:
            version = await self._greet(self._tls)
        except (OSError, asyncmy.errors.MySQLError) as error:
            if self._tls_mode != "prefer" or (error.args and error.args[0] in REFUSED_LOGIN_CODES):
                raise
            version = await self._greet(None)
            with suppress(OSError, asyncmy.errors.MySQLError):  # it may only have been starting, and speak TLS now
                await self._greet(self._tls)
        release = tuple(map(int, re.findall(r"\d+", version)[:3]))
        self._has_row_aliases = "MariaDB" not in version and release >= (8, 0, 20)
        # Both stop a recursive query after 1,000 steps, and a fork may have more ancestors than that.
        depth = "max_recursive_iterations" if "MariaDB" in version else "cte_max_recursion_depth"
        self._setup = f"SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED; SET SESSION {depth} = {2**32 - 1}"

    async def open(self) -> None:
        await self._probe()
        self._pool = await asyncmy.create_pool(
            maxsize=self._max_connections,
            pool_recycle=IDLE_SECONDS // 2,
            autocommit=True,
            init_command=self._setup,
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
            async with _Connection(raw, self._limits, self._has_row_aliases).in_use(transaction) as connection:
                yield connection
        finally:
            self._pool.release(raw)

    def is_outage(self, error: Exception) -> bool:
        if isinstance(error, OSError | asyncmy.errors.InterfaceError):
            return True
        return isinstance(error, asyncmy.errors.MySQLError) and bool(error.args) and error.args[0] in OUTAGE_CODES

    def cannot_write(self, error: BaseException | None) -> bool:
        return bool(error and error.args and error.args[0] in UNWRITABLE_CODES)

    @asynccontextmanager
    async def migrating(self) -> AsyncIterator["AsyncConnection"]:
        from sqlalchemy.ext.asyncio import create_async_engine

        if "ssl" not in self._address:
            await self._probe()
        engine = create_async_engine("mysql+asyncmy://", poolclass=NullPool, connect_args=self._address)
        async with engine.begin() as connection:
            await connection.exec_driver_sql("SELECT GET_LOCK(SHA2(CONCAT('treadle.', DATABASE()), 224), 3600)")
            yield connection
