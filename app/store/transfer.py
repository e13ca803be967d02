"""What exports read, and what imports write, beyond the queries of the service itself."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from sqlalchemy import ClauseElement, bindparam, func, select, tuple_

from ..core.encoding import to_json_text
from ..core.files import Attachment
from ..core.messages import Message
from ..core.runs import UNFINISHED, PendingCall, RunState
from . import messages, runs, schema, usage
from .database import Row, Session
from .runs import StoredRun, has_status
from .sql import Statement, one_of, upsert
from .usage import DailyUsage

PAGE_ROWS, RUN_PAGE_ROWS = 1000, 50

_threads, _runs, _files, _holds = schema.threads.c, schema.runs.c, schema.attachments.c, schema.attachment_holds.c
_all_runs = schema.runs.alias("all_runs").c
_ITS_RUNS = (_all_runs.thread_uid == bindparam("uid")) & (_all_runs.kind != "system")
_EVENTS_HEAD = select(func.max(schema.events.c.last_position)).where(schema.events.c.run_id == _runs.id)
_SNAPSHOT = (
    runs.SELECT.add_columns(
        _EVENTS_HEAD.scalar_subquery().label("events_head"),
        select(func.count(_all_runs.id)).where(_ITS_RUNS).scalar_subquery().label("run_count"),
        select(func.max(_all_runs.id)).where(_ITS_RUNS).scalar_subquery().label("last_run_id"),
        _threads.message_count,
        _threads.active_run_id,
    )
    .select_from(schema.threads.outerjoin(schema.runs, (_runs.thread_uid == _threads.uid) & has_status(*UNFINISHED)))
    .where(_threads.uid == bindparam("uid"))
)
_RUNS = runs.SELECT.where(_runs.thread_uid == bindparam("uid"), _runs.id <= bindparam("last"), _runs.kind != "system")
_HELD = select(_files.id, _files.owner, _files.body).join_from(
    schema.attachment_holds, schema.attachments, _holds.attachment_id == _files.id
)
_HELD = _HELD.where(_holds.thread_uid == bindparam("uid"))
_UNHELD = select(_files.id, _files.owner, _files.body).where(_files.ready, _files.expires_at.is_not(None))
_THREADS = select(_threads.uid, _threads.owner, _threads.id, _threads.metadata)
_FILE = select(_files.owner, _files.ready, _files.body).where(_files.id == bindparam("id"))
_USAGE_KEY = list(schema.usage.primary_key.columns)
_USAGE = (
    select(schema.usage)
    .where(tuple_(*_USAGE_KEY) > tuple_(*(bindparam(column.name, type_=column.type) for column in _USAGE_KEY)))
    .order_by(*_USAGE_KEY)
    .limit(bindparam("limit"))
)
_ADD_USAGE = upsert(schema.usage)


@dataclass
class Snapshot:
    """All of a thread that can change, as one statement saw it. The rest is only added to, or rewound."""

    message_count: int
    active_run_id: str | None
    run_count: int
    last_run_id: str
    unfinished: dict[str, tuple[StoredRun, int]]  # each with the position of its last event


async def snapshot(db: Session, uid: str) -> Snapshot | None:
    if not (rows := await db.all(_SNAPSHOT, uid=uid)):
        return None
    unfinished = {row.id: (runs.load(row), row.events_head or 0) for row in rows if row.id}
    one = rows[0]
    return Snapshot(one.message_count, one.active_run_id, one.run_count, one.last_run_id or "", unfinished)


@cache
def _page(query: Any) -> ClauseElement:
    key = query.selected_columns[0]
    page: ClauseElement = query.where(key > bindparam("after")).order_by(key).limit(bindparam("limit"))
    return page


async def _scan(db: Session, query: Statement, limit: int, **values: Any) -> AsyncIterator[Row]:
    """Page by page, in the order of the first column."""
    rows = await db.all(_page(query), after="", limit=limit, **values)
    while rows:
        for row in rows:
            yield row
        rows = await db.all(_page(query), after=rows[-1][0], limit=limit, **values) if len(rows) == limit else []


def every_thread(db: Session) -> AsyncIterator[Row]:
    """The `uid`, `owner`, `id` and `metadata` of each, oldest first."""
    return _scan(db, _THREADS, PAGE_ROWS)


async def runs_of(db: Session, uid: str, last_id: str) -> AsyncIterator[StoredRun]:
    async for row in _scan(db, _RUNS, RUN_PAGE_ROWS, uid=uid, last=last_id):
        yield runs.load(row)


async def files_of(db: Session, uid: str | None) -> AsyncIterator[tuple[str, Attachment]]:
    """The files that a thread holds, or those that none holds; each with its owner."""
    async for row in _scan(db, _HELD, PAGE_ROWS, uid=uid) if uid else _scan(db, _UNHELD, PAGE_ROWS):
        yield row.owner, Attachment.model_validate_json(row.body)


async def transcript(db: Session, source: str, first: int, last: int) -> AsyncIterator[Message]:
    while page := await messages.page(db, source, first, last, PAGE_ROWS):
        for message in page:
            yield message
        first = page[-1].sequence + 1


async def every_counter(db: Session) -> AsyncIterator[tuple[str, str, DailyUsage]]:
    """Each row of usage, with its owner and the name that tells it from the day's other rows."""
    after = {column.name: "" for column in _USAGE_KEY}
    while rows := await db.all(_USAGE, limit=PAGE_ROWS, **after):
        for row in rows:
            yield row.owner, row.worker, usage.daily(row)
        after = {name: getattr(rows[-1], name) for name in after}


async def find_file(db: Session, attachment_id: str) -> Row | None:
    """Its `owner`, whether it is `ready`, and its `body`."""
    return await db.first(_FILE, id=attachment_id)


def _taken(dialect: str) -> ClauseElement:
    return select(_runs.id).where(one_of(dialect, _runs.id, "ids"))


async def taken_run_ids(db: Session, ids: Sequence[str]) -> list[str]:
    return [row.id for row in await db.all(_taken, ids=list(ids))] if ids else []


def run_columns(
    state: RunState, root_id: str, thread_uid: str, owner: str, undecided: Sequence[PendingCall], **columns: Any
) -> dict[str, Any]:
    """The row of a run that no worker has claimed."""
    return runs.new_columns(state, root_id, thread_uid, owner) | {"undecided": to_json_text(undecided), **columns}


async def add_counters(db: Session, counters: Sequence[tuple[str, str, DailyUsage]]) -> None:
    """Those that are here already stay as they are."""
    rows = [
        usage.columns(owner, name, each.day, each.agent, each.model, each, each.runs) for owner, name, each in counters
    ]
    await db.run_each(_ADD_USAGE, rows)
