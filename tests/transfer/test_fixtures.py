"""Data that earlier releases made."""

import asyncio
import shutil
from functools import partial

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData, create_engine, inspect, text

from treadle import Settings
from treadle.store.drivers import driver_for
from treadle.store.migrate import MIGRATIONS
from treadle.store.schema import VERSION_TABLE

from .commands import treadle
from .desk import KEY, check_that_it_carries_on, signed_in
from .make_fixtures import FIXTURES

pytestmark = pytest.mark.parametrize("release", sorted(path.name for path in FIXTURES.iterdir() if path.is_dir()))


def load(dump, connection):
    """Give an empty database the schema and rows of a dump of SQLite."""
    source = create_engine("sqlite://")
    with source.connect() as old:
        old.connection.executescript(dump)
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(MIGRATIONS))
        command.upgrade(config, old.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}")))
        (ours := MetaData()).reflect(connection)
        for name in (ours.tables.keys() & inspect(old).get_table_names()) - {VERSION_TABLE}:
            if rows := old.execute(text(f"SELECT * FROM {name}")).mappings().all():
                connection.execute(ours.tables[name].insert(), [dict(row) for row in rows])


def test_a_database_opens_whole_and_carries_on(empty_database_url, serve, desk, tmp_path, release):
    async def fill():
        async with driver_for(Settings(database_url=empty_database_url, _env_file=None)).migrating() as connection:
            await connection.run_sync(partial(load, (FIXTURES / release / "treadle.sql").read_bytes().decode()))

    shutil.copytree(FIXTURES / release / "attachments", tmp_path / "data/attachments")
    asyncio.run(fill())

    check_that_it_carries_on(signed_in(serve(desk.agent(), api_keys=[KEY], database_url=empty_database_url)), desk)


def test_an_export_opens_whole_and_carries_on(serve, desk, tmp_path, release):
    assert "Imported 3 threads" in treadle("import", FIXTURES / release / "export.jsonl", data_dir=tmp_path / "data")

    check_that_it_carries_on(signed_in(serve(desk.agent(), api_keys=[KEY])), desk)
