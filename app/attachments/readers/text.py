"""Text of any kind, which the model reads as it was written: tables keep their own separators."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby, islice

from ..tables.layout import HEAD_ROWS, Table, describe
from .base import Reading, Source, Unreadable

SEPARATORS = "\t;|,"  # in a tie the comma loses, since it is also found inside numbers and prose
HEAD_CHARACTERS = 2**18
MIN_EVEN_ROWS = 50
ONE_COLUMN = re.compile(r"[^,;\t|\n]+(\n+-?[0-9.]+(,[0-9]+)?)+\n*")  # a name, then numbers with decimal commas

csv.field_size_limit(2**31 - 1)


def read(source: Source) -> Reading:
    return source.decode()


def read_plain(source: Source) -> Reading:
    """Spreadsheets also save tables as `.txt`."""
    reading = source.decode()
    separator, widths = _separator(reading.text or "")
    is_even = _longest_run(widths) >= max(MIN_EVEN_ROWS, len(widths) * 0.9)
    return _with_table(reading) if is_even and (separator == "\t" or widths[-1] > 2) else reading


def read_table(source: Source) -> Reading:
    return _with_table(source.decode())


def _with_table(reading: Reading) -> Reading:
    try:
        reading.attributes |= describe([_table(reading.text or "")])
    except Unreadable as error:  # it is still good as text
        reading.notes.append(str(error))
    return reading


def tables(source: Source) -> list[Table]:
    return [_table(source.decode().text or "")]


def _table(text: str) -> Table:
    separator, _ = _separator(text)
    return Table("data", _rows(text.replace("\0", ""), separator), separator)


def _separator(text: str) -> tuple[str, list[int]]:
    """The likeliest separator, and the number of cells that it gives each of the first rows."""
    head = text[:HEAD_CHARACTERS]
    widths = {
        separator: [
            len(row) for row in islice(csv.reader(io.StringIO(head, None), delimiter=separator), HEAD_ROWS) if row
        ]
        for separator in SEPARATORS
    }
    alike = {
        separator: max(Counter(n for n in found if n > 1).values(), default=0) for separator, found in widths.items()
    }
    if ONE_COLUMN.fullmatch("\n".join(head.splitlines()[:HEAD_ROWS])):
        return ";", widths[";"]
    # Values that hold a separator split evenly too, but not the header above them. So the longest even run decides.
    candidates = [separator for separator in SEPARATORS if alike[separator] >= max(alike.values()) * 0.8]
    best = max(candidates, key=lambda separator: _longest_run(widths[separator]))
    return best, widths[best]


def _longest_run(widths: list[int]) -> int:
    return max((len(list(run)) for width, run in groupby(widths) if width > 1), default=0)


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
