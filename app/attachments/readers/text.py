"""Text of any kind, which the model reads as it was written: tables keep their own separators."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from ..tables.layout import HEAD_ROWS, Table, describe
from .base import Reading, Source, Unreadable

SEPARATORS = "\t;|,"  # in a tie the comma loses, since it is also found inside numbers and prose
HEAD_CHARACTERS = 2**18

csv.field_size_limit(2**31 - 1)


def read(source: Source) -> Reading:
    return source.decode()


def read_table(source: Source) -> Reading:
    reading = source.decode()
    try:
        reading.attributes |= describe([_table(reading.text or "")])
    except Unreadable as error:  # it is still good as text
        reading.notes.append(str(error))
    return reading


def tables(source: Source) -> list[Table]:
    return [_table(source.decode().text or "")]


def _table(text: str) -> Table:
    text = text.replace("\0", "")
    separator = max(SEPARATORS, key=lambda separator: _regularity(text[:HEAD_CHARACTERS], separator))
    return Table("data", _rows(text, separator), separator)


def _regularity(head: str, separator: str) -> int:
    """How many rows this separator splits into the same number of cells."""
    rows = islice(csv.reader(io.StringIO(head, newline=None), delimiter=separator), HEAD_ROWS)
    return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)


def _rows(text: str, separator: str) -> Iterator[list[str]]:
    lines = io.TextIOWrapper(io.BytesIO(text.encode(errors="replace")), "utf-8")  # a StringIO takes 4 bytes a character
    # Unless it is strict, a quote that is never closed swallows the rows after it.
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    last_good = 0
    try:
        for row in reader:
            yield row
            last_good = reader.line_num
    except csv.Error:
        raise Unreadable(f"The quotes in line {last_good + 1} do not match, so it cannot be read as a table.") from None
