"""All the rows of one owner, in every declared table: to remove them, or to give them to another."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from sqlalchemy import ClauseElement, ColumnElement, Table, and_, bindparam, exists, select

from ..core.identity import tenant_of, user_of
from ..core.records import new_id
from ..core.runs import FINISHED, UNFINISHED
from .database import Session
from .leases import has_living_worker
from .runs import has_status
from .schema import attachments, idempotency_keys, owners, runs, threads, usage
from .sql import Statement, in_parts, in_tenant, one_of, tenant_range
from .tables import Belongs, declared

_THREAD_IDS = select(threads.c.id).where(threads.c.owner == bindparam("of_owner")).order_by(threads.c.uid)
_ITS_RUNS = has_status(*UNFINISHED, *FINISHED) & (runs.c.owner == bindparam("of_owner"))  # so that an index serves
_WITHOUT_THREAD = select(runs.c.id).where(_ITS_RUNS, ~exists().where(threads.c.uid == runs.c.thread_uid))
_LOCK_WITHOUT_THREAD = _WITHOUT_THREAD.with_for_update()
_LOCK_UNFINISHED = (
    select(runs.c.id).where(has_status(*UNFINISHED), runs.c.owner == bindparam("of_owner")).with_for_update()
)


def _owned() -> Iterator[tuple[Table, Belongs]]:
    return ((table, tie) for table, tie in declared() if tie.owner)


def _owner_column(table: Any, of: Table | None = None) -> ColumnElement[Any]:
    column: ColumnElement[Any] = table.c[(table if of is None else of).info["belongs"].owner]
    return column


def _is_theirs(table: Table) -> ColumnElement[bool]:
    return _ITS_RUNS if table is runs else _owner_column(table) == bindparam("of_owner")


# Finding


@cache
def _owners(table: Table, has_tenant: bool) -> Statement:
    column = _owner_column(table)
    distinct = select(column).distinct()
    return (lambda dialect: distinct.where(in_tenant(dialect, column))) if has_tenant else distinct


async def of_tenant(db: Session, tenant: str | None) -> set[str]:
    """Everyone in it who has anything stored."""
    values = tenant_range(tenant) if tenant else {}
    found = {row[0] for table, _ in _owned() for row in await db.all(_owners(table, bool(tenant)), **values)}
    return {owner for owner in found if owner is not None and tenant_of(owner) == tenant}


async def thread_ids(db: Session, owner: str) -> list[str]:
    return [row.id for row in await db.all(_THREAD_IDS, of_owner=owner)]


def _executing(dialect: str) -> ClauseElement:
    return select(runs.c.id).where(
        has_status("running"), runs.c.owner == bindparam("of_owner"), has_living_worker(dialect)
    )


async def lock_runs(db: Session, owner: str) -> bool:
    """So that none can start. Returns whether a worker has one already."""
    await db.all(_LOCK_UNFINISHED, of_owner=owner)
    return bool(await db.all(_executing, of_owner=owner))


# Removing


@cache
def _delete_of_runs(table: Table, column: str) -> Statement:
    return lambda dialect: table.delete().where(one_of(dialect, table.c[column], "ids"))


async def delete_runs_without_thread(db: Session, owner: str) -> bool:
    """A worker that has one finds the row gone, and stops. Returns whether there were any."""
    ids = [row.id for row in await db.all(_LOCK_WITHOUT_THREAD, of_owner=owner)]
    for some in in_parts(ids, 1000):
        for table, column in [*((table, tie.run) for table, tie in declared() if tie.run), (runs, "id")]:
            await db.run(_delete_of_runs(table, column), ids=some)
    return bool(ids)


@cache
def _delete(table: Table) -> ClauseElement:
    return table.delete().where(_is_theirs(table))


async def delete_other_rows(db: Session, owner: str, totals_go_to: str) -> None:
    """All but threads, runs and attachments, which are the only way to their messages, events and bytes."""
    for table, tie in _owned():
        if tie.is_total:
            await _reassign(db, table, owner, totals_go_to)
        elif table not in (threads, runs, attachments):
            await db.run(_delete(table), of_owner=owner)


# Moving


@cache
def _update(table: Table) -> ClauseElement:
    return table.update().where(_is_theirs(table))


async def _reassign(db: Session, table: Table, old: str, new: str) -> int:
    halves = {"tenant": tenant_of(new), "user_id": user_of(new)}
    columns = {
        name: half or (None if table.c[name].nullable else "") for name, half in halves.items() if name in table.c
    }
    return await db.run(_update(table), of_owner=old, **columns, **{_owner_column(table).name: new})


@cache
def _clashes(table: Table) -> list[ClauseElement]:
    """For each unique key that the owner is part of, the values that two owners both have."""
    owner, other = _owner_column(table), table.alias("other")
    keys = [table.primary_key.columns.keys(), *(index.columns.keys() for index in table.indexes if index.unique)]
    found: list[ClauseElement] = []
    for rest in ([name for name in key if name != owner.name] for key in keys if owner.name in key):
        same = and_(_owner_column(other, table) == bindparam("new"), *(other.c[name] == table.c[name] for name in rest))
        found.append(select(*(table.c[name] for name in rest), owner).where(_is_theirs(table), exists().where(same)))
    return found


async def find_clash(db: Session, old: str, new: str) -> str | None:
    """Describes a row that cannot move, since the new owner has one of that name."""
    for table, tie in _owned():
        for query in () if tie.is_derived or table in (*_PASSING, usage) else _clashes(table):
            if row := await db.first(query, of_owner=old, new=new):
                return f"{', '.join(map(repr, row[:-1])) or 'a row'} in {table.name}"
    return None


_PASSING = owners, idempotency_keys  # where both have the same key, the new owner's stands


@cache
def _by_key(table: Table) -> ColumnElement[bool]:
    return and_(*(column == bindparam(f"old_{column.name}") for column in table.primary_key.columns))


@cache
def _settle(table: Table) -> ClauseElement:
    return (table.update() if table is usage else table.delete()).where(_by_key(table))


async def move(db: Session, old: str, new: str) -> None:
    """Give all that `old` owns to `new`. The caller has checked with `find_clash` first."""
    for table in (*_PASSING, usage):
        for row in await db.all(_clashes(table)[0], of_owner=old, new=new):
            key = {f"old_{name}": value for name, value in row._asdict().items()}
            # A day's usage is the sum of its rows, whichever worker each names.
            await db.run(_settle(table), **key, **({"worker": new_id("moved")} if table is usage else {}))
    for table, tie in _owned():
        if tie.is_derived:
            await db.run_each(_delete(table), [{"of_owner": old}, {"of_owner": new}])
        else:
            await _reassign(db, table, old, new)
