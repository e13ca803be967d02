"""The event log. A root run's log holds its members' events too."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from sqlalchemy import ClauseElement, bindparam, func, select

from ..core.log import CHUNK_FIELDS, Entry
from . import quotes
from .database import Row, Session
from .runs import UPDATE
from .schema import events, runs, steps
from .sql import one_of, upsert

PAGE_ROWS = 32
ROW_BYTES = 2**20  # unless one event is larger; MariaDB takes no statement over 16 MiB

INSERT = upsert(events)  # a write is tried again when its commit may or may not have happened
_OF_RUN = events.c.run_id == bindparam("of_run")
_AFTER = (
    select(events.c.lasting, events.c.chunks)
    .where(_OF_RUN, events.c.last_position > bindparam("after"))
    .order_by(events.c.last_position)
    .limit(bindparam("limit"))
)
_LASTING = select(events.c.lasting).where(_OF_RUN, events.c.lasting.is_not(None)).order_by(events.c.last_position)
_UNLOCKED_RUNS = select(runs.c.id, runs.c.kind).with_for_update(skip_locked=True)
_PRUNABLE = _UNLOCKED_RUNS.where(runs.c.prune_after < bindparam("now")).limit(bindparam("limit"))
_DROP_CHUNK_ROWS = events.delete().where(_OF_RUN, events.c.lasting.is_(None))
_DROP_CHUNKS = events.update().where(_OF_RUN, events.c.chunks.is_not(None))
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


def _pack(entries: Iterable[Entry]) -> str | None:
    return b"\n".join([b"%d %b" % (entry.position, entry.json) for entry in entries]).decode() or None


def _unpack(*texts: str | None) -> list[Entry]:
    lines = [line.split(b" ", 1) for text in texts if text for line in text.encode().split(b"\n")]
    # Each event opens with {"type":"
    return sorted(Entry(int(position), json[9 : json.index(b'"', 9)].decode(), json) for position, json in lines)


def rows(run_id: str, entries: Sequence[Entry]) -> list[dict[str, Any]]:
    if len(entries) > 1 and sum([len(entry.json) for entry in entries]) > ROW_BYTES:
        half = len(entries) // 2
        return rows(run_id, entries[:half]) + rows(run_id, entries[half:])
    return [_columns(run_id, entries)] if entries else []


def _columns(run_id: str, entries: Sequence[Entry]) -> dict[str, Any]:
    return {
        "run_id": run_id,
        "last_position": entries[-1].position,
        "lasting": _pack([entry for entry in entries if entry.type not in CHUNK_FIELDS]),
        "chunks": _pack([entry for entry in entries if entry.type in CHUNK_FIELDS]),
    }


async def page(db: Session, run_id: str, after: int) -> tuple[list[Entry], bool]:
    """The next entries after a position, and whether there may be more."""
    found = await db.all(_AFTER, of_run=run_id, after=after, limit=PAGE_ROWS)
    entries = [entry for row in found for entry in _unpack(*row) if entry.position > after]
    return await quotes.filled(db, run_id, entries), len(found) == PAGE_ROWS


async def lasting(db: Session, run_id: str) -> list[Entry]:
    """Everything but the chunks."""
    return await quotes.filled(db, run_id, _unpack(*(row.lasting for row in await db.all(_LASTING, of_run=run_id))))


async def heads(db: Session, run_ids: Collection[str]) -> dict[str, Row]:
    """Each run's `status`, `watched`, and last stored `position`."""
    return {row.id: row for row in await db.all(_heads, ids=list(run_ids))}


async def watch(db: Session, run_ids: Collection[str]) -> None:
    """Ask the runs' workers to notify us of what they store. A locked run is left for the next time."""
    found = await db.all(_watchable, ids=list(run_ids))
    await db.run_each(UPDATE, [{"run_id": row.id, "watched": True} for row in found])


async def prune(db: Session, now: int, limit: int) -> int:
    """Drop the chunks of up to `limit` runs that ended long enough ago; a system run goes whole. Returns how many."""
    found = await db.all(_PRUNABLE, now=now, limit=limit)
    for statement in _DROP_RUN:
        await db.run_each(statement, [{"of_run": row.id} for row in found if row.kind == "system"])
    await db.run_each(UPDATE, [{"run_id": row.id, "prune_after": None} for row in found])
    await db.run_each(_DROP_CHUNK_ROWS, [{"of_run": row.id} for row in found])
    await db.run_each(_DROP_CHUNKS, [{"of_run": row.id, "chunks": None} for row in found])
    return len(found)
