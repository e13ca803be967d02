"""Runs one query in an SQLite database that lives in memory, and that may do nothing but select."""

import re
import sqlite3
import statistics
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from decimal import Decimal
from functools import partial
from typing import Any

from ..requests import Unreadable
from .layout import Table, markdown_row
from .numbers import Cell, Column, decimal_marks

ALLOWED = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)
QUOTED = re.compile(r"""'[^']*'|`[^`]*`|\[[^\]]*\]|--.*|/\*(?s:.*?)\*/|"((?:[^"]|"")*)"(?!")""")


def run(tables: Sequence[Table], sql: str, max_chars: int) -> str:
    """The result as a Markdown table, after any doubts about the tables and columns that the query reads."""
    tables = [table for table in tables if table.columns]
    sql = _strict_names(sql)
    refused: list[str] = []  # SQLite does not pass on what a function of ours raises
    notes: list[str] = []
    try:
        used = _columns_used(tables, sql)
        with closing(_connect(refused)) as database:
            for table in tables:
                if table.name in used:
                    notes += _load(database, table, used[table.name])
            database.set_authorizer(lambda action, *_: sqlite3.SQLITE_OK if action in ALLOWED else sqlite3.SQLITE_DENY)
            heading = "".join(f"[{note}]\n" for note in notes)[: max_chars // 2]
            return heading + "\n".join(_lines(database.execute(sql), max_chars - len(heading)))
    except (sqlite3.Error, ValueError) as error:
        cause = refused[0] if refused else "only SELECT is allowed" if "authoriz" in str(error) else str(error)
        names = "; ".join(f"{_quoted(table.name)} ({', '.join(map(_quoted, table.columns))})" for table in tables)
        raise Unreadable(
            " ".join([f"The query failed: {cause[:300]}.", *notes, f"The tables are {names}."])[:max_chars]
        ) from None
    except MemoryError:
        raise Unreadable("The query needs more memory than its limit allows. Select fewer columns or rows.") from None


def _strict_names(sql: str) -> str:
    """SQLite takes a misspelt "name" for a string, and answers wrongly. Between backticks it is an error."""

    def requote(found: re.Match[str]) -> str:
        return found[0] if found[1] is None else "`" + found[1].replace('""', '"').replace("`", "``") + "`"

    return QUOTED.sub(requote, sql)


def _columns_used(tables: Sequence[Table], sql: str) -> dict[str, set[str]]:
    """Found by compiling the query against empty tables, so that only those columns need be loaded."""
    used: dict[str, set[str]] = {}
    names = {table.name.lower(): table.name for table in tables}

    def record(action: int, table: str | None, column: str | None, *_: str | None) -> int:
        if action == sqlite3.SQLITE_READ and table and table.lower() in names:
            used.setdefault(names[table.lower()], set()).add(column or "")
        return sqlite3.SQLITE_OK if action in ALLOWED else sqlite3.SQLITE_DENY

    if not re.match(r"(\s|--.*\n|/\*(?s:.*?)\*/)*+(select|with|values)\b", sql, re.IGNORECASE):
        raise ValueError("only SELECT is allowed")
    with closing(_connect([])) as database:
        for table in tables:
            database.execute(f"CREATE TABLE {_quoted(table.name)} ({', '.join(map(_quoted, table.columns))})")
        database.set_authorizer(record)
        database.execute(f"EXPLAIN {sql}")
    if re.search(r"\b(using|natural)\b", sql, re.IGNORECASE):  # SQLite does not report the columns of such joins
        return {table.name: set(table.columns) for table in tables}
    return used


def _load(database: sqlite3.Connection, table: Table, wanted: set[str]) -> list[str]:
    """Returns the notes on it."""
    cells: dict[int, list[Cell]] = {index: [] for index, name in enumerate(table.columns) if name in wanted} or {0: []}
    for row in table.rows():
        for index, column in cells.items():
            column.append(row[index])
    marks = decimal_marks(cell for row in table.head for cell in row)
    columns = {table.columns[index]: Column(cells.pop(index), marks, table.separator) for index in list(cells)}
    types = (f"{_quoted(name)} {'NUMERIC' if column.numeric else 'TEXT'}" for name, column in columns.items())
    database.execute(f"CREATE TABLE {_quoted(table.name)} ({', '.join(types)})")
    rows = zip(*(column.values for column in columns.values()), strict=True)
    database.executemany(f"INSERT INTO {_quoted(table.name)} VALUES ({', '.join('?' * len(columns))})", rows)
    doubts = [
        f"The column {_quoted(name)} {doubt}" for name in columns if name in wanted for doubt in columns[name].doubts
    ]
    return [f"Table {_quoted(table.name)}: {note}" for note in [*table.notes, *doubts]]


def _lines(cursor: sqlite3.Cursor, room: int) -> Iterator[str]:
    header = markdown_row(column[0] for column in cursor.description)
    yield header
    room -= len(header)
    for number, row in enumerate(cursor):
        line = markdown_row("NULL" if value is None else value for value in row)
        if (room := room - len(line) - 1) < 100:
            yield f"[Only the first {number:,} rows fit. Aggregate, or use LIMIT and OFFSET.]"
            return
        yield line


def _connect(refused: list[str]) -> sqlite3.Connection:
    database = sqlite3.connect(":memory:")
    database.execute("PRAGMA temp_store = MEMORY")  # a large sort would otherwise use files
    database.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
    for name, finish in {"sum": lambda total, _: total, "avg": lambda total, count: total / count}.items():
        database.create_window_function(name, 1, partial(_Sum, finish, refused))
    for name, measure in {"median": statistics.median, "stddev": statistics.stdev}.items():
        database.create_aggregate(name, 1, partial(_Statistic, measure, refused))  # type: ignore[arg-type]
    return database


def _exact(value: Any, refused: list[str]) -> Decimal:
    if isinstance(value, int | float):
        return Decimal(str(value))
    refused.append(f"{value[:40]!r} is text, and cannot be added up. Convert such cells, or leave them out with WHERE")
    raise TypeError


class _Sum:
    """In place of SQLite's own, which drifts when it adds cents, and silently counts the text '1,5' as 1."""

    def __init__(self, finish: Callable[[Decimal, int], Decimal], refused: list[str]) -> None:
        self._finish, self._refused, self._total, self._count = finish, refused, Decimal(0), 0

    def step(self, value: Any, sign: int = 1) -> None:
        if value is not None:
            self._total += sign * _exact(value, self._refused)
            self._count += sign

    def inverse(self, value: Any) -> None:
        self.step(value, -1)

    def value(self) -> Any:
        if not self._count:
            return None
        result = self._finish(self._total, self._count)
        return int(result) if 2**53 <= abs(result) < 2**63 else float(result)  # a float, so that `/` does not round

    finalize = value


class _Statistic:
    def __init__(self, measure: Callable[[list[Decimal]], Decimal], refused: list[str]) -> None:
        self._measure, self._refused = measure, refused
        self._values: list[Decimal] = []

    def step(self, value: Any) -> None:
        if value is not None:
            self._values.append(_exact(value, self._refused))

    def finalize(self) -> float | None:
        try:
            return float(self._measure(self._values))
        except statistics.StatisticsError:  # too few values
            return None


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
