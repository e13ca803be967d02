"""Whatever a tool returned, as text and files."""

import dataclasses
from collections import deque
from collections.abc import Hashable, Iterator, Mapping, Sequence, Set, ValuesView
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from itertools import islice
from typing import Any, Literal
from uuid import UUID

import orjson
from pydantic import BaseModel

from ..core.encoding import clean_text, from_json, to_json
from ..core.errors import InvalidRequest
from ..core.files import File
from .plain_data import as_plain_data, as_text

OUTCOME_UNKNOWN = "Its outcome is unknown: it may have taken effect, so check before calling it again."
MAX_NESTING = 100  # ends a cycle
_ROOM_AROUND = 100
_BATCH = 1_000  # values that take about a millisecond to write
_BATCHED_LEVELS = 3
_SCALARS = (int, float, date, time, timedelta, Decimal, UUID)
_COLLECTIONS = (list, tuple, Set, deque, range, ValuesView)


@dataclass(frozen=True)
class ToolOutcome:
    content: str
    is_json: bool = False
    is_error: bool = False
    files: Sequence[File] = ()
    signal: Literal["retry", "stop"] | None = None
    is_partial: bool = False


class UnfinishedResult(Exception):
    """An iterator in a result raised this error's cause. So the tool's own code failed, however late."""


def outcome_of(result: Any, *, lenient: bool = False) -> ToolOutcome:
    """Raises if the result has no JSON form. With `lenient`, an object of an unknown type is given as its text."""
    if isinstance(result, ToolOutcome):
        return dataclasses.replace(result, content=clean_text(result.content))
    sifter = _Sifter(lenient)
    if not isinstance(result, Mapping | BaseModel | Enum | list | tuple):
        result = sifter.sift(result, MAX_NESTING)
    if isinstance(result, str):
        text = str.__str__(sifter.sift(result, MAX_NESTING))  # an enum's member gives its value
        return ToolOutcome(text, files=tuple(sifter.files))
    return ToolOutcome(_write(result, sifter).decode(), is_json=True, files=tuple(sifter.files))


def is_small(result: Any) -> bool:
    """Whether writing it takes too little time to be worth a thread."""
    pending, room = [result], _BATCH
    while pending:
        value = pending.pop()
        if isinstance(value, str | bytes):
            room -= len(value) // 1_000
        elif isinstance(value, dict | list | tuple | set):
            if (room := room - len(value)) >= 0:
                pending += value.values() if isinstance(value, dict) else value
        elif isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
            pending.append([getattr(value, name) for name in _field_names(value)])
        # An iterator is the tool's own code, and may belong to the thread that made it.
        elif not (value is None or isinstance(value, (*_SCALARS, Enum, Iterator))):
            return False
        if room < 0:
            return False
    return True


def _field_names(value: Any) -> list[str]:
    return list(vars(value)) if isinstance(value, BaseModel) else [field.name for field in dataclasses.fields(value)]


def _write(value: Any, sifter: "_Sifter", level: int = 0) -> bytes:
    """Long lists and objects go in batches: a JSON writer holds the interpreter's lock, also against the event loop."""
    if isinstance(value, list | tuple) and len(value) > _BATCH:
        batches = (value[at : at + _BATCH] for at in range(0, len(value), _BATCH))
        return b"[%b]" % b",".join(_write_whole(each, sifter)[1:-1] for each in batches)
    if type(value) is dict and len(value) > _BATCH:
        items = iter(list(value.items()))
        parts = iter(lambda: dict(islice(items, _BATCH)), {})
        return b"{%b}" % b",".join(_write_whole(each, sifter)[1:-1] for each in parts)
    if type(value) is dict and level < _BATCHED_LEVELS and not _as_file(value) and not is_small(value):
        keys = (_write_whole({key: 0}, sifter)[1:-2] for key in list(value))  # `"key":`
        values = (_write(item, sifter, level + 1) for item in list(value.values()))
        return b"{%b}" % b",".join(key + item for key, item in zip(keys, values, strict=True))
    return _write_whole(value, sifter)


