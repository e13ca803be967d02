"""What MySQL's and SQLite's drivers make of an address."""

import subprocess

import pytest

from tests.store.test_opening import opened
from tests.support.servers import require
from treadle import Settings
from treadle.attachments import open_blobs
from treadle.core.errors import ConfigurationError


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
