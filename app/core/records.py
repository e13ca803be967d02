"""The base of every public object, and the ids and times that they carry."""

import os
import re
import time
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel, ConfigDict

JsonObject = dict[str, Any]


class Record(BaseModel):
    """Fields read as attributes, or by key as they would be in the JSON that clients get."""

    model_config = ConfigDict(extra="forbid", defer_build=True, json_schema_serialization_defaults_required=True)

    def __getitem__(self, key: str) -> Any:
        return self.__dict__[key]

    def get(self, key: str, default: Any = None) -> Any:
        value = self.__dict__.get(key)
        return default if value is None else value


def new_id(prefix: str) -> str:
    """Ids sort by time, which keeps index inserts cheap and pages in order."""
    return f"{prefix}_{time.time_ns() // 1000:013x}{os.urandom(8).hex()}"


def is_name(text: str) -> bool:
    """Whether every database can hold this as a user's, thread's or key's name."""
    return re.fullmatch(r"[^\x00-\x1f\x7f\ud800-\udfff]{1,255}", text) is not None


def now() -> datetime:
    return datetime.now(UTC)


def ms_since(started: float) -> float:
    """Milliseconds since a reading of `time.monotonic()`."""
    return round((time.monotonic() - started) * 1000, 1)
