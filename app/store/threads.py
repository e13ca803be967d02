"""Threads."""

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from sqlalchemy import BigInteger, ClauseElement, ColumnElement, String, bindparam, exists, func, or_, select

from ..core.encoding import from_json, to_json, to_json_text
from ..core.errors import NotFound
from ..core.identity import tenant_of, user_of
from ..core.messages import Thread
from ..core.records import JsonObject, new_id
from ..core.runs import Window
from ..ranking import fold
from . import sharing, usage
from .database import Row, Session
from .schema import runs, thread_tags, threads
from .sql import containing, micros, moment, one_of, upsert
from .tables import declared

SUPERSEDED_BY = "treadle.superseded_by"
"""The metadata key that makes a thread an earlier version of the one whose id it holds."""

UNLISTED = "treadle.unlisted"
"""The metadata key that keeps a thread out of lists, unless they filter by that key."""

_SUPERSEDED = "superseded"  # the tag of every such version, and of every unlisted thread
FEW = 2000  # threads with a tag are sorted; where there are more, the newest threads are searched for it


@dataclass
class StoredThread:
    uid: str
    owner: str
    thread: Thread
    last_place: int = 0
    run_count: int = 0
    windows: str | None = field(default=None, kw_only=True)
    rewinds: int = 0

    @property
    def edition(self) -> str:
        """Stays the same for as long as messages are only added."""
        return f"{self.uid}.{self.rewinds}"


_BY_UID = threads.c.uid == bindparam("thread_uid")
_GET = select(threads).where(threads.c.owner == bindparam("owner"), threads.c.id == bindparam("id"))
_LOCK = _GET.with_for_update()
_GET_BY_UID = select(threads).where(_BY_UID)
_LOCK_BY_UID = _GET_BY_UID.with_for_update()
_INSERT = upsert(threads, unique=("owner", "id"))
UPDATE = threads.update().where(_BY_UID)
GROW = UPDATE.values(text_bytes=threads.c.text_bytes + bindparam("added", type_=BigInteger))
_UNTAG = thread_tags.delete().where(thread_tags.c.thread_uid == bindparam("thread_uid"))
_TAG = thread_tags.insert()
_TAGGED = select(threads).join(thread_tags, thread_tags.c.thread_uid == threads.c.uid)
_TAGGED = _TAGGED.where(thread_tags.c.tag == bindparam("tag")).order_by(thread_tags.c.thread_uid)
_WITH_TAG = select(thread_tags.c.thread_uid).where(thread_tags.c.tag == bindparam("tag"))
_COUNT_TAGGED = select(func.count()).select_from(_WITH_TAG.limit(bindparam("limit")).subquery())

_ITS_RUNS = select(runs.c.id).where(runs.c.thread_uid == bindparam("thread_uid"))
_LOCK_ITS_RUNS = _ITS_RUNS.with_for_update()
_ENDING_IN_IT = select(runs.c.id, runs.c.thread_uid).where(runs.c.last_holder == bindparam("thread_uid"))
_ADOPT = runs.update().where(runs.c.thread_uid == bindparam("of_thread"), runs.c.root_id == bindparam("of_run"))


@cache
def _deletes(_table_count: int) -> list[ClauseElement]:
    """For every table that holds something of a thread or of its runs."""
    of_runs = [each.delete().where(each.c[tie.run].in_(_ITS_RUNS)) for each, tie in declared() if tie.run]
    uid: Any = bindparam("thread_uid")
    return [*of_runs, *(each.delete().where(each.c[tie.thread] == uid) for each, tie in declared() if tie.thread)]


def _load(row: Row) -> StoredThread:
    thread = Thread(
        id=row.id,
        title=from_json(row.title),
        user_id=user_of(row.owner),
        tenant=tenant_of(row.owner),
        state=from_json(row.state) if row.state else {},
        metadata=from_json(row.metadata),
        message_count=row.message_count,
        active_run_id=row.active_run_id,
        created_at=moment(row.created_at),
        updated_at=moment(row.updated_at),
    )
    return StoredThread(row.uid, row.owner, thread, row.last_place, row.run_count, row.rewinds, windows=row.windows)


def _fold(text: str) -> str:
    return fold(text).replace("\0", " ")


def _columns(thread: Thread) -> dict[str, Any]:
    return {
        "title": to_json_text(thread.title),
        "folded_title": _fold(thread.title or ""),
        "metadata": to_json_text(thread.metadata),
        "state": to_json_text(thread.state) if thread.state else None,
        "message_count": thread.message_count,
        "active_run_id": thread.active_run_id,
        "updated_at": micros(thread.updated_at),
    }