def _write_whole(value: Any, sifter: "_Sifter") -> bytes:
    try:
        # Most results are plain data, which this writes many times faster. It refuses whatever needs sifting.
        data = orjson.dumps(value, option=orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_PASSTHROUGH_DATETIME)
    except TypeError:
        data = to_json(sifter.sift(value, MAX_NESTING))
    # Writers go deeper, and to longer integers, than the reader does. It must also read the event around this.
    from_json(b"%b%b%b" % (b"[" * _ROOM_AROUND, data, b"]" * _ROOM_AROUND))
    return data


def _can_be_written(value: Any) -> bool:
    with suppress(ValueError):
        return bool(to_json(value))
    return False


def _as_file(value: Mapping[Any, Any]) -> File | None:
    """The `File` that a model dumped as this, if it is one."""
    if isinstance(value.get("data"), bytes) and isinstance(value.get("filename"), str):
        with suppress(TypeError, InvalidRequest):  # it has other keys, or its `encoding` means something else
            return File(**value)
    return None


def mention(file: File) -> str:
    """What stands in a result's text for a file."""
    return f"[Attached file: {file.filename}, {len(file.data):,} bytes]"


class _Sifter:
    """Takes out of a result what JSON cannot hold: files, bytes, lone surrogates and other libraries' objects."""

    def __init__(self, lenient: bool) -> None:
        self._lenient = lenient
        self.files: list[File] = []
        self._changes = 0

    def sift(self, value: Any, levels: int) -> Any:
        if isinstance(value, date) and value != value:  # pandas' mark for a missing time
            return None
        if value is None or isinstance(value, _SCALARS):
            return value
        if isinstance(value, str):
            if value.isascii() or (clean := clean_text(value)) == value:
                return value
            self._changes += 1
            return clean
        if not levels:
            raise ValueError(f"the result contains itself, or nests more than {MAX_NESTING} levels")
        if isinstance(value, Mapping):
            if file := _as_file(value):
                return self._attach(file)
            return {self._sift_key(key, levels): self.sift(item, levels - 1) for key, item in value.items()}
        if isinstance(value, Iterator):
            self._changes += 1  # it cannot be read a second time
            try:
                value = list(value)
            except Exception as error:
                raise UnfinishedResult from error
        if isinstance(value, _COLLECTIONS):
            return [self.sift(item, levels - 1) for item in value]
        if isinstance(value, File):
            return self._attach(value)
        if isinstance(value, bytes | bytearray | memoryview):
            return self._attach(File(f"result-{len(self.files) + 1}", bytes(value)))
        if isinstance(value, BaseModel):
            fields = value.model_dump(by_alias=True)
        elif dataclasses.is_dataclass(value):
            fields = {name: getattr(value, name) for name in _field_names(value)}
        else:
            return self._sift_unknown(value, levels)
        # An object with nothing to take out keeps its own JSON serialisers.
        before = self._changes
        sifted = self.sift(fields, levels)
        return value if self._changes == before and _can_be_written(value) else sifted

    def _sift_key(self, key: Any, levels: int) -> Any:
        if isinstance(key, tuple):
            return tuple(self._sift_key(each, levels - 1) for each in key)
        sifted = key if isinstance(key, bytes) else self.sift(key, levels - 1)
        return sifted if isinstance(sifted, Hashable) else to_json(sifted).decode()

    def _sift_unknown(self, value: Any, levels: int) -> Any:
        if _can_be_written(value):
            return value
        if (plain := as_plain_data(value)) is value:
            if not self._lenient:
                return value
            plain = as_text(value)
        return self.sift(plain, levels - 1)

    def _attach(self, file: File) -> str:
        self._changes += 1
        self.files.append(File(clean_text(file.filename), bytes(file.data), file.encoding))
        return mention(self.files[-1])
