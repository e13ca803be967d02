"""`treadle backup` and `treadle restore`, for SQLite and local disk.

A backup is a ZIP archive of `treadle.db` and `attachments/<id>/<part>`. The database is copied whole, whatever its
tables, and is never migrated.
"""

import shlex
import shutil
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Literal
from zipfile import BadZipFile, ZipFile, is_zipfile

import typer

from ..attachments.disk import sync_folder
from ..core.errors import ConfigurationError
from ..core.files import ORIGINAL
from ..settings import Settings
from ..store import schema
from ..store.drivers import driver_for
from ..store.drivers.sqlite import BUSY_SECONDS, make_private_folder
from ..store.migrate import known_revisions
from .data import require_database
from .output import count, naming_failures, say, whole_or_absent

DATABASE, FILES = "treadle.db", "attachments"
MAX_SNAPSHOTS = 10
NATIVE_COMMANDS = {
    "backup": {
        "postgresql": 'pg_dump --format=custom --file={path} --dbname="$TREADLE_DATABASE_URL"',
        "mysql": "mysqldump --single-transaction --host=HOST --user=USER --password DATABASE > {path}",
        "sqlite": "sqlite3 {database} \"VACUUM INTO 'treadle-copy.db'\"",
        "bucket": "aws s3 sync {bucket} {copy}",
        "disk": "cp -R {folder} {copy}",
    },
    "restore": {
        "postgresql": 'pg_restore --single-transaction --no-owner --dbname="$TREADLE_DATABASE_URL" {path}',
        "mysql": "mysql --host=HOST --user=USER --password DATABASE < {path}",
        "sqlite": "cp -n treadle-copy.db {database}",
        "bucket": "aws s3 sync {copy} {bucket}",
        "disk": "cp -R {copy}/. {folder}",
    },
}


def backup(path: Annotated[Path, typer.Argument(help="The archive to write.")]) -> None:
    """Copy the database and the files into one archive. The service may be running."""
    database, files = _local_stores("backup", path)
    require_database(Settings())
    if path.is_file() and path.stat().st_size and not is_zipfile(path):
        raise ConfigurationError(f"{path} exists and is not a backup. Choose another name.")
    with (
        naming_failures(path),
        _naming_damage(database),
        whole_or_absent(path) as out,
        ZipFile(out, "w", strict_timestamps=False) as archive,
        TemporaryDirectory(dir=database.parent, prefix="backup-") as scratch,
    ):
        snapshot = Path(scratch, DATABASE)
        file_ids = _snapshot_with_files(database, snapshot, files, archive)
        archive.write(snapshot, DATABASE)
        _report(f"Backed up {database}", f"to {path}", file_ids, archive)


def restore(path: Annotated[Path, typer.Argument(help="An archive that `treadle backup` wrote.")]) -> None:
    """Check a backup and unpack it. It refuses to overwrite data."""
    database, files = _local_stores("restore", path)
    for taken in database, Path(f"{database}-wal"), *files.glob("*"):  # an old -wal would corrupt the new database
        if taken.exists():
            raise ConfigurationError(
                f"{taken} exists, and a restore overwrites nothing. "
                "Stop the service and move its data aside, or set TREADLE_DATA_DIR to a new folder."
            )
    with naming_failures(path), _naming_damage(path), ZipFile(path) as archive:
        if DATABASE not in archive.namelist():
            raise ConfigurationError(f"{path} is not a backup: it has no {DATABASE}.")
        with _staging_beside(database) as new_database, _staging_beside(files) as new_files:
            _unpack(archive, DATABASE, new_database)
            _check_database(new_database, path)
            file_ids = _file_ids(new_database)
            _unpack_files(archive, file_ids, new_files)
            with suppress(FileNotFoundError):
                files.rmdir()
            for staged, target in (new_files, files), (new_database, database):  # no database without its files
                staged.rename(target)
                sync_folder(target.parent)
        _report(f"Restored {database}", f"from {path}", file_ids, archive)


