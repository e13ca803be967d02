"""Exporting and importing the rows of every table that declares an `export` kind."""

from collections.abc import AsyncIterator, Collection
from functools import cache
from types import SimpleNamespace
from typing import Any

from sqlalchemy import ClauseElement, Column, Table, bindparam, select, tuple_

from ..core.errors import InvalidRequest
from ..core.identity import OPERATOR
from ..core.records import ID_CEILING, JsonObject
from .database import Session
from .schema import runs
from .sql import Statement, upsert
from .tables import Belongs, declared

PAGE_ROWS = 200


def _exported() -> list[tuple[Table, Belongs]]:
    return [(table, tie) for table, tie in reversed(declared()) if tie.export]


def _may_stand_alone(table: Table, tie: Belongs) -> bool:
    """Whether a row may belong to no thread."""
    return bool(table.c[tie.thread].nullable) if tie.thread else not tie.run


@cache
def _page(table: Table, in_thread: bool, is_first: bool) -> ClauseElement:
    tie: Belongs = table.info["belongs"]
    query, key = select(table), list(table.primary_key.columns)
    if tie.thread:
        query = query.where(table.c[tie.thread] == (bindparam("of_thread") if in_thread else None))
    elif tie.run:
        its_runs = select(runs.c.id).where(runs.c.thread_uid == bindparam("of_thread"), runs.c.kind != "system")
        query = query.where(table.c[tie.run].in_(its_runs.where(runs.c.id <= bindparam("last_run_id"))))
    if not is_first:
        query = query.where(tuple_(*key) > tuple_(*(bindparam(f"after_{each.name}", type_=each.type) for each in key)))
    return query.order_by(*key).limit(bindparam("limit"))


async def _rows(db: Session, table: Table, **values: Any) -> AsyncIterator[JsonObject]:
    after: dict[str, Any] = {}
    while rows := await db.all(_page(table, "of_thread" in values, not after), limit=PAGE_ROWS, **values, **after):
        for row in rows:
            data = dict(zip(table.c.keys(), row, strict=True))
            after = {f"after_{column.name}": data[column.name] for column in table.primary_key.columns}
            yield {
                name: bool(value) if _kind(table.c[name]) is bool and value is not None else value
                for name, value in data.items()
                if name not in table.info["belongs"].unexported
            }
        if len(rows) < PAGE_ROWS:
            return


def _kind(column: Column[Any] | Any) -> type:
    kind: type = column.type.python_type
    return kind


async def of_thread(
    db: Session, thread_uid: str, last_run_id: str = ID_CEILING
) -> AsyncIterator[tuple[str, JsonObject]]:
    """Each record's kind and data. What ties it to its thread and owner is left out, and comes back at the import."""
    for table, tie in _exported():
        if tie.export and (tie.thread or tie.run):
            async for data in _rows(db, table, of_thread=thread_uid, last_run_id=last_run_id):
                yield tie.export, {name: value for name, value in data.items() if name not in (tie.owner, tie.thread)}


async def of_owners(db: Session) -> AsyncIterator[tuple[str, str, JsonObject]]:
    """The owner, kind and data of each record that belongs to no thread."""
    for table, tie in _exported():
        if tie.export and _may_stand_alone(table, tie):
            async for data in _rows(db, table):
                data.pop(tie.thread or "", None)
                yield data.pop(tie.owner) if tie.owner else OPERATOR, tie.export, data


@cache
def _insert(table: Table) -> Statement:
    return upsert(table)


async def add(
    db: Session, kind: str, data: JsonObject, owner: str, thread_uid: str | None = None, run_ids: Collection[str] = ()
) -> None:
    """One that is here already stays as it is."""
    found = [(table, tie) for table, tie in _exported() if tie.export == kind]
    if not found or not ((found[0][1].thread or found[0][1].run) if thread_uid else _may_stand_alone(*found[0])):
        raise InvalidRequest(f"A record of the kind {kind[:80]!r} does not belong here.")
    table, tie = found[0]
    row = {name: data.get(name) for name in table.c.keys()} | {tie.owner: owner, tie.thread: thread_uid}  # noqa: SIM118
    row |= dict.fromkeys(tie.unexported)
    for column in table.c:
        if column.name != tie.owner and not _fits(column, row[column.name]):
            raise InvalidRequest(f"data.{column.name}: it is missing, or not valid for a record of the kind {kind!r}.")
    if tie.run and not tie.thread and row[tie.run] not in run_ids:
        raise InvalidRequest(f"data.{tie.run}: the thread has no such run.")
    columns = {column.name: row[column.name] for column in table.c}
    if await db.run(_insert(table), **columns) and tie.imported:
        await tie.imported(db, SimpleNamespace(**columns))


def _fits(column: Column[Any], value: object) -> bool:
    if value is None:
        return bool(column.nullable)
    if isinstance(value, str) and ("\0" in value or len(value) > (getattr(column.type, "length", None) or len(value))):
        return False
    return isinstance(value, float | int if _kind(column) is float else _kind(column))
