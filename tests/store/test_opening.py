"""Opening a database: its address, its schema, and what is refused."""

import asyncio
import os
import socket
import subprocess
import sys
import traceback
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from tests.support.servers import free_port, require, wait_until
from treadle import Settings
from treadle.core.errors import ConfigurationError
from treadle.store.drivers import driver_for
from treadle.store.migrate import known_revisions, open_database, stored_revision
from treadle.store.schema import VERSION_TABLE
from treadle.store.tables import metadata

OPEN_ON_CUE = """
import asyncio, sys, alembic.command
from treadle.settings import Settings
from treadle.store.migrate import open_database

async def main():
    await (await open_database(Settings(database_url=sys.argv[1], _env_file=None))).driver.close()

print(flush=True)
input()
asyncio.run(main())
"""


def settings(url):
    return Settings(database_url=url, _env_file=None)


@asynccontextmanager
async def opened(url):
    database = await open_database(settings(url))
    try:
        yield database
    finally:
        await database.driver.close()


async def differences_from_schema(url):
    def compare(connection):
        return compare_metadata(MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE}), metadata)

    async with driver_for(settings(url)).migrating() as connection:
        return await connection.run_sync(compare)


async def test_the_migrations_equal_the_schema(empty_database_url):
    assert await differences_from_schema(empty_database_url)
    async with opened(empty_database_url) as database:
        assert await stored_revision(database) == known_revisions()[-1]
    assert await differences_from_schema(empty_database_url) == []


async def test_processes_that_start_together_on_an_empty_database_all_come_up(empty_database_url):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = sys.executable, "-c", OPEN_ON_CUE, empty_database_url
    processes = [await asyncio.create_subprocess_exec(*command, **pipes) for _ in range(2)]
    for process in processes:
        await process.stdout.readline()
    outputs = await asyncio.gather(*(process.communicate(b"\n") for process in processes))
    assert [process.returncode for process in processes] == [0, 0], outputs
    assert await differences_from_schema(empty_database_url) == []


async def test_a_database_from_a_newer_release_is_refused_untouched(empty_database_url):
    driver = driver_for(settings(empty_database_url))
    async with driver.migrating() as connection:
        await connection.exec_driver_sql(f"CREATE TABLE {VERSION_TABLE} (version_num VARCHAR(32) PRIMARY KEY)")
        await connection.exec_driver_sql(f"INSERT INTO {VERSION_TABLE} VALUES ('9999')")

    with pytest.raises(ConfigurationError, match="schema 9999, from a newer release"):
        await open_database(settings(empty_database_url))
    async with driver.migrating() as connection:
        assert list(await connection.exec_driver_sql(driver.tables_query)) == [(VERSION_TABLE,)]
        assert list(await connection.exec_driver_sql(f"SELECT * FROM {VERSION_TABLE}")) == [("9999",)]


@pytest.mark.parametrize("scheme", ["postgres", "mysql"])
@pytest.mark.parametrize(
    "rest", ["me:hunter2@{}/db", "me:a@hunter2@{}/db", "me:a#b/hunter2@{}/db", "me@{}/db?password=hunter2"]
)
async def test_an_unreachable_database_is_named_without_its_password(scheme, rest):
    address = f"127.0.0.1:{free_port()}"
    with pytest.raises(ConfigurationError, match=f"Cannot open the database at .*@{address}/db") as refusal:
        await open_database(settings(f"{scheme}://{rest.format(address)}"))
    assert "hunter2" not in "".join(traceback.format_exception(refusal.value))


@pytest.mark.parametrize(
    "url", ["127.0.0.1", "redis://127.0.0.1", "postgres://me:hunter2@127.0.0.1:x", "sqlite:///:memory:"]
)
async def test_an_address_that_is_no_database_is_refused_by_the_name_of_its_setting(url):
    with pytest.raises(ConfigurationError, match=r"^TREADLE_DATABASE_URL must be [^2]*$"):
        await open_database(settings(url))


async def test_postgres_addresses_work_as_hosts_print_them(postgres):
    rest = postgres.new_database().removeprefix("postgres://")
    for url in (
        f"postgresql+asyncpg://{rest}?ssl=disable",
        f" postgresql+psycopg://{rest}?sslmode=prefer&channel_binding=prefer\n",
        f"postgresql://{rest}?pgbouncer=true&connection_limit=1&connect_timeout=15&schema=public",
        f"postgres://{rest}?application_name=mine&options=-c%20work_mem%3D8MB",
    ):
        async with opened(url) as database:
            assert await database.is_reachable()


