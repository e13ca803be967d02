"""Opening a database: connect, then bring its schema up to date."""

import threading
from importlib.resources import files

from sqlalchemy import Connection

from ..core.errors import ConfigurationError
from ..core.locks import holding
from ..settings import Settings
from .database import Database
from .drivers import driver_for
from .schema import VERSION_TABLE

MIGRATIONS = files("treadle._migrations")
_alembic_in_use = threading.Lock()  # it keeps its context in globals, and a process may open several databases


def known_revisions() -> list[str]:
    """Read from the files' names (`r0001_...`), so that a start with nothing to migrate never imports Alembic."""
    return sorted(file.name[1:5] for file in (MIGRATIONS / "versions").iterdir() if file.name.startswith("r"))


async def open_database(settings: Settings) -> Database:
    driver = driver_for(settings)
    try:
        await driver.open()
    except Exception as error:
        cause = str(error) or type(error).__name__
        raise ConfigurationError(f"Cannot open the database at {driver.label}: {cause}") from error
    database = Database(driver)
    try:
        await _migrate(database)
    except BaseException:
        await driver.close()
        raise
    return database


async def stored_revision(database: Database) -> str | None:
    async with database.driver.connect(transaction=False) as connection:
        if VERSION_TABLE not in [name for (name,) in await connection.fetch(database.driver.tables_query, ())]:
            return None
        rows = await connection.fetch(f"SELECT version_num FROM {VERSION_TABLE}", ())
    return next((revision for (revision,) in rows), None)


async def _migrate(database: Database) -> None:
    stored, known = await stored_revision(database), known_revisions()
    # A release has one migration, which only adds. So the release before it can still start, as in a rollback.
    if stored == f"{int(known[-1]) + 1:04}":
        return
    if stored is not None and stored not in known:
        raise ConfigurationError(
            f"The database at {database.driver.label} has schema {stored}, from a newer release of Treadle; "
            f"this one knows up to {known[-1]}. Upgrade Treadle. Nothing was changed."
        )
    if stored != known[-1]:
        async with holding(_alembic_in_use), database.driver.migrating() as connection:
            await connection.run_sync(_upgrade)


def _upgrade(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")
