"""How forks and versions share their past.

A user's messages form trees, and each has one row, under the transcript that holds it. A thread's row in `shares`
points at the message before its own first. A rewind moves rows to the version, so the thread that is in use stays in
one piece however often it is rewound. Whatever points at a row follows it when it moves.

Callers hold the owner's lock, since these changes reach into that user's other threads.
"""

from collections.abc import Mapping
from functools import cache

from sqlalchemy import BigInteger, ClauseElement, Integer, Table, bindparam, case, func, select

from ..core.messages import Message
from . import messages, runs, schema
from .database import Session
from .messages import LAST, Place
from .schema import shares
from .sql import in_parts, one_of, upsert
from .tables import declared

NOTHING = Place("", 0)

Path = dict[str, int]
"""The transcripts whose rows make up a thread, latest first, each with the last sequence that it gives."""

_row = schema.messages.c
_ITS = shares.c.transcript == bindparam("of")
_GET = select(shares.c.holder, shares.c.sequence).where(_ITS).with_for_update()
_PUT = upsert(shares, replace=("holder", "sequence"))
_DROP = shares.delete().where(_ITS)
_RANGE = bindparam("first", type_=Integer), bindparam("last", type_=Integer)
_POINTS_INTO = shares.c.holder == bindparam("giver"), shares.c.sequence.between(*_RANGE)
_SHARING = select(shares.c.transcript).where(*_POINTS_INTO).order_by(shares.c.sequence.desc())
_SHARERS = _SHARING.with_for_update()
_FOLLOW = shares.update().where(*_POINTS_INTO)
_IN_RANGE = _row.transcript == bindparam("giver"), _row.sequence.between(*_RANGE)
_ROWS = schema.messages.update().where(*_IN_RANGE)
_SIZE = select(func.sum(messages.SIZE)).where(*_IN_RANGE)
_thread = schema.threads.c
_grown = _thread.text_bytes + bindparam("added", type_=BigInteger)
# Release 0.1.0 counted nothing, so its threads may give away more than they seem to have.
_GROW = (
    schema.threads.update().where(_thread.uid == bindparam("of")).values(text_bytes=case((_grown > 0, _grown), else_=0))
)


def _shares_of(dialect: str) -> ClauseElement:
    return select(shares).where(one_of(dialect, shares.c.transcript, "uids"))


@cache
def _follow(table: Table, holder: str, sequence: str) -> ClauseElement:
    return table.update().where(table.c[holder] == bindparam("giver"), table.c[sequence].between(*_RANGE))


async def sharers(db: Session, thread_uid: str, sequence: int) -> list[str]:
    """The threads that have this message from that thread. Others may have it from them."""
    return [row.transcript for row in await db.all(_SHARING, giver=thread_uid, first=sequence, last=LAST)]


async def paths(db: Session, counts: Mapping[str, int]) -> dict[str, Path]:
    """Each thread's `Path`. `counts` has the threads' numbers of messages, by uid."""
    before: dict[str, Place] = {}
    wanted = {*counts, *await messages.holders(db, next(iter(counts)))}
    while wanted:
        before |= dict.fromkeys(wanted, NOTHING)
        for some in in_parts(wanted):
            before |= {uid: Place(*place) for uid, *place in await db.all(_shares_of, uids=some)}
        wanted = {before[uid].holder for uid in wanted if before[uid].sequence} - before.keys()
    found = {uid: {uid: count} for uid, count in counts.items()}
    for uid, path in found.items():
        place = before[uid]
        while place.sequence and place.holder not in path:  # rows may have moved between two of the reads
            path[place.holder], place = place.sequence, before[place.holder]
    return found


def in_common(one: Path, other: Path) -> int:
    """How many messages two threads share."""
    return next((min(last, other[holder]) for holder, last in one.items() if holder in other), 0)


def place_in(path: Path, sequence: int) -> Place:
    return next((Place(holder, sequence) for holder, last in reversed(path.items()) if last >= sequence), NOTHING)


