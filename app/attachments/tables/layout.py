"""Finds the table among a sheet's rows: its header, and the titles and totals that are not its data."""

import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from .numbers import Cell, is_number

__all__ = ["HEAD_ROWS", "MAX_TABLES", "Cell", "Table", "describe", "markdown_row"]

Row = Sequence[Cell]

HEAD_ROWS, FOOT_ROWS = 200, 5
MAX_TABLES, MAX_COLUMNS, NAME_CHARACTERS = 20, 100, 80  # the most that an attachment's attributes list
SAMPLE_ROWS, SAMPLE_CHARACTERS = 3, 400
TOTAL = re.compile(
    r"\s*((grand |sub-?)?total[es]?( général)?|sum|summe|gesamt(summe)?|totaal|summa|suma"
    r"|итого|合計|合计|总计)\s*:?\s*",
    re.IGNORECASE,
)
YEAR = re.compile(r"(19|20)\d\d")


class Table:
    """Its `rows` can be gone through once. `notes` then says which rows were set aside, and what is in doubt."""

    def __init__(self, name: str, rows: Iterable[Row], separator: str | None = None) -> None:
        self.name, self.separator = name, separator
        self.notes: list[str] = []
        self._rest = (row for row in rows if any(row) or 0 in row)
        self.head = list(islice(self._rest, HEAD_ROWS))
        self._header = self._take_header()
        self.columns = _names(self._header, max(map(_width, [self._header, *self.head])))

    def _take_header(self) -> Row:
        if not self.head:
            return []
        usual = Counter(map(_width, self.head)).most_common(1)[0][0]
        start = next(
            index for index, row in enumerate(self.head) if _starts_table(row, self.head[index + 1 : index + 2], usual)
        )
        if start:
            self.notes.append(f"Left out above the table: {_quote(self.head[:start])}.")
        header = self.head[start]
        if _figures(header):
            self.notes.append(
                f"The first row has numbers, so it was taken for data and not for a header: {_quote([header])}."
            )
            self.head = self.head[start:]
            return []
        self.head = self.head[start + 1 :]
        return header

    def rows(self) -> Iterator[Row]:
        """The data, with one cell for each column."""
        width, repeats, too_wide, subtotals = len(self.columns), 0, 0, 0
        for row in self._without_foot(chain(self.head, self._rest)):
            if row == self._header:
                repeats += 1
                continue
            subtotals += isinstance(row[0], str) and TOTAL.fullmatch(row[0]) is not None
            too_wide += len(row) > len(self._header) > 0 and _width(row) > _width(self._header)
            yield row if len(row) == width else [*row, *[""] * width][:width]
        if repeats:
            self.notes.append(f"Rows that repeat the header are left out: {repeats:,}.")
        if subtotals:
            self.notes.append(
                f"Rows that look like totals are among the data, and would count twice in a sum: {subtotals:,}."
            )
        if too_wide:
            self.notes.append(
                f"Rows with more cells than the header has names: {too_wide:,}. A separator inside a value may have "
                f"moved their cells to the wrong columns. Cells past column {width} are left out."
            )

    def _without_foot(self, rows: Iterator[Row]) -> Iterator[Row]:
        last = deque(islice(rows, FOOT_ROWS))
        for row in rows:
            yield last.popleft()
            last.append(row)
        foot: list[Row] = []
        while len(last) > 1 and self._is_foot(last[-1]):
            foot.insert(0, last.pop())
        yield from last
        if foot:
            self.notes.append(f"Left out below the table, as totals or remarks: {_quote(foot)}.")

    def _is_foot(self, row: Row) -> bool:
        first = str(next(cell for cell in row if cell != ""))
        is_remark = (
            len(self.columns) > 1
            and _width(row) == 1
            and (" " in first or len(row) == 1)
            and all(_width(other) > 1 for other in self.head[:FOOT_ROWS])
        )
        return is_remark or TOTAL.fullmatch(first) is not None


def describe(tables: Sequence[Table]) -> dict[str, Any]:
    """The attribute `tables`. It is stored with every message that has the file, so its size is bounded."""
    described = []
    for table in tables[:MAX_TABLES]:
        if table.columns:
            entry: dict[str, Any] = {
                "name": table.name,
                "rows": sum(1 for _ in table.rows()),
                "columns": table.columns[:MAX_COLUMNS],
            }
            if (more := len(table.columns) - MAX_COLUMNS) > 0:
                table.notes.append(f"It has {more:,} more columns.")
            if len(tables) > 1:  # the start of the file's text shows only the first
                entry["sample"] = "\n".join(map(markdown_row, table.head[:SAMPLE_ROWS]))[:SAMPLE_CHARACTERS]
            described.append(entry | ({"notes": table.notes} if table.notes else {}))
    return {"tables": described} if described else {}


def markdown_row(row: Iterable[object]) -> str:
    cells = (
        f"{cell:.15g}" if isinstance(cell, float) else str(cell).replace("|", "\\|").replace("\n", "<br>")
        for cell in row
    )
    return f"| {' | '.join(cells)} |"


def _starts_table(row: Row, next_rows: Sequence[Row], usual_width: int) -> bool:
    """A title is narrower than the table. So is a header that lacks its last names, but figures follow that at once."""
    return _width(row) >= usual_width or (_filled(row) > 1 and not _figures(row) and any(map(_figures, next_rows)))


def _names(header: Row, width: int) -> list[str]:
    """SQL needs each column to have a name, and one that differs from the others in more than letter case."""
    names: dict[str, str] = {}
    for number, cell in enumerate([*header, *[""] * width][:width], 1):
        name = " ".join(str(cell).split())[:NAME_CHARACTERS] or f"column_{number}"
        while name.lower() in names:
            name = f"{name}_{number}"
        names[name.lower()] = name
    return list(names.values())


def _width(row: Row) -> int:
    return next((index for index in range(len(row), 0, -1) if row[index - 1] != ""), 0)


def _filled(row: Row) -> int:
    return len(row) - row.count("")


def _figures(row: Row) -> bool:
    """Whether it has numbers other than years, which often name columns."""
    return any(is_number(cell) and not YEAR.fullmatch(str(cell)) for cell in row)


def _quote(rows: Iterable[Row]) -> str:
    return repr(" / ".join(", ".join(str(cell) for cell in row if cell != "") for row in rows)[:300])
