"""What differs between databases."""

import re
from pathlib import Path

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from ...core.errors import ConfigurationError
from ...settings import Settings
from .base import Driver

SEVERAL_HOSTS = re.compile(r"([^@]*@)?([^/?@]*,[^/?@]*)([/?][^@]*)?")  # credentials, hosts, and the rest


def driver_for(settings: Settings) -> Driver:
    """Takes URLs as hosts print them. Only the driver in use is imported."""
    given = settings.database_url.get_secret_value().strip() if settings.database_url else None
    scheme, _, rest = (given or "sqlite").partition("://")
    backend = scheme.partition("+")[0].lower()
    if credentials := re.match(r"([^:/]*:[^/]*)(@.*)", rest):  # an @ in a password would put the rest in the host
        rest = credentials[1].replace("@", "%40") + credentials[2]
    if backend in ("mysql", "mariadb") and SEVERAL_HOSTS.fullmatch(rest):
        raise ConfigurationError("TREADLE_DATABASE_URL: only a PostgreSQL address may name several hosts.")
    try:
        url = _parse(backend, rest)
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


def _parse(backend: str, rest: str) -> URL:
    """SQLAlchemy cannot read PostgreSQL's `one:5432,two:5432`, so such a list moves to the option `host`."""
    several = SEVERAL_HOSTS.fullmatch(rest)
    if not several or not backend.startswith("postgres"):
        return make_url(f"{backend}://{rest}")
    credentials, hosts, tail = several.groups("")
    return make_url(f"{backend}://{credentials}{tail}").update_query_dict({"host": hosts})
