"""The base of every public object, and the ids and times that they carry."""

import os
import re
import time
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict

JsonObject = dict[str, Any]


if TYPE_CHECKING:
    _Base = BaseModel
else:

    class _StrictConstructor(type(BaseModel)):
        def __call__(cls, /, **fields):
            record = super().__call__(**fields)
            return cls.model_validate(fields, extra="forbid") if record.model_extra else record

    class _Base(BaseModel, metaclass=_StrictConstructor):
        pass


class Record(_Base):
    """Fields read as attributes, or by key as they would be in the JSON that clients get.

    A record that is read keeps the fields that it does not know, since a newer release may have written it. One that
    is constructed refuses them, since they are then a typing mistake.
    """

    model_config = ConfigDict(extra="allow", defer_build=True, json_schema_serialization_defaults_required=True)

    def __getitem__(self, key: str) -> Any:
        return self.__dict__[key]

    def get(self, key: str, default: Any = None) -> Any:
        value = self.__dict__.get(key)
        return default if value is None else value


class Requested(Record):
    """A record that clients send, in which an unknown field is a mistake."""

    model_config = ConfigDict(extra="forbid")


ID_CEILING = "z"
"""Sorts after every id, so that a query for the ids before it starts at the newest."""


def new_id(prefix: str, at: datetime | None = None) -> str:
    """Ids sort by time, which keeps index inserts cheap and pages in order."""
    start = id_floor(prefix, at) if at else f"{prefix}_{time.time_ns() // 1000:013x}"
    return start + os.urandom(8).hex()


def id_floor(prefix: str, at: datetime) -> str:
    """Sorts after every id that was made before that moment, and before every other."""
    return f"{prefix}_{min(max(round(at.timestamp() * 1e6), 0), 16**13 - 1):013x}"


def is_name(text: str) -> bool:
    """Whether every database can hold this as a user's, thread's or key's name."""
    return re.fullmatch(r"[^\x00-\x1f\x7f\ud800-\udfff]{1,255}", text) is not None


def now() -> datetime:
    return datetime.now(UTC)


def ms_since(started: float) -> float:
    """Milliseconds since a reading of `time.monotonic()`."""
    return round((time.monotonic() - started) * 1000, 1)
