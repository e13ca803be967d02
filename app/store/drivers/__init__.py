"""What differs between databases."""

import re
from pathlib import Path

from sqlalchemy import make_url
from sqlalchemy.exc import ArgumentError

from ...core.errors import ConfigurationError
from ...settings import Settings
from .base import Driver


def driver_for(settings: Settings) -> Driver:
    """Takes URLs as hosts print them. Only the driver in use is imported."""
    given = settings.database_url.get_secret_value().strip() if settings.database_url else None
    scheme, _, rest = (given or "sqlite").partition("://")
    backend = scheme.partition("+")[0].lower()
    if credentials := re.match(r"([^:/]*:[^/]*)(@.*)", rest):  # an @ in a password would put the rest in the host
        rest = credentials[1].replace("@", "%40") + credentials[2]
    try:
        url = make_url(f"{backend}://{rest}")
    except (ArgumentError, ValueError):
        backend = ""
    # A frozen process must lose its locks by the time that its lease ends.
    lock_seconds = max(1, int(settings.lease_seconds))

    if backend in ("postgres", "postgresql"):
        from .postgres import PostgresDriver

        return PostgresDriver(url, settings.database_pool_size, lock_seconds)
    if backend in ("mysql", "mariadb"):
        try:
            from .mysql import MySQLDriver
        except ImportError:
            raise ConfigurationError("MySQL needs the extra `mysql`: install treadle[mysql].") from None
        return MySQLDriver(url, settings.database_pool_size, lock_seconds)
    if backend == "sqlite" and url.database != ":memory:":
        from .sqlite import SQLiteDriver

        return SQLiteDriver(Path(url.database) if url.database else settings.data_dir / "treadle.db")
    raise ConfigurationError("TREADLE_DATABASE_URL must be a postgresql://, mysql:// or sqlite:///FILE address.")
