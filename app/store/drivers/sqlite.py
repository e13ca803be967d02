"""SQLite: one connection that writes and one that reads."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import aiosqlite
from filelock import AsyncFileLock, FileLock, Timeout
from sqlalchemy import URL, NullPool
from sqlalchemy.dialects.sqlite.base import SQLiteDialect

from .base import Connection, Driver

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncConnection

BUSY_SECONDS = 10
OUTAGE_CODES = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)


class _Connection(Connection):
    def __init__(self, raw: aiosqlite.Connection) -> None:
        self.raw = raw

    async def fetch(self, sql: str, values: Sequence[Any]) -> Iterable[Any]:
        return await self.raw.execute_fetchall(sql, values)

    async def execute(self, sql: str, values: Sequence[Any]) -> int:
        return (await self.raw.execute(sql, values)).rowcount

    async def execute_many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        await self.raw.executemany(sql, rows)


class SQLiteDriver(Driver):
    dialect = SQLiteDialect(paramstyle="qmark")
    tables_query = "SELECT name FROM sqlite_master WHERE type = 'table'"

    def __init__(self, path: Path) -> None:
        self._path = path.expanduser().absolute()
        self.label = str(self._path)
        self._one_writer = asyncio.Lock()
        self._first_process = FileLock(f"{self._path}.lock", thread_local=False)

    async def open(self) -> None:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self._path.exists():
            self._path.touch(0o600)
        self._writer = await self._open_connection()
        self._reader = await self._open_connection()
        # The system frees this lock when its holder dies, so the next holder need not wait out a lease.
        # Any other process on the file works by leases, as replicas do.
        with suppress(Timeout):
            self._first_process.acquire(blocking=False)
            self.is_first = True

    async def _open_connection(self) -> _Connection:
        raw = aiosqlite.connect(self._path, timeout=BUSY_SECONDS, isolation_level=None)
        raw._thread.daemon = True  # a script that never closes its store must still exit
        await raw
        try:
            # A change of journal mode fails, and does not wait, while another process makes the same change.
            async with AsyncFileLock(f"{self._path}.setup"):
                await raw.execute_fetchall("PRAGMA journal_mode = WAL")
        except BaseException:
            await raw.close()
            raise
        return _Connection(raw)

    async def close(self) -> None:
        await self._reader.raw.close()
        await self._writer.raw.close()
        self._first_process.release()

    @asynccontextmanager
    async def connect(self, transaction: bool) -> AsyncIterator[Connection]:
        if not transaction:
            yield self._reader
            return
        async with self._one_writer:
            try:
                await self._writer.execute("BEGIN IMMEDIATE", ())
                yield self._writer
                await self._writer.raw.commit()
            except BaseException:
                await self._writer.raw.rollback()
                raise

    def is_outage(self, error: Exception) -> bool:
        return isinstance(error, sqlite3.OperationalError) and error.sqlite_errorcode & 0xFF in OUTAGE_CODES

    @asynccontextmanager
    async def migrating(self) -> AsyncIterator["AsyncConnection"]:
        from sqlalchemy.ext.asyncio import create_async_engine

        url = URL.create("sqlite+aiosqlite", database=str(self._path))
        engine = create_async_engine(url, poolclass=NullPool, connect_args={"timeout": 60})
        async with engine.begin() as connection:
            await connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection
