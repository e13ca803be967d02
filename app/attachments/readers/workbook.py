"""Workbooks, as a Markdown table for each sheet. Hidden rows, columns and sheets are read like any other.

The converter shows numbers as the sheet formats them, but needs 2 kB of memory a cell and skips what is hidden. So its
text is used only for a small workbook, and only if no cell is missing from it. Otherwise the plain values are written.
"""

import datetime
import io
import re
from collections.abc import Iterator
from contextlib import suppress

import anydoc
from python_calamine import CalamineSheet, CalamineWorkbook, CellError, PasswordError, SheetVisibleEnum

from ..tables.layout import MAX_TABLES, Cell, Table, describe, markdown_row
from . import office, xlsx
from .base import LOCKED, Reading, Source, Unreadable
from .package import Package, refuse_if_locked

MAX_FORMATTED_CELLS = 30_000
PLAIN_VALUES = "Numbers are given without the sheet's formatting: 25% is 0.25, and currency signs are left out."


def read(source: Source) -> Reading:
    if source.data.startswith(b"PK"):
        with Package(source) as package:
            data = xlsx.prepare(package, source.data)
            extras = [*xlsx.extras(package), *office.open_document_margins(package)]
            notes = [*xlsx.notes(package), *package.notes()]
    else:
        data, extras, notes = source.data, [], [office.OLD_FORMAT]
    book = _open(data)
    if hidden := [sheet.name for sheet in book.sheets_metadata if sheet.visible != SheetVisibleEnum.Visible]:
        notes.append(f"Hidden sheets are included: {', '.join(hidden)}.")
    sheets = _sheets(book)
    text = _formatted(data, sheets)
    if text is None:
        text = "\n".join(line for sheet in sheets for line in _markdown(sheet))
        notes.append(PLAIN_VALUES)
    if len(sheets) > MAX_TABLES:
        notes.append(
            f"Only the first {MAX_TABLES} of its {len(sheets)} sheets are listed as tables. All can be queried."
        )
    return Reading("\n".join([text, *extras]), describe(_tables(sheets)), notes=notes)


def tables(source: Source) -> list[Table]:
    if not source.data.startswith(b"PK"):
        return _tables(_sheets(_open(source.data)))
    with Package(source) as package:
        return _tables(_sheets(_open(xlsx.prepare(package, source.data))))


def _open(data: bytes) -> CalamineWorkbook:
    refuse_if_locked(data)
    try:
        return CalamineWorkbook.from_filelike(io.BytesIO(data))
    except PasswordError:
        raise Unreadable(LOCKED) from None


def _sheets(book: CalamineWorkbook) -> list[CalamineSheet]:
    sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names)
    return [sheet for sheet in sheets if sheet.start is not None]


def _tables(sheets: list[CalamineSheet]) -> list[Table]:
    return [Table("data" if len(sheets) == 1 else sheet.name, _rows(sheet)) for sheet in sheets]


def _rows(sheet: CalamineSheet) -> Iterator[list[Cell]]:
    for row in sheet.iter_rows(preserve_errors=True):
        yield [_cell(value) for value in row]


def _cell(value: object) -> Cell:
    match value:
        case str():
            return value
        case bool():
            return "TRUE" if value else "FALSE"
        case float() | int():
            return int(value) if abs(value) < 2**53 and value == int(value) else value
        case CellError():
            return value.value
        case datetime.timedelta():
            minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
            return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(value)


def _formatted(data: bytes, sheets: list[CalamineSheet]) -> str | None:
    if sum(sheet.height * sheet.width for sheet in sheets) > MAX_FORMATTED_CELLS:
        return None
    with suppress(anydoc.ConvertError, Unreadable):
        text = office.to_markdown(data)
        rows = (re.split(r"(?<!\\)\|", line) for line in text.splitlines() if line.startswith("|"))
        shown = sum(cell.strip() not in ("", "---") for row in rows for cell in row)
        if shown >= sum(bool(str(cell).strip()) for sheet in sheets for row in _rows(sheet) for cell in row):
            return f"## {sheets[0].name}\n\n{text}" if len(sheets) == 1 and text.startswith("|") else text
    return None


def _markdown(sheet: CalamineSheet) -> Iterator[str]:
    yield f"## {sheet.name}\n"
    for number, row in enumerate(row for row in _rows(sheet) if row.count("") < len(row)):
        yield markdown_row(row)
        if number == 0:
            yield markdown_row(["---"] * len(row))
    yield ""
