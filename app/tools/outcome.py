"""Whatever a tool returned, as text and files."""

import dataclasses
from collections import deque
from collections.abc import Iterator, Mapping, Sequence, Set, ValuesView
from dataclasses import dataclass
from typing import Any, Literal

import orjson
from pydantic import BaseModel

from ..core.encoding import clean_text, from_json, to_json
from ..core.files import File

OUTCOME_UNKNOWN = "Its outcome is unknown: it may have taken effect, so check before calling it again."
MAX_NESTING = 100  # ends a cycle
_ROOM_AROUND = 100
_SCALARS = (int, float)
_COLLECTIONS = (list, tuple, Set, deque, range, ValuesView, Iterator)


@dataclass(frozen=True)
class ToolOutcome:
    content: str
    is_json: bool = False
    is_error: bool = False
    files: Sequence[File] = ()
    signal: Literal["retry", "stop"] | None = None
    is_partial: bool = False


def outcome_of(result: Any) -> ToolOutcome:
    """Raises if the result has no JSON form."""
    if isinstance(result, ToolOutcome):
        return dataclasses.replace(result, content=clean_text(result.content))
    sifter = _Sifter()
    if isinstance(result, str | File | bytes | bytearray | memoryview):
        text = str.__str__(sifter.sift(result, MAX_NESTING))  # an enum's member gives its value
        return ToolOutcome(text, files=tuple(sifter.files))
    try:
        # Most results are plain data, which this writes many times faster. It refuses whatever needs sifting.
        data = orjson.dumps(result, option=orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_PASSTHROUGH_DATETIME)
    except TypeError:
        data = to_json(sifter.sift(result, MAX_NESTING))
    # Writers go deeper, and to longer integers, than the reader does. It must also read the event around this.
    from_json(b"%b%b%b" % (b"[" * _ROOM_AROUND, data, b"]" * _ROOM_AROUND))
    return ToolOutcome(data.decode(), is_json=True, files=tuple(sifter.files))


def mention(file: File) -> str:
    """What stands in a result's text for a file."""
    return f"[Attached file: {file.filename}, {len(file.data):,} bytes]"


class _Sifter:
    """Takes out of a result what JSON cannot hold: files, bytes and lone surrogates."""

    def __init__(self) -> None:
        self.files: list[File] = []
        self._changes = 0

    def sift(self, value: Any, levels: int) -> Any:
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
            if len(value) == 2 and isinstance(value.get("data"), bytes) and isinstance(value.get("filename"), str):
                return self._attach(value["filename"], value["data"])  # a `File`, also as a model dumps it
            return {
                self.sift(key, levels) if isinstance(key, str) else key: self.sift(item, levels - 1)
                for key, item in value.items()
            }
        if isinstance(value, _COLLECTIONS):
            self._changes += isinstance(value, Iterator)  # it cannot be read a second time
            return [self.sift(item, levels - 1) for item in value]
        if isinstance(value, File):
            return self._attach(value.filename, value.data)
        if isinstance(value, bytes | bytearray | memoryview):
            return self._attach(f"result-{len(self.files) + 1}", value)
        if isinstance(value, BaseModel):
            fields = value.model_dump(by_alias=True)
        elif dataclasses.is_dataclass(value):
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        else:
            return value
        # An object with nothing to take out keeps its own JSON serialisers.
        before = self._changes
        sifted = self.sift(fields, levels)
        return value if self._changes == before else sifted

    def _attach(self, filename: str, data: bytes | bytearray | memoryview) -> str:
        self._changes += 1
        self.files.append(File(clean_text(filename), bytes(data)))
        return mention(self.files[-1])