def _tag(owner: str, name: str, value: Any) -> str:
    """Query strings have no types, so the filter `7` finds both the number and the string."""
    text = value if isinstance(value, str) else to_json_text(value)
    return hashlib.sha256(to_json([owner, name, text])).hexdigest()[:32]


async def find(db: Session, owner: str, thread_id: str, *, lock: bool = False) -> StoredThread | None:
    row = await db.first(_LOCK if lock else _GET, owner=owner, id=thread_id)
    return _load(row) if row else None


async def get(db: Session, owner: str, thread_id: str, *, lock: bool = False) -> StoredThread:
    if stored := await find(db, owner, thread_id, lock=lock):
        return stored
    raise NotFound.of("thread", thread_id)


async def by_uid(db: Session, thread_uid: str, *, lock: bool = False) -> StoredThread | None:
    row = await db.first(_LOCK_BY_UID if lock else _GET_BY_UID, thread_uid=thread_uid)
    return _load(row) if row else None


def _by_uids(dialect: str) -> ClauseElement:
    return select(threads).where(one_of(dialect, threads.c.uid, "uids")).order_by(threads.c.uid)


async def by_uids(db: Session, uids: Collection[str]) -> dict[str, StoredThread]:
    return {row.uid: _load(row) for row in await db.all(_by_uids, uids=list(uids))} if uids else {}


async def insert(db: Session, owner: str, thread: Thread) -> StoredThread | None:
    """`None` if the owner has a thread of that id."""
    if not await db.run(_INSERT, **(columns := _new_columns(owner, thread))):
        return None
    return await _inserted(db, columns["uid"], owner, thread)


def _new_columns(owner: str, thread: Thread) -> dict[str, Any]:
    identity = {"uid": new_id("t"), "owner": owner, "id": thread.id, "created_at": micros(thread.created_at)}
    return {**identity, **_columns(thread), "last_place": 0, "run_count": 0, "rewinds": 0, "text_bytes": 0}


async def _inserted(db: Session, uid: str, owner: str, thread: Thread) -> StoredThread:
    thread.user_id, thread.tenant = user_of(owner), tenant_of(owner)
    await _add_tags(db, stored := StoredThread(uid, owner, thread))
    return stored


@cache
def _lock_or_insert(names: tuple[str, ...]) -> ClauseElement:
    """For PostgreSQL. An update that changes nothing locks the row that is there, and returns it."""
    from sqlalchemy.dialects import postgresql

    new = postgresql.insert(threads).values({name: bindparam(name) for name in names})
    either = new.on_conflict_do_update(index_elements=["owner", "id"], set_={"id": threads.c.id})
    return select(either.returning(threads).cte("thread"))


async def lock_or_insert(db: Session, owner: str, thread: Thread) -> StoredThread:
    if db.dialect_name == "postgresql":  # one round trip, which the first token waits for
        columns = _new_columns(owner, thread)
        [row] = await db.all(_lock_or_insert(tuple(columns)), **columns)
        return await _inserted(db, row.uid, owner, thread) if row.uid == columns["uid"] else _load(row)
    return (
        await find(db, owner, thread.id, lock=True)
        or await insert(db, owner, thread)
        or await get(db, owner, thread.id, lock=True)
    )


async def update(db: Session, stored: StoredThread, *, retag: bool = False, added_bytes: int = 0) -> None:
    """Write back a thread that this transaction has locked."""
    await db.run(
        GROW,
        thread_uid=stored.uid,
        added=added_bytes,
        **_columns(stored.thread),
        last_place=stored.last_place,
        run_count=stored.run_count,
        rewinds=stored.rewinds,
    )
    if retag:
        await db.run(_UNTAG, thread_uid=stored.uid)
        await _add_tags(db, stored)


async def change_state(db: Session, thread_uid: str, changed: JsonObject, removed: Collection[str]) -> None:
    """Key by key, since a turn and a task may each change some."""
    if stored := await by_uid(db, thread_uid, lock=True):
        state = {name: value for name, value in (stored.thread.state | changed).items() if name not in removed}
        await db.run(UPDATE, thread_uid=thread_uid, state=to_json_text(state) if state else None)


async def set_windows(db: Session, thread_uid: str, windows: Mapping[str, Window]) -> None:
    """How the thread is shortened for each model. Once this is set, even to none, its runs look for a summary."""
    await db.run(UPDATE, thread_uid=thread_uid, windows=to_json_text(windows))


