"""Alembic's entry point."""

import asyncio

from alembic import context
from sqlalchemy import Connection

import treadle.features  # noqa: F401 - declares their tables
from treadle.settings import Settings
from treadle.store.drivers import driver_for
from treadle.store.schema import VERSION_TABLE
from treadle.store.tables import metadata


def migrate(connection: Connection) -> None:
    context.configure(
        connection,
        target_metadata=metadata,
        version_table=VERSION_TABLE,
        render_as_batch=True,
        # The database may hold a host application's tables too.
        include_name=lambda name, kind, _parents: kind != "table" or str(name).startswith("treadle_"),
    )
    context.run_migrations()


async def migrate_configured_database() -> None:
    async with driver_for(Settings()).migrating() as connection:
        await connection.run_sync(migrate)


if given := context.config.attributes.get("connection"):
    migrate(given)
else:
    asyncio.run(migrate_configured_database())