async def place_of(db: Session, thread_uid: str, sequence: int) -> Place:
    return Place(next(iter(await messages.holders(db, thread_uid, sequence))), sequence) if sequence else NOTHING


async def _last_shared(db: Session, thread_uid: str) -> Place:
    return Place(*row) if (row := await db.first(_GET, of=thread_uid)) else NOTHING


async def _point(db: Session, thread_uid: str, place: Place) -> None:
    if place.sequence:
        await db.run(_PUT, transcript=thread_uid, **place._asdict())
    else:
        await db.run(_DROP, of=thread_uid)


async def _move(db: Session, giver: str, taker: str, first: int, last: int) -> None:
    size = await db.number(_SIZE, giver=giver, first=first, last=last)
    await db.run_each(_GROW, [{"of": giver, "added": -size}, {"of": taker, "added": size}])
    await db.run(_FOLLOW, giver=giver, first=first, last=last, holder=taker)
    await db.run(_ROWS, giver=giver, first=first, last=last, transcript=taker)
    await runs.follow_messages(db, giver, taker, first, last)
    for table, tie in declared():
        if tie.thread and tie.sequence:
            follow = _follow(table, tie.thread, tie.sequence)
            await db.run(follow, giver=giver, first=first, last=last, **{tie.thread: taker})


async def _take_over(db: Session, thread_uid: str) -> None:
    """Have a thread hold the last rows that it shares. Their holder now shares them."""
    giver, last = await _last_shared(db, thread_uid)
    earlier = await _last_shared(db, giver)
    await _move(db, giver, thread_uid, 1, last)
    await _point(db, thread_uid, earlier)
    await _point(db, giver, Place(thread_uid, last))


async def share(db: Session, source: str, target: str, count: int) -> None:
    """Have an empty thread begin with the first `count` messages of another."""
    await _point(db, target, await place_of(db, source, count))


async def cut(db: Session, thread_uid: str, count: int, version_uid: str) -> None:
    """Leave a thread its first `count` messages, and have an empty one be all that it was."""
    kept, shared = await place_of(db, thread_uid, count), await _last_shared(db, thread_uid)
    await _move(db, thread_uid, version_uid, count + 1, LAST)
    await _point(db, version_uid, shared if shared.sequence > count else kept)
    if shared.sequence > count:
        await _point(db, thread_uid, kept)


async def graft(db: Session, version_uid: str, count: int, thread_uid: str) -> None:
    """Move a version's messages after the first `count` to a thread that has only those."""
    while (await _last_shared(db, version_uid)).sequence > count:
        await _take_over(db, version_uid)
    await _move(db, version_uid, thread_uid, count + 1, LAST)


async def release(db: Session, thread_uid: str) -> None:
    """Before a thread is deleted: what others share goes to the one that shares most."""
    await _last_shared(db, thread_uid)  # for its lock, which `update_private` waits for
    if heir := await db.first(_SHARERS, giver=thread_uid, first=1, last=LAST):
        await _take_over(db, heir.transcript)


async def update_private(thread_uid: str, message: Message, db: Session) -> None:
    """Change what is stored for the model with a thread's last message. Those that share it keep it as it was."""
    at = message.sequence
    is_shared = (await _last_shared(db, thread_uid)).sequence == at
    sharers = [row.transcript for row in await db.all(_SHARERS, giver=thread_uid, first=at, last=at)]
    if is_shared or sharers:
        [unchanged] = await messages.between(db, thread_uid, at, at)
        before, copy_holder = await place_of(db, thread_uid, at - 1), thread_uid if is_shared else sharers[0]
        await db.run(_GROW, of=copy_holder, added=await messages.append(db, copy_holder, [unchanged]))
        if not is_shared:
            await db.run(_FOLLOW, giver=thread_uid, first=at, last=at, holder=copy_holder)
        await _point(db, copy_holder, before)
    backstage = messages.columns(thread_uid, message)["backstage"]
    await db.run(_ROWS, giver=thread_uid, first=at, last=at, backstage=backstage)