def _local_stores(action: Literal["backup", "restore"], path: Path) -> tuple[Path, Path]:
    """The database's file and the files' folder. Other stores have tools of their own, which the refusal names."""
    settings = Settings()
    driver, files = driver_for(settings), settings.data_dir.absolute() / FILES
    if driver.dialect.name == "sqlite" and not settings.s3_bucket:
        return Path(driver.label), files
    places = {"path": path, "copy": f"{path}.files", "database": driver.label, "folder": files}
    quoted = {name: shlex.quote(str(place)) for name, place in places.items()}
    endpoint = f" --endpoint-url {shlex.quote(str(settings.s3_endpoint_url))}" if settings.s3_endpoint_url else ""
    commands = [
        NATIVE_COMMANDS[action][store].format(**quoted, bucket=f"s3://{settings.s3_bucket}")
        for store in (driver.dialect.name, "bucket" if settings.s3_bucket else "disk")
    ]
    raise ConfigurationError(
        f"`treadle {action}` is for SQLite with files on the local disk. For your stores, run these in order:\n"
        f"  {commands[0]}\n  {commands[1]}{endpoint}"
    )


def _snapshot_with_files(database: Path, snapshot: Path, files: Path, archive: ZipFile) -> set[str]:
    """Copy the database as of one moment, and archive the files that it had then. Returns their ids.

    A file may be deleted before it is copied. A new snapshot is then taken, and only its new files remain to copy.
    """
    copied: set[str] = set()
    for _ in range(MAX_SNAPSHOTS):
        snapshot.unlink(missing_ok=True)
        with _connect(database) as source:
            source.execute("VACUUM INTO ?", [str(snapshot)])  # one read transaction, which blocks no writer
        file_ids = _file_ids(snapshot)
        new = file_ids - copied
        for file_id in sorted(new):
            with suppress(FileNotFoundError):
                for part in list((files / file_id).iterdir()):
                    archive.write(part, f"{FILES}/{file_id}/{part.name}")
        if new <= _file_ids(database):  # a file's row changes before its bytes go, so these were all whole
            return file_ids
        copied |= new
    raise ConfigurationError("Files were deleted faster than they could be copied. Try again at a quieter time.")


def _connect(database: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(database, timeout=BUSY_SECONDS))


def _file_ids(database: Path) -> set[str]:
    with _connect(database) as connection:
        return {file_id for (file_id,) in connection.execute(f"SELECT id FROM {schema.attachments.name} WHERE ready")}


def _check_database(database: Path, archive: Path) -> None:
    with _connect(database) as connection:
        if (verdict := connection.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(verdict)
        for (revision,) in connection.execute(f"SELECT version_num FROM {schema.VERSION_TABLE}").fetchall():
            if revision not in known_revisions():
                raise ConfigurationError(f"{archive} has schema {revision}, from a newer release. Upgrade Treadle.")


@contextmanager
def _staging_beside(target: Path) -> Iterator[Path]:
    """A temporary path on the target's disk, from which a rename puts it in place whole."""
    make_private_folder(target.parent)
    with TemporaryDirectory(dir=target.parent, prefix="restore-") as folder:
        yield Path(folder, target.name)


def _unpack_files(archive: ZipFile, file_ids: set[str], folder: Path) -> None:
    folder.mkdir(0o700)
    for name in archive.namelist():
        match name.split("/"):
            case [top, file_id, part] if top == FILES and file_id in file_ids and part:
                target = folder / file_id / part
                if target.resolve().parent.parent != folder.resolve():
                    raise BadZipFile(f"{name!r} is not a file's name")
                target.parent.mkdir(0o700, exist_ok=True)
                _unpack(archive, name, target)


def _unpack(archive: ZipFile, name: str, target: Path) -> None:
    """Reading an entry checks it against its checksum."""
    with archive.open(name) as source, whole_or_absent(target) as out:
        shutil.copyfileobj(source, out)


@contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (BadZipFile, EOFError, zlib.error, sqlite3.DatabaseError) as error:
        raise ConfigurationError(f"{path} could not be copied whole, so nothing was written: {error}.") from error


def _report(what: str, where: str, file_ids: set[str], archive: ZipFile) -> None:
    names = set(archive.namelist())
    missing = sorted(file_id for file_id in file_ids if f"{FILES}/{file_id}/{ORIGINAL}" not in names)
    say(f"{what} and {count(len(file_ids) - len(missing), 'file')} {where}.")
    for file_id in missing:
        say(f"The backup lacks {file_id}, which was missing from the file store.")
