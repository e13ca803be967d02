"""SQLite: one connection that writes and one that reads."""

import asyncio
import sqlite3
import time
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout
from sqlalchemy import URL, NullPool
from sqlalchemy.dialects.sqlite.base import SQLiteDialect

from ...core.errors import Unavailable
from ...core.functions import call_function
from .base import Connection, Driver
from .daemon_thread import DaemonThread

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncConnection

BUSY_SECONDS, BUSY_POLL_SECONDS = 10, 0.002
OUTAGE_CODES = {
    *(sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED),
    *(sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY),
}


def make_private_folder(folder: Path) -> None:
    with suppress(FileExistsError):
        folder.mkdir(mode=0o700, parents=True)
        (folder / ".gitignore").write_text("*\n")  # users' messages must not end up in a commit


class _Connection(Connection):
    """A connection, with a thread for the calls that would block the loop."""

    def __init__(self, path: Path, busy_seconds: float) -> None:
        self._raw = sqlite3.connect(path, timeout=busy_seconds, isolation_level=None, check_same_thread=False)
        self._thread = DaemonThread("treadle-sqlite")

    async def close(self) -> None:
        await self._thread.run(self._raw.close)
        self._thread.stop()


class _Reader(_Connection):
    async def fetch(self, sql: str, values: Sequence[Any]) -> Iterable[Any]:
        return await self._thread.run(lambda: self._raw.execute(sql, values).fetchall())

    async def execute(self, sql: str, values: Sequence[Any]) -> int:
        return await self._thread.run(lambda: self._raw.execute(sql, values).rowcount)

    async def execute_many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        await self._thread.run(lambda: self._raw.executemany(sql, rows).close())


class _Writer(_Connection):
    """Runs its statements on the loop, and only the commit, which waits for the disk, in a thread.

    A transaction thus never gives the loop away while it holds the file's lock. If it did, a program that then
    blocked or stopped that loop, as `input()` and `run_sync` do, would lock every other writer out.
    """

    async def commit(self) -> None:
        await self._thread.run(self._raw.commit)

    async def rollback(self) -> None:
        await self._thread.run(self._raw.rollback)

    async def fetch(self, sql: str, values: Sequence[Any]) -> Iterable[Any]:
        return self._raw.execute(sql, values).fetchall()

    async def execute(self, sql: str, values: Sequence[Any]) -> int:
        return self._raw.execute(sql, values).rowcount

    async def execute_many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        self._raw.executemany(sql, rows)

    async def when_free(self, sql: str) -> None:
        """SQLite's own waiting for a lock would block the loop."""
        deadline = time.monotonic() + BUSY_SECONDS
        while True:
            try:
                await self.fetch(sql, ())
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
            await asyncio.sleep(BUSY_POLL_SECONDS)


class SQLiteDriver(Driver):
    dialect = SQLiteDialect(paramstyle="qmark")
    tables_query = "SELECT name FROM sqlite_master WHERE type = 'table'"

    def __init__(self, path: Path) -> None:
        self._path = path.expanduser().absolute()
        self.label = str(self._path)
        self._one_writer = asyncio.Lock()
        self._scrubs = 0
        self._first_process = FileLock(f"{self._path}.lock", thread_local=False)

    async def open(self) -> None:
        make_private_folder(self._path.parent)
        if not self._path.exists():
            self._path.touch(0o600)
        self._writer = _Writer(self._path, busy_seconds=0)
        try:
            await self._writer.when_free("PRAGMA journal_mode = WAL")
        except BaseException:
            await self._writer.close()
            raise
        self._reader = _Reader(self._path, BUSY_SECONDS)
        # The system frees this lock when its holder dies, so the next holder need not wait out a lease.
        # Any other process on the file works by leases, as replicas do.
        with suppress(Timeout):
            self._first_process.acquire(blocking=False)
            self.is_first = True

    async def close(self) -> None:
        await self._reader.close()
        await self._writer.close()
        self._first_process.release()

    @asynccontextmanager
    async def connect(self, transaction: bool) -> AsyncIterator[Connection]:
        if not transaction:
            yield self._reader
            return
        async with self._one_writer:
            try:
                await self._writer.when_free("BEGIN IMMEDIATE")
                yield self._writer
                await self._writer.commit()
            except BaseException:
                await self._writer.rollback()
                raise

    @asynccontextmanager
    async def connect_aside(self) -> AsyncIterator[Connection]:
        reader = _Reader(self._path, BUSY_SECONDS)
        try:
            yield reader
        finally:
            await reader.close()

    async def scrub(self) -> None:
        """Nothing is deleted while one is under way, so it also does for all who ask before it ends."""
        asked_after = self._scrubs
        async with self._one_writer:
            if self._scrubs == asked_after:
                await call_function(self._rewrite)
                self._scrubs += 1

    def _rewrite(self) -> None:
        """`secure_delete` would not reach what was deleted before it was on, so the whole file is written anew."""
        with closing(sqlite3.connect(self._path, timeout=BUSY_SECONDS, isolation_level=None)) as connection:
            connection.execute("VACUUM")
            is_blocked, *_ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        if is_blocked:
            raise Unavailable("SQLite's log cannot be emptied while another program is reading the database.")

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
