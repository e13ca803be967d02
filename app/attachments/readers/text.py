"""Text of any kind, which the model reads as it was written: tables keep their own separators."""

from .base import Reading, Source


def read(source: Source) -> Reading:
    return Reading(source.decode(), {"encoding": source.charset["encoding"]})