async def is_encrypted(url):
    async with opened(url) as database, database.driver.connect(transaction=False) as connection:
        [(encrypted,)] = await connection.fetch("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()", ())
        return encrypted


async def test_tls_is_never_weaker_than_the_address_asks(postgres, monkeypatch):
    url, folder = postgres.new_database(), Path(postgres.sql("SHOW data_directory"))
    checked = (
        *("sslmode=verify-full", "sslmode=verify-full&sslrootcert=system", "ssl=true"),
        *("channel_binding=require", "sslmode=require&channel_binding=require"),
    )
    for query in "sslmode=require", *checked:
        with pytest.raises(ConfigurationError, match="rejected SSL"):
            await open_database(settings(f"{url}?{query}"))

    certify(folder)
    try:
        set_tls(postgres, "on")
        assert await is_encrypted(f"{url}?sslmode=require")
        assert await is_encrypted(f"{url}?channel_binding=require&sslrootcert={folder / 'server.crt'}")
        for query in checked:
            with pytest.raises(ConfigurationError, match=r"certificate verify failed.*sslrootcert=FILE"):
                await open_database(settings(f"{url}?{query}"))
        monkeypatch.setenv("SSL_CERT_FILE", str(folder / "server.crt"))  # now the system trusts it
        for query in checked:
            assert await is_encrypted(f"{url}?{query}")
        with pytest.raises(ConfigurationError, match="mismatch"):
            await open_database(settings(f"{url.replace('127.0.0.1', 'localhost')}?sslmode=verify-full"))
    finally:
        set_tls(postgres, "off")


@pytest.mark.parametrize(
    "query",
    ["gssencmode=require", "channel_binding=require&sslmode=disable", "require_auth=md5", "connect_timeout=soon"],
)
async def test_a_postgres_option_that_cannot_be_honoured_is_refused_by_name(postgres, query):
    with pytest.raises(ConfigurationError, match=query.partition("=")[0]):
        await open_database(settings(f"{postgres.new_database()}?{query}"))


async def test_of_several_postgres_hosts_one_that_answers_and_can_write_is_used(postgres):
    name, down = postgres.new_database().rpartition("/")[2], f"127.0.0.1:{free_port()}"
    up = f"127.0.0.1:{postgres.port}"
    with socket.create_server(("127.0.0.1", 0)) as silent:
        for rest in (
            f"postgres:a,b@{down},{up}/{name}",
            f"postgres@/{name}?host={up}&host={down}",
            f"postgres@/{name}?host=127.0.0.1,127.0.0.1&port={silent.getsockname()[1]},{postgres.port}&connect_timeout=2",
        ):
            async with opened(f"postgres://{rest}") as database:
                assert await database.is_reachable()

    postgres.sql(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
    with pytest.raises(ConfigurationError, match=f"{down}: .*; {up}: .*read-write") as refusal:
        await open_database(settings(f"postgres://postgres:hunter2@{down},{up}/{name}"))
    assert "hunter2" not in str(refusal.value)
    with pytest.raises(ConfigurationError, match="several hosts"):
        await open_database(settings(f"mysql://me@{down},{down}/db"))


def certify(folder):
    key = folder / "server.key"
    request = "req -x509 -newkey rsa:2048 -nodes -keyout server.key -out server.crt"
    request += " -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([require("openssl"), *request.split()], cwd=folder, check=True, capture_output=True)
    os.chown(key, folder.stat().st_uid, -1)
    key.chmod(0o600)


def set_tls(postgres, state):
    postgres.sql(f"ALTER SYSTEM SET ssl = {state}")
    postgres.sql("SELECT pg_reload_conf()")
    wait_until(lambda: postgres.sql("SHOW ssl") == state, "PostgreSQL to reload")


async def test_tables_go_in_the_schema_that_was_asked_for_or_nowhere(postgres):
    postgres.sql("CREATE SCHEMA mine", url := postgres.new_database(empty=True))
    with pytest.raises(ConfigurationError, match="search_path"):
        await open_database(settings(f"{url}?schema=mine"))
    async with opened(f"{url}?search_path=mine"):
        assert postgres.sql("SELECT DISTINCT schemaname FROM pg_tables WHERE tablename ~ '^treadle'", url) == "mine"
