"""`treadle backup` and `treadle restore`."""

import itertools
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from zipfile import ZipFile

import pytest

from tests.attachments.uploads import about, upload
from tests.support.servers import wait_until
from tests.support.service import ok
from tests.transfer.commands import treadle
from tests.transfer.desk import KEY, Desk, check_that_it_carries_on, populate, signed_in
from treadle import Agent
from treadle.testing import ScriptedModel


def sql(folder, statement):
    with closing(sqlite3.connect(folder / "treadle.db", isolation_level=None)) as database:
        return database.execute(statement).fetchall()


def test_a_backup_under_load_restores_whole_and_a_paused_run_continues(serve, tmp_path):
    def churn():
        for number in itertools.count():
            api.run(about(upload(api, b"Notes.", "notes.txt")), f"load-{number}")
            if number:
                ok(api.delete(f"/threads/load-{number - 1}"), 204)
            rounds.append(number)
            if stop.is_set():
                return

    with Desk() as desk, ThreadPoolExecutor() as pool:
        populate(api := signed_in(serve(desk.agent(), api_keys=[KEY])))
        sql(tmp_path / "data", "CREATE TABLE unforeseen AS SELECT 7")
        stop, rounds, names = threading.Event(), [], []
        load = pool.submit(churn)
        try:
            wait_until(lambda: rounds or load.done(), "the load to begin")
            while len(names) < 5 or (len(rounds) < 4 and not load.done()):
                names.append(tmp_path / f"copy-{len(names)}")
                assert "Backed up" in treadle("backup", f"{names[-1]}.zip", data_dir=tmp_path / "data")
        finally:
            stop.set()
        load.result()

        for folder in names[-10:]:
            assert "Restored" in treadle("restore", f"{folder}.zip", data_dir=folder)
            assert sql(folder, "PRAGMA integrity_check") == [("ok",)]
            assert sql(folder, "SELECT * FROM unforeseen") == [(7,)]
            stored = {(path.parent.name,) for path in folder.glob("attachments/*/original")}
            assert stored == set(sql(folder, "SELECT id FROM treadle_attachments WHERE ready"))
        private = [folder, folder.with_suffix(".zip"), folder / "treadle.db", *folder.glob("attachments/**/*")]
        assert not any(path.stat().st_mode & 0o077 for path in private)
        check_that_it_carries_on(signed_in(serve(desk.agent(), api_keys=[KEY], data_dir=folder)), desk)


@pytest.fixture
def archive(serve, tmp_path):
    upload(serve(Agent(model=ScriptedModel())), b"A file's own words.", "notes.txt")
    assert "and 1 file" in treadle("backup", tmp_path / "backup", data_dir=tmp_path / "data")
    return tmp_path / "backup"


def test_nothing_is_overwritten_and_a_lost_file_is_named(archive, tmp_path):
    data = tmp_path / "data"
    assert "overwrites nothing" in treadle("restore", archive, data_dir=data)
    assert "is not a backup" in treadle("backup", data / "treadle.db", data_dir=data)
    assert "There is no database" in treadle("backup", archive, data_dir=tmp_path / "typo")
    (tmp_path / "treadle.db-wal").touch()
    assert "-wal exists" in treadle("restore", archive, data_dir=tmp_path)

    (lost := next(data.glob("attachments/*/original"))).unlink()
    assert f"lacks {lost.parent.name}" in treadle("backup", archive, data_dir=data)


def test_a_damaged_or_newer_backup_restores_nothing(archive, tmp_path):
    def refusal():
        said = treadle("restore", archive, data_dir=tmp_path / "new")
        assert [path.name for path in tmp_path.glob("new/*")] in ([], [".gitignore"])
        return said

    whole = archive.read_bytes()
    for damaged in whole[:-100], whole.replace(b"own words", b"own wordz"), b"Not an archive.":
        archive.write_bytes(damaged)
        assert "nothing was written" in refusal()
    with ZipFile(archive, "w") as other:
        other.writestr("treadle.db", "Not a database." * 100)
    assert "not a database" in refusal()
    sql(tmp_path / "data", "UPDATE treadle_version SET version_num = '9999'")
    treadle("backup", archive, data_dir=tmp_path / "data")
    assert "newer release" in refusal()


@pytest.mark.parametrize(
    ("settings", "to_back_up", "to_restore"),
    [
        ({"database_url": "postgres://me:hunter2@127.0.0.1:9/db"}, "pg_dump", "pg_restore"),
        ({"database_url": "mysql://me:hunter2@127.0.0.1:9/db"}, "mysqldump", "mysql --host"),
        ({"s3_bucket": "mine"}, "aws s3 sync s3://mine copy.files", "aws s3 sync copy.files s3://mine"),
    ],
)
def test_other_stores_are_given_their_own_commands(settings, to_back_up, to_restore):
    for action, command in ("backup", to_back_up), ("restore", to_restore):
        said = treadle(action, "copy", **settings)
        assert "Refused" in said and command in said and "hunter2" not in said