def parse_windows(stored: str | None) -> dict[str, Window]:
    return {model: Window.model_validate(each) for model, each in from_json(stored).items()} if stored else {}


async def _add_tags(db: Session, stored: StoredThread) -> None:
    tags = [_tag(stored.owner, name, value) for name, value in stored.thread.metadata.items()]
    if stored.thread.metadata.keys() & {SUPERSEDED_BY, UNLISTED}:
        tags.append(_SUPERSEDED)
    await db.run_each(_TAG, [{"thread_uid": stored.uid, "tag": tag} for tag in tags])


async def versions(db: Session, owner: str, thread_id: str) -> list[StoredThread]:
    """In the order that they were set aside."""
    return [
        _load(row) for row in await db.all(_TAGGED, tag=_tag(owner, SUPERSEDED_BY, thread_id)) if row.id != thread_id
    ]


async def lock_with_versions(db: Session, owner: str, thread_id: str) -> list[StoredThread]:
    """A thread's versions and then itself, which is the cheapest order to delete them in. Locks their owner too."""
    await usage.lock_owner(db, owner)
    stored = await get(db, owner, thread_id, lock=True)
    locked = [await by_uid(db, each.uid, lock=True) for each in await versions(db, owner, thread_id)]
    return [*filter(None, locked), stored]


async def delete(db: Session, stored: StoredThread) -> None:
    """The thread and its owner are locked. A worker that has not let go of its run finds the row gone, and stops."""
    await sharing.release(db, stored.uid)
    for _, tie in declared():
        if tie.deleting:
            await tie.deleting(db, stored)
    # A version takes along the runs whose answers only it holds.
    going = await db.all(_ENDING_IN_IT, thread_uid=stored.uid)
    await db.run_each(_ADOPT, [{"of_thread": uid, "of_run": run_id, "thread_uid": stored.uid} for run_id, uid in going])
    await db.all(_LOCK_ITS_RUNS, thread_uid=stored.uid)  # before their events, as pruning does
    for statement in _deletes(len(declared())):
        await db.run(statement, thread_uid=stored.uid)


def _has_tag(tag: Any) -> ColumnElement[bool]:
    return exists().where(thread_tags.c.thread_uid == threads.c.uid, thread_tags.c.tag == tag)


@cache
def _recent(paged: bool, search: bool, tags: int, versions: bool, by_tag: bool) -> ClauseElement:
    # A tag is one owner's. Naming the owner as well would make SQLite go through all of their threads.
    query = select(threads).where(threads.c.uid.in_(_WITH_TAG) if by_tag else threads.c.owner == bindparam("owner"))
    if paged:
        at, uid = bindparam("before_at", type_=BigInteger), bindparam("before_uid", type_=String)
        query = query.where(threads.c.updated_at <= at, or_(threads.c.updated_at < at, threads.c.uid < uid))
    if search:
        query = query.where(threads.c.folded_title.like(bindparam("pattern"), escape="!"))
    query = query.where(*(_has_tag(bindparam(f"tag{n}")) for n in range(tags)))
    if not versions:
        query = query.where(~_has_tag(_SUPERSEDED))
    return query.order_by(threads.c.updated_at.desc(), threads.c.uid.desc()).limit(bindparam("limit"))


async def recent(
    db: Session, owner: str, limit: int, before: tuple[int, str] | None, title: str, metadata: Mapping[str, Any]
) -> list[StoredThread]:
    """Most recently active first, after the thread whose `sort_key` is `before`. Versions only if asked for."""
    at, uid = before or (None, None)
    pattern = containing(_fold(title))
    tags = {f"tag{n}": _tag(owner, *entry) for n, entry in enumerate(metadata.items())}
    counts = {tag: await db.number(_COUNT_TAGGED, tag=tag, limit=FEW) for tag in tags.values()}
    rare = min((tag for tag in counts if counts[tag] < FEW), key=counts.__getitem__, default=None)
    query = _recent(bool(before), bool(title), len(tags), bool(metadata.keys() & {SUPERSEDED_BY, UNLISTED}), bool(rare))
    rows = await db.all(
        query, owner=owner, before_at=at, before_uid=uid, pattern=pattern, limit=limit, tag=rare, **tags
    )
    return [_load(row) for row in rows]


def sort_key(stored: StoredThread) -> tuple[int, str]:
    return micros(stored.thread.updated_at), stored.uid
