"""The few pieces of SQL that databases spell differently, and the values that go into them."""

import time
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime, timedelta
from functools import cache
from importlib import import_module
from typing import Any, TypeVar, cast

from sqlalchemy import (
    ARRAY,
    BigInteger,
    ClauseElement,
    ColumnElement,
    Insert,
    Select,
    String,
    Table,
    any_,
    bindparam,
    func,
    literal_column,
    select,
    text,
    true,
)
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.expression import FunctionElement

from ..core.identity import TENANT_SEPARATOR

T = TypeVar("T")
Statement = ClauseElement | Callable[[str], ClauseElement]
"""A statement, or a function that builds it from a dialect's name. Either is compiled once."""

SECOND = 1_000_000
_ORIGIN = datetime(1970, 1, 1, tzinfo=UTC)
_CLOCKS = {
    "postgresql": "CAST(EXTRACT(EPOCH FROM statement_timestamp()) * 1000000 AS BIGINT)",
    "sqlite": "CAST((julianday('now') - 2440587.5) * 86400000000 AS INTEGER)",
    "mysql": "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))",
}


def clock(dialect: str) -> ColumnElement[int]:
    """The database's time, which replicas agree on."""
    return literal_column(_CLOCKS[dialect], BigInteger)


class byte_length(FunctionElement[int]):
    """A text's size in bytes."""

    type, inherit_cache = BigInteger(), True


@compiles(byte_length)
def _byte_length(element: byte_length, compiler: Any, **options: Any) -> str:
    value = compiler.process(element.clauses, **options)
    return f"length(CAST({value} AS BLOB))" if compiler.dialect.name == "sqlite" else f"octet_length({value})"


def one_of(dialect: str, column: ColumnElement[Any], parameter: str) -> ColumnElement[bool]:
    if dialect == "postgresql":  # one prepared statement, however many values
        return column == any_(
            bindparam(parameter, type_=ARRAY(String if isinstance(column.type, String) else column.type))
        )
    return column.in_(bindparam(parameter, expanding=True))


def in_tenant(dialect: str, owner: ColumnElement[Any]) -> ColumnElement[bool]:
    """Whether an owner is of the tenant that `tenant_range` gives the values for. LIKE would ignore case on SQLite."""
    exact = owner.collate("C") if dialect == "postgresql" else owner  # which otherwise sorts by its locale's rules
    return (exact >= bindparam("tenant_from", type_=String)) & (exact < bindparam("tenant_to", type_=String))


def tenant_range(tenant: str) -> dict[str, str]:
    return {"tenant_from": tenant + TENANT_SEPARATOR, "tenant_to": tenant + chr(ord(TENANT_SEPARATOR) + 1)}


def containing(text: str) -> str:
    """A pattern for LIKE with `escape="!"`."""
    return "%" + text.replace("!", "!!").replace("%", "!%").replace("_", "!_") + "%"


def for_each(dialect: str, query: Select[Any], column: ColumnElement[Any], parameter: str) -> Select[Any]:
    """The query, narrowed by `one_of` on a later column of an index, with one look-up for each value.

    PostgreSQL would otherwise read all rows that match the earlier columns, whenever it takes them for few.
    """
    if dialect != "postgresql":
        return query.where(one_of(dialect, column, parameter))
    kind = ARRAY(String if isinstance(column.type, String) else column.type)
    wanted = func.unnest(bindparam(parameter, type_=kind)).table_valued("value").render_derived("wanted")
    found = query.where(column == wanted.c.value).offset(literal_column("0")).lateral()  # the offset keeps this plan
    return select(found).select_from(wanted.join(found, true()))


def upsert(
    table: Table, *, add: Sequence[str] = (), replace: Sequence[str] = (), unique: Sequence[str] = ()
) -> Statement:
    """An INSERT that, where the row exists, adds to some columns and replaces others. With neither, it counts none."""

    def build(dialect: str) -> ClauseElement:
        insert: Any = import_module(f"sqlalchemy.dialects.{dialect}").insert(table)
        keys = list(unique) or table.primary_key.columns.keys()
        new = insert.inserted if dialect == "mysql" else insert.excluded
        sums = {name: table.c[name] + new[name] for name in add} | {name: new[name] for name in replace}
        if dialect == "mysql":
            insert = insert.on_duplicate_key_update(sums or {keys[0]: table.c[keys[0]]})
        elif sums:
            insert = insert.on_conflict_do_update(index_elements=keys, set_=sums)
        else:
            insert = insert.on_conflict_do_nothing(index_elements=keys)
        return cast(ClauseElement, insert)

    return build


GUARD = "guard"
"""What the writes of one PostgreSQL statement call the query that they depend on."""


@cache
def behind_guard(statement: Statement, names: tuple[str, ...]) -> Statement:
    """An INSERT of those columns, an UPDATE or a DELETE, which changes nothing unless the `GUARD` has found a row."""
    write: Any = statement if isinstance(statement, ClauseElement) else statement("postgresql")
    passed = text(f"EXISTS (SELECT FROM {GUARD})")
    if not isinstance(write, Insert):
        return cast(ClauseElement, write.where(passed))
    values = [bindparam(name, type_=write.table.c[name].type) for name in names]
    return write.from_select(names, select(*values).where(passed))


def in_parts(values: Iterable[T], size: int = 5000) -> list[list[T]]:
    """For `one_of`, since databases limit the parameters of a statement."""
    listed = list(values)
    return [listed[start : start + size] for start in range(0, len(listed), size)]


def micros(moment: datetime | None = None) -> int:
    return time.time_ns() // 1000 if moment is None else (moment.astimezone(UTC) - _ORIGIN) // timedelta(microseconds=1)


def moment(micros: int) -> datetime:
    return _ORIGIN + timedelta(microseconds=micros)
