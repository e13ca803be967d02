"""Text of any kind, which the model reads as it was written: tables keep their own separators."""

from .base import Reading, Source


def read(source: Source) -> Reading:
    return Reading(decode(source), {"encoding": source.charset["encoding"]})


def decode(source: Source) -> str:
    encoding = source.charset["encoding"]
    assert encoding, "only text is given a text type"
    return source.data.decode(encoding, "replace")
