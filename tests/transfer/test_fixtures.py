"""Data that earlier releases made."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from .commands import treadle
from .desk import KEY, check_that_it_carries_on, signed_in
from .make_fixtures import FIXTURES

pytestmark = pytest.mark.parametrize("release", sorted(path.name for path in FIXTURES.iterdir() if path.is_dir()))


def test_a_data_folder_opens_whole_and_carries_on(serve, desk, tmp_path, release):
    shutil.copytree(FIXTURES / release / "attachments", tmp_path / "data/attachments")
    with closing(sqlite3.connect(tmp_path / "data/treadle.db")) as database:
        database.executescript((FIXTURES / release / "treadle.sql").read_bytes().decode())

    check_that_it_carries_on(signed_in(serve(desk.agent(), api_keys=[KEY])), desk)


def test_an_export_opens_whole_and_carries_on(serve, desk, tmp_path, release):
    assert "Imported 3 threads" in treadle("import", FIXTURES / release / "export.jsonl", data_dir=tmp_path / "data")

    check_that_it_carries_on(signed_in(serve(desk.agent(), api_keys=[KEY])), desk)
