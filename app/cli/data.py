"""`treadle export`, `treadle import` and `treadle migrate`."""

import asyncio
import io
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import IO, Annotated, cast

import typer

from ..core.errors import ConfigurationError
from ..service.files import Files
from ..service.quotas import Quotas
from ..settings import Settings
from ..store.database import Database
from ..store.drivers import driver_for
from ..store.drivers.base import Driver
from ..store.migrate import known_revisions, open_database
from .output import STANDARD, count, naming_failures, say, whole_or_absent

NAMES_SHOWN = 10


def export(
    file: Annotated[Path, typer.Argument(help="The file to write, or - for standard output.")],
    user: Annotated[list[str] | None, typer.Option(help="Only this user's data. May be repeated.")] = None,
    thread: Annotated[list[str] | None, typer.Option(help="Only threads with this id. May be repeated.")] = None,
    tenant: Annotated[list[str] | None, typer.Option(help="Only this tenant's data. May be repeated.")] = None,
) -> None:
    """Write threads, with their runs and files, as JSON Lines."""
    from ..service.transfer_out import Exporter

    driver = require_database(settings := Settings())

    async def write(out: IO[bytes]) -> Exporter:
        async with opened(settings) as database:
            exporter = Exporter(database, _files(settings, database), out, user or (), thread or (), tenant or ())
            await exporter.run()
        return exporter

    with naming_failures(file), whole_or_absent(file) as out:
        done = asyncio.run(write(out))
    say(f"Exported {count(done.thread_count, 'thread')} and {count(len(done.file_ids), 'file')} from {driver.label}.")
    for loss in done.missing:
        say(f"Left out {loss}, which is missing from the file store.")


def import_(file: Annotated[Path, typer.Argument(help="An export, or - for standard input.")]) -> None:
    """Add an export's threads. It overwrites nothing, and is safe to repeat."""
    from ..service.transfer_format import Lines
    from ..service.transfer_in import Importer

    settings = Settings()

    async def read(source: io.BufferedReader) -> None:
        async with opened(settings) as database:
            done = Importer(settings, database, _files(settings, database), Lines(source))
            try:
                await done.run()
            finally:
                say(f"Imported {count(done.added, 'thread')} into {database.driver.label}.")
                if done.skipped:
                    say(f"Skipped {count(done.skipped, 'thread')} that it already had.")
                if done.differing:
                    names = ", ".join(map(repr, done.differing[:NAMES_SHOWN]))
                    say(f"The export has another version of {len(done.differing)} of those, such as {names}.")
                if done.cancelled:
                    say(f"Cancelled {count(done.cancelled, 'run')} that the source had under way.")

    with naming_failures(file), sys.stdin.buffer if file == STANDARD else file.open("rb") as source:
        asyncio.run(read(cast(io.BufferedReader, source)))


def migrate() -> None:
    """Bring the database's schema up to date."""

    async def run() -> str:
        async with opened(Settings()) as database:
            return database.driver.label

    say(f"The database at {asyncio.run(run())} is up to date, at schema {known_revisions()[-1]}.")


def require_database(settings: Settings) -> Driver:
    """For a command that would make an empty one, and report success, if it were run in the wrong folder."""
    driver = driver_for(settings)
    if driver.dialect.name == "sqlite" and not Path(driver.label).exists():
        raise ConfigurationError(f"There is no database {driver.label}. Set TREADLE_DATA_DIR or TREADLE_DATABASE_URL.")
    return driver


@asynccontextmanager
async def opened(settings: Settings) -> AsyncIterator[Database]:
    """The database, migrated. No worker is started, so no run is taken up."""
    database = await open_database(settings)
    try:
        yield database
    finally:
        await database.driver.close()


def _files(settings: Settings, database: Database) -> Files:
    return Files(settings, database, Quotas(settings, database, by_default=False))
