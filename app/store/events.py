"""The event log. A root run's log holds its members' events too."""

import sys
from collections.abc import Collection, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any

from sqlalchemy import ClauseElement, ColumnElement, bindparam, func, null, or_, select

from ..core.log import CHUNK_FIELDS, Entry
from . import quotes
from .database import Row, Session
from .messages import how_many_fit
from .packing import pack, unpack
from .runs import UPDATE
from .schema import events, runs, steps
from .sql import one_of, upsert

PAGE_ROWS = 32
ROW_BYTES = 2**20  # unless one event is larger; MariaDB takes no statement over 16 MiB

INSERT = upsert(events)  # a write is tried again when its commit may or may not have happened
_OF_RUN = events.c.run_id == bindparam("of_run")
_event = events.c
_LASTING = _event.lasting, _event.packed_lasting
_PRUNED = _event.chunks, _event.packed_chunks, _event.packed_progress
_WITHOUT_CHUNKS = *_LASTING, _event.packed_progress


def _after(columns: Sequence[Any]) -> ClauseElement:
    found = select(*columns).where(_OF_RUN, _event.last_position > bindparam("after"), _has_any(columns))
    return found.order_by(_event.last_position).limit(bindparam("limit"))


def _has_any(columns: Sequence[Any]) -> ColumnElement[bool]:
    return or_(*(column.is_not(None) for column in columns))


_AFTER = {True: _after([*_LASTING, *_PRUNED]), False: _after(_WITHOUT_CHUNKS)}
_UNLOCKED_RUNS = select(runs.c.id, runs.c.kind).with_for_update(skip_locked=True)
_PRUNABLE = _UNLOCKED_RUNS.where(runs.c.prune_after < bindparam("now")).limit(bindparam("limit"))
_DROP_CHUNK_ROWS = events.delete().where(_OF_RUN, ~_has_any(_LASTING))
_DROP_CHUNKS = events.update().where(_OF_RUN, _has_any(_PRUNED)).values(dict.fromkeys(_PRUNED, null()))
_DROP_RUN = [
    each.delete().where(column == bindparam("of_run")) for each, column in ((steps, steps.c.run_id), (runs, runs.c.id))
]


def _heads(dialect: str) -> ClauseElement:
    last = select(func.max(events.c.last_position)).where(events.c.run_id == runs.c.id).scalar_subquery()
    return select(runs.c.id, runs.c.status, runs.c.watched, func.coalesce(last, 0).label("position")).where(
        one_of(dialect, runs.c.id, "ids")
    )


def _watchable(dialect: str) -> ClauseElement:
    return _UNLOCKED_RUNS.where(one_of(dialect, runs.c.id, "ids"))


def rows(run_id: str, entries: Sequence[Entry]) -> list[dict[str, Any]]:
    if len(entries) > 1 and sum([len(entry.json) for entry in entries]) > ROW_BYTES:
        half = len(entries) // 2
        return rows(run_id, entries[:half]) + rows(run_id, entries[half:])
    return [_columns(run_id, entries)] if entries else []


def _columns(run_id: str, entries: Sequence[Entry]) -> dict[str, Any]:
    lasting, progress, chunks = list[Entry](), list[Entry](), list[Entry]()
    for kind, same in groupby(entries, attrgetter("type")):
        (chunks if kind in CHUNK_FIELDS else progress if kind == "tool_progress" else lasting).extend(same)
    return {
        "run_id": run_id,
        "last_position": entries[-1].position,
        "packed_lasting": pack(run_id, lasting),
        "packed_progress": pack(run_id, progress),
        "packed_chunks": pack(run_id, chunks),
    }


async def page(db: Session, run_id: str, after: int, *, chunks: bool = True) -> tuple[list[Entry], bool]:
    """The next entries after a position, and whether there may be more. Only a single one exceeds `PAGE_BYTES`."""
    found, more = await _as_stored(db, run_id, after, chunks)
    count = how_many_fit(map(quotes.filled_size, found))
    return await quotes.filled(db, run_id, found[:count]), more or count < len(found)


async def _as_stored(db: Session, run_id: str, after: int, chunks: bool) -> tuple[list[Entry], bool]:
    found = await db.all(_AFTER[chunks], of_run=run_id, after=after, limit=PAGE_ROWS)
    entries = sorted([entry for row in found for column in row for entry in unpack(run_id, column)])
    return [entry for entry in entries if entry.position > after], len(found) == PAGE_ROWS


async def lasting(
    db: Session, run_id: str, max_bytes: int = sys.maxsize, *, brief: bool = False
) -> tuple[list[Entry], bool]:
    """Everything but the chunks, up to `max_bytes`; and whether there is more.

    `brief` leaves out the pauses between calls that were decided one by one, each of which lists all the rest again.
    """
    entries, after, more = list[Entry](), 0, True
    list_number, is_repeat = None, False
    while more:
        found, more = await _as_stored(db, run_id, after, chunks=False)
        for entry in found:
            after = entry.position
            if is_repeat and entry.type == "execution_resumed":
                max_bytes, is_repeat = max_bytes + quotes.filled_size(entries.pop()), False
                continue
            max_bytes -= quotes.filled_size(entry)
            if entries and max_bytes < 0:
                return (entries := await quotes.filled(db, run_id, entries)), bool(entries)
            entries.append(entry)
            number = quotes.list_of_calls(entry) if brief and entry.type == "execution_paused" else None
            is_repeat, list_number = number is not None and number == list_number, number or list_number
    return await quotes.filled(db, run_id, entries), False


async def heads(db: Session, run_ids: Collection[str]) -> dict[str, Row]:
    """Each run's `status`, `watched`, and last stored `position`."""
    return {row.id: row for row in await db.all(_heads, ids=list(run_ids))}


async def watch(db: Session, run_ids: Collection[str]) -> None:
    """A locked run is left for the next time."""
    found = await db.all(_watchable, ids=list(run_ids))
    await db.run_each(UPDATE, [{"run_id": row.id, "watched": True} for row in found])


async def prune(db: Session, now: int, limit: int) -> int:
    """Drop the chunks and progress of up to `limit` old runs; a system run goes whole. Returns how many."""
    found = await db.all(_PRUNABLE, now=now, limit=limit)
    for statement in _DROP_RUN:
        await db.run_each(statement, [{"of_run": row.id} for row in found if row.kind == "system"])
    await db.run_each(UPDATE, [{"run_id": row.id, "prune_after": None} for row in found])
    await db.run_each(_DROP_CHUNK_ROWS, [{"of_run": row.id} for row in found])
    await db.run_each(_DROP_CHUNKS, [{"of_run": row.id} for row in found])
    return len(found)
