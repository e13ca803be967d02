"""Taking a user's id off what they wrote as staff, or decided as an approver, in other users' threads.

No index leads to those rows, so each table that may have any is read through, a range at a time.
"""

from collections.abc import AsyncIterator, Mapping
from functools import cache

from sqlalchemy import ClauseElement, Table, bindparam, func, or_, select

from ...core.encoding import from_json, to_json_text
from ...core.identity import tenant_of, user_of
from ...store import runs, threads
from ...store.database import Database, Row, Session
from ...store.packing import pack, unpack
from ...store.schema import events, messages
from ...store.sql import containing
from ...store.tables import Belongs, declared

RANGE_ROWS = 5000

# How an id stands in stored JSON. Inside a string these quotes are escaped, so no text can look like it.
_FORMS = '"author":{"type":"staff","id":%s}', '"by":%s,"role":"'

_OF_RUN = events.c.run_id == bindparam("of_run")
_EVENTS = select(events.c.last_position, events.c.packed_lasting).where(_OF_RUN)
_REPACK = events.update().where(_OF_RUN, events.c.last_position == bindparam("of_position"))


async def rename(database: Database, owner: str, new_id: str) -> bool:
    """Returns whether any row named the user."""
    changes, was_named = {form % to_json_text(user_of(owner)): form % to_json_text(new_id) for form in _FORMS}, False
    for table, tie in ((table, tie) for table, tie in declared() if tie.mentions):
        async for row in _rows_like(database, table, *changes):
            old = {name: text for name in tie.mentions if (text := getattr(row, name))}
            new = {name: _changed(text, changes) for name, text in old.items()}
            async with database.transaction() as db:
                if new != old and await _is_from(db, tenant_of(owner), tie, row):
                    key = {f"of_{column.name}": getattr(row, column.name) for column in table.primary_key}
                    await db.run(_update(table), **key, was=old[tie.mentions[0]], **new)
                    if table is messages:
                        await _change_events(db, from_json(row.body).get("run_id"), changes)
                    was_named = True
    return was_named


def _changed(text: str, changes: Mapping[str, str]) -> str:
    for old, new in changes.items():
        text = text.replace(old, new)
    return text


@cache
def _update(table: Table) -> ClauseElement:
    """An edit of its thread may have given the key to another row, so the text must still be the same too."""
    same = [column == bindparam(f"of_{column.name}") for column in table.primary_key]
    return table.update().where(*same, table.c[table.info["belongs"].mentions[0]] == bindparam("was"))


@cache
def _scan(table: Table) -> tuple[ClauseElement, ClauseElement]:
    """The last key of the next range, and that range's rows that are like either pattern."""
    key, text = next(iter(table.primary_key)), table.c[table.info["belongs"].mentions[0]]
    keys = select(key).where(key > bindparam("after")).order_by(key).limit(bindparam("limit")).subquery()
    is_like = or_(*(text.like(bindparam(name), escape="!") for name in ("first", "second")))
    return select(func.max(keys.c[0])), select(table).where(key > bindparam("after"), key <= bindparam("last"), is_like)


async def _rows_like(database: Database, table: Table, first: str, second: str) -> AsyncIterator[Row]:
    (end_of_range, in_range), after = _scan(table), ""
    while True:
        async with database.scan() as db:
            ((last,),) = await db.all(end_of_range, after=after, limit=RANGE_ROWS)
            if last is None:
                return
            found = await db.all(in_range, after=after, last=last, first=containing(first), second=containing(second))
        for row in found:
            yield row
        after = last


async def _is_from(db: Session, tenant: str | None, tie: Belongs, row: Row) -> bool:
    """Whether the one whom the row names is of that tenant, and not a namesake in another."""
    if from_json(getattr(row, "backstage", None) or "{}").get("is_from_outside"):
        return tenant is None
    thread = await threads.by_uid(db, getattr(row, tie.thread)) if tie.thread else None
    owner = thread.owner if thread else await runs.owner_of(db, getattr(row, tie.run)) if tie.run else None
    return owner is not None and tenant_of(owner) == tenant


async def _change_events(db: Session, run_id: str | None, changes: Mapping[str, str]) -> None:
    """An event refers to its message, unless it shows only a part. Then it has a copy of that part."""
    if not run_id or (owner := await runs.owner_of(db, run_id)) is None:
        return
    root_id = (await runs.get(db, owner, run_id)).root_id
    for position, packed in await db.all(_EVENTS, of_run=root_id):
        old = unpack(root_id, packed)
        if (new := [each._replace(json=_changed(each.json.decode(), changes).encode()) for each in old]) != old:
            await db.run(_REPACK, of_run=root_id, of_position=position, packed_lasting=pack(root_id, new))
