"""What the drivers make of an address, and of a database that cannot write."""

import asyncio
import subprocess
from contextlib import closing, suppress
from itertools import count
from pathlib import Path

import pytest

from tests.store.test_opening import certify, opened
from tests.support.servers import free_port, require
from tests.support.service import ok
from treadle import Agent, Settings
from treadle.attachments import open_blobs
from treadle.core.errors import ConfigurationError, Unavailable
from treadle.store import secrets
from treadle.testing import ScriptedModel


async def reachable(url):
    async with opened(url) as database:
        return await database.is_reachable()


async def test_mysql_never_goes_in_plain_text_where_the_address_asks_for_tls(mariadb):
    url = mariadb.new_database()
    assert await reachable(f"{url}?useSSL=false") and await reachable(f"{url}?ssl-mode=DISABLED")
    for query in "ssl-mode=REQUIRED", "ssl=true", "tls=true", "sslaccept=strict", 'ssl={"rejectUnauthorized":true}':
        with pytest.raises(ConfigurationError, match="Cannot open the database"):
            await reachable(f"{url}?{query}")
    with pytest.raises(ConfigurationError, match="ssl-ca file"):
        await reachable(f"{url}?ssl-ca=absent.pem")


async def test_mysql_takes_any_password_and_a_socket(mariadb):
    name, socket = mariadb.new_database().rpartition("/")[2], mariadb.sql("SELECT @@socket")
    mariadb.sql(f"SET NAMES utf8mb4; GRANT ALL ON {name}.* TO zoe@localhost IDENTIFIED BY 'é€'")
    assert await reachable(f"mysql://zoe:é€@127.0.0.1:9/{name}?unix_socket={socket}")


async def test_git_ignores_a_data_folder_that_treadle_made_and_no_other(tmp_path):
    def git(*arguments):
        return subprocess.run([require("git"), *arguments], cwd=tmp_path, check=True, capture_output=True).stdout

    git("init")
    (upload := tmp_path / "mine.txt").write_text("Mine.")
    await reachable(f"sqlite:///{tmp_path / 'made' / 'a.db'}")
    await open_blobs(Settings(data_dir=tmp_path / "also made", _env_file=None)).put("a/original", upload)
    assert git("status", "--short") == b"?? mine.txt\n"

    await reachable(f"sqlite:///{tmp_path / 'a.db'}")
    assert b"mine.txt" in git("status", "--short")


@pytest.mark.slow
async def test_mysql_itself_logs_in_from_cold_and_prefers_tls(mysql):
    name = mysql.new_database(empty=True).rpartition("/")[2]
    for user, query, is_encrypted in ("ann", "", True), ("bob", "?ssl-mode=DISABLED", False):
        mysql.sql(f"CREATE USER {user} IDENTIFIED BY 'secret'; GRANT ALL ON {name}.* TO {user}")
        url = f"mysql://{user}:secret@127.0.0.1:{mysql.port}/{name}{query}"
        async with opened(url) as database, database.driver.connect(transaction=False) as connection:
            [(_, cipher)] = await connection.fetch("SHOW STATUS LIKE 'Ssl_cipher'", ())
        assert bool(cipher) == is_encrypted
    with pytest.raises(ConfigurationError, match="Access denied"):
        await reachable(f"mysql://ann:wrong@127.0.0.1:{mysql.port}/{name}")


@pytest.mark.slow
async def test_mysql_itself_is_checked_as_far_as_any_option_asks(mysql, tmp_path):
    url, own = mysql.new_database(), Path(mysql.sql("SELECT @@datadir"), "ca.pem")
    certify(tmp_path)
    assert await reachable(f"{url}?ssl-mode=REQUIRED") and await reachable(f"{url}?ssl-mode=REQUIRED&ssl-ca={own}")
    for query in (
        f"ssl-mode=REQUIRED&ssl-ca={tmp_path / 'server.crt'}",
        "sslmode=require&sslaccept=strict",
        "ssl-mode=PREFERRED&ssl_verify_cert=true",
        f"ssl_ca={own}&ssl_verify_identity=true",  # its certificate names no host
    ):
        with pytest.raises(ConfigurationError, match="certificate verify failed"):
            await reachable(f"{url}?{query}")


@pytest.mark.slow
async def test_mysql_itself_is_not_left_in_plain_text_by_one_lost_connection(mysql):
    numbers = count()

    async def pipe(reader, writer):
        with closing(writer), suppress(OSError):
            while data := await reader.read(2**16):
                writer.write(data)

    async def lose_the_first(reader, writer):
        if next(numbers):
            server_reader, server_writer = await asyncio.open_connection("127.0.0.1", mysql.port)
            await asyncio.gather(pipe(reader, server_writer), pipe(server_reader, writer))
        writer.close()

    with closing(await asyncio.start_server(lose_the_first, "127.0.0.1", port := free_port())):
        url = mysql.new_database().replace(f":{mysql.port}/", f":{port}/")
        async with opened(url) as database, database.driver.connect(transaction=False) as connection:
            [(_, cipher)] = await connection.fetch("SHOW STATUS LIKE 'Ssl_cipher'", ())
    assert cipher


@pytest.mark.slow
def test_mysql_itself_adds_up_usage_without_warnings(mysql, serve, caplog):
    api = serve(Agent(model=ScriptedModel.answering(lambda request: "Hello.")), database_url=mysql.new_database())
    spent = [api.run("Hi")["run"]["usage"]["total_tokens"] for _ in range(3)]
    [day] = ok(api.get("/usage"))["data"]
    assert (day["runs"], day["total_tokens"]) == (3, sum(spent))
    assert not [record.message for record in caplog.records if record.name.startswith("asyncmy")]


async def write_after(database, statement):
    async with database.driver.connect(transaction=True) as connection:
        await connection.fetch(statement, ())
    async with database.transaction() as db:
        for number in range(2000):
            await secrets.get_or_create(db, f"secret {number}")


async def test_a_read_only_database_is_an_outage(database_url):
    statement = {
        "sqlite": "PRAGMA query_only = ON",
        "postgres": "SET default_transaction_read_only = on",
        "mysql": "SET SESSION TRANSACTION READ ONLY",
    }[database_url.partition(":")[0]]
    async with opened(database_url) as database:
        with pytest.raises(Unavailable, match=r"(?i)read.?only"):
            await write_after(database, statement)


async def test_a_full_sqlite_database_is_an_outage(tmp_path):
    async with opened(f"sqlite:///{tmp_path / 'a.db'}") as database:
        with pytest.raises(Unavailable, match="full"):
            await write_after(database, "PRAGMA max_page_count = 1")


async def test_a_full_mariadb_table_is_an_outage(mariadb):
    async with opened(mariadb.new_database()) as database:
        with pytest.raises(Unavailable, match="full"):
            await write_after(
                database,
                "CREATE OR REPLACE TABLE treadle_secrets (name CHAR(255) PRIMARY KEY, value CHAR(255))"
                " ENGINE = MEMORY MAX_ROWS = 1",
            )
