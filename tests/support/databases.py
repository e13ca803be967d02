"""Real PostgreSQL, MariaDB and MySQL servers."""

import asyncio
import json
import os
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from treadle import Settings
from treadle.store import leases
from treadle.store.migrate import open_database

from .servers import IS_ROOT, free_port, missing, require, running, scratch_folder


def _run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, errors="replace", check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def on_database(url, act):
    """The result of `await act(database)`, past the service. Opening the database migrates it."""

    async def run():
        database = await open_database(Settings(database_url=url, _env_file=None))
        try:
            return await act(database)
        finally:
            await database.driver.close()

    with ThreadPoolExecutor() as pool:  # the caller may be an async test
        return pool.submit(asyncio.run, run()).result()


def migrate(url):
    assert on_database(url, lambda database: database.is_reachable())
    return url


def end_leases(url, agent=None):
    """Of every process, or of those that serve this agent, as if they had been silent for that long."""

    async def end(database):
        async with database.transaction() as db:
            for worker in await leases.living(db):
                if not agent or agent in json.loads(worker.agents):
                    await leases.leave(db, worker.id)

    on_database(url, end)


class Postgres:
    def __init__(self, folder, durable, programs=None):
        newest_first = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        self._bin = programs or Path(require("pg_ctl", *newest_first)).parent
        self._folder, self._fsync, self.port = folder, "on" if durable else "off", free_port()
        self._tool("initdb", "-D", folder / "data", "-A", "trust", "-E", "UTF8", "-U", "postgres", "--no-sync")

    def _tool(self, name, *arguments):
        return _run(self._bin / name, *arguments, user="postgres" if IS_ROOT else None, cwd=self._folder)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k {self._folder} -c fsync={self._fsync} -c max_connections=200"
        self._tool("pg_ctl", "start", "-D", self._folder / "data", "-o", options, "-l", self._folder / "log")

    def stop(self, mode="immediate"):
        self._tool("pg_ctl", "stop", "-D", self._folder / "data", "-m", mode)

    @property
    def pid(self):
        return int((self._folder / "data" / "postmaster.pid").read_text().split()[0])

    def sql(self, query, database="postgres"):
        return self._tool("psql", "-h", "127.0.0.1", "-p", self.port, "-U", "postgres", "-qAt", database, "-c", query)

    @cached_property
    def _template(self):
        return migrate(self.new_database(empty=True))

    def new_database(self, empty=False):
        """Unless it must be `empty`, it is a copy of one that has been migrated."""
        return self.copy_of("template1" if empty else self._template)

    def copy_of(self, url):
        name = f"test_{uuid.uuid4().hex}"
        self.sql(f"CREATE DATABASE {name} TEMPLATE {url.rpartition('/')[2]}")
        return f"postgres://postgres@127.0.0.1:{self.port}/{name}"


@contextmanager
def postgres_server(durable=False, programs=None):
    """`durable` keeps PostgreSQL's own default of syncing each commit, which tests do without."""
    with scratch_folder() as folder:
        server = Postgres(folder, durable, programs)
        server.start()
        try:
            yield server
        finally:
            server.stop()


def pgvector_server(durable=False):
    """A PostgreSQL that has pgvector, which Debian's lacks."""
    if not (programs := os.environ.get("TREADLE_TEST_PGVECTOR")):
        missing("a PostgreSQL with pgvector (TREADLE_TEST_PGVECTOR names the folder of its programs)")
    return postgres_server(durable, Path(programs))


class MariaDB:
    """Or MySQL, which speaks the same protocol."""

    def __init__(self, port, client="mariadb"):
        self.port, self._client = port, require(client)

    def sql(self, query):
        return _run(self._client, "--no-defaults", "-h", "127.0.0.1", "-P", self.port, "-uroot", "-Ne", query)

    @cached_property
    def _template(self):
        """These servers cannot copy a database, so this is SQL that copies a migrated one's tables."""
        name = migrate(self.new_database(empty=True)).rpartition("/")[2]
        copy = "CREATE TABLE {0} LIKE {1}.{0}; INSERT INTO {0} SELECT * FROM {1}.{0};"
        return "".join(copy.format(table, name) for table in self.sql(f"SHOW TABLES FROM {name}").split())

    def new_database(self, empty=False):
        """Unless it must be `empty`, it is a copy of one that has been migrated."""
        name = f"test_{uuid.uuid4().hex}"
        self.sql(f"CREATE DATABASE {name}; USE {name}; {'' if empty else self._template}")
        return f"mysql://root@127.0.0.1:{self.port}/{name}"


@contextmanager
def mariadb_server():
    program, install, port = require("mariadbd"), require("mariadb-install-db"), free_port()
    with scratch_folder() as folder:
        # A server that starts clears its `tmpdir`, so it cannot share one.
        folders = [f"--datadir={folder / 'data'}", f"--tmpdir={folder}"]
        unsynced = ["--debug-no-sync", "--innodb-flush-log-at-trx-commit=0", "--innodb-file-per-table=0"]
        common = ["--no-defaults", *folders, *unsynced, *(["--user=root"] if IS_ROOT else [])]
        _run(install, *common, "--auth-root-authentication-method=normal", "--skip-test-db")
        address = ["--bind-address=127.0.0.1", f"--port={port}", f"--socket={folder / 'socket'}"]
        with running([program, *common, *address], port, folder / "log"):
            yield MariaDB(port)


@contextmanager
def mysql_server():
    program, port = require("mysqld"), free_port()
    if "MariaDB" in _run(program, "--version"):
        missing("MySQL itself")
    with scratch_folder() as folder:
        common = [program, "--no-defaults", f"--datadir={folder / 'data'}", *(["--user=root"] if IS_ROOT else [])]
        _run(*common, "--initialize-insecure")
        address = ["--bind-address=127.0.0.1", f"--port={port}", f"--socket={folder / 'socket'}", "--mysqlx=OFF"]
        with running([*common, *address, "--innodb-flush-log-at-trx-commit=0", "--skip-log-bin"], port, folder / "log"):
            yield MariaDB(port, client="mysql")
