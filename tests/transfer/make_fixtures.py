"""Keep a data folder and an export that this release made, which every later release must open.

Run it once for each release that changes the schema or the export format, and keep the older folders:

    python -m tests.transfer.make_fixtures
"""

import os
import shutil
import sqlite3
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from tests.support.service import serving
from treadle import Settings, create_app

from .commands import treadle
from .desk import KEY, Desk, populate, signed_in

FIXTURES = Path(__file__).resolve().with_name("fixtures")


def make(folder):
    with tempfile.TemporaryDirectory() as scratch, Desk() as desk:
        os.chdir(scratch)  # away from any `.env`
        data = Path(scratch, "data")
        with serving(create_app([desk.agent()], settings=Settings(data_dir=data, api_keys=[KEY]))) as api:
            populate(signed_in(api))
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(data / "attachments", folder / "attachments")
        print(treadle("export", folder / "export.jsonl", data_dir=data).partition(" from ")[0])
        with closing(sqlite3.connect(data / "treadle.db")) as database:
            database.execute("UPDATE treadle_secrets SET value = 'not a secret'")
            (folder / "treadle.sql").write_bytes("\n".join([*database.iterdump(), ""]).encode())
        os.chdir(folder)


if __name__ == "__main__":
    for name in [name for name in os.environ if name.startswith("TREADLE_")]:
        del os.environ[name]
    make(FIXTURES / version("treadle"))
