"""Transcripts, which are read only through these functions, since a thread may share its first messages (`sharing`).

Messages are only ever appended, until a thread is rewound. A reader of a turn's messages names its `run_id`, and so
finds them even after they have been set aside as a version.
"""

from bisect import bisect
from collections.abc import Collection, Iterable
from datetime import datetime
from functools import cache
from itertools import accumulate
from typing import Any, NamedTuple

from sqlalchemy import CTE, ClauseElement, Integer, Select, bindparam, func, literal_column, select

from ..core.encoding import from_json, to_json_text
from ..core.files import Attachment
from ..core.identity import user_of
from ..core.messages import Author, Feedback, Message, PrivateMetadata
from ..core.records import JsonObject, now
from .database import Row, Session
from .schema import messages, runs, shares, threads
from .sql import byte_length, in_parts, one_of
from .types import Name

LAST = 2**31 - 1
PAGE_BYTES = 2**21
ABRIDGED_CHARS = 50_000  # of a tool's result that is over twice as long
_PLACES_AT_ONCE = 30  # each holder is tried with each sequence


class Place(NamedTuple):
    """Where a message's row is."""

    holder: str
    sequence: int


_row = messages.c
_FIRST, _LAST = bindparam("first", type_=Integer), bindparam("last", type_=Integer)
_SOURCE = bindparam("source", type_=Name(40))
_MOVED_TO = select(func.coalesce(runs.c.last_holder, runs.c.thread_uid)).where(
    runs.c.id == bindparam("run_id"), runs.c.id == runs.c.root_id, runs.c.kind == literal_column("'turn'")
)
WHOLE = _row.body, _row.backstage, _row.feedback
SIZE = (byte_length(_row.body) + func.coalesce(byte_length(_row.backstage), literal_column("0"))).label("size")
_FORMS = {
    "whole": WHOLE,
    "abridged": (func.coalesce(_row.abridged, _row.body).label("body"), *WHOLE[1:]),
    "size": (SIZE,),
}


def _source(of_run: bool) -> Any:
    return func.coalesce(_MOVED_TO.scalar_subquery(), _SOURCE) if of_run else _SOURCE


def _holders(of_run: bool = False) -> CTE:
    """A thread and those that it shares with, as far back as `first`, each with the last sequence that it gives."""
    itself = select(threads.c.uid.label("holder"), literal_column(str(LAST), Integer).label("sequence"))
    found = itself.where(threads.c.uid == _source(of_run)).cte("holders", recursive=True)
    earlier = select(shares.c.holder, shares.c.sequence).where(shares.c.transcript == found.c.holder)
    return found.union_all(earlier.where(shares.c.sequence >= _FIRST))


def _select(*wanted: Any, shared: bool = True, of_run: bool = False) -> Select[Any]:
    """From `first` to `last`: of a thread with all that it shares, or else of any transcript's own rows."""
    query = select(_row.sequence, *wanted).where(_row.sequence.between(_FIRST, _LAST))
    if not shared:
        return query.where(_row.transcript == _source(of_run))
    holders = _holders(of_run)
    return query.where(_row.transcript == holders.c.holder, _row.sequence <= holders.c.sequence)


@cache
def _range(form: str, shared: bool, of_run: bool, backward: bool) -> ClauseElement:
    query = _select(*_FORMS[form], shared=shared, of_run=of_run)
    return query.order_by(_row.sequence.desc() if backward else _row.sequence).limit(bindparam("limit"))


@cache
def _bodies(shared: bool, of_run: bool) -> Any:
    query = _select(_row.body, shared=shared, of_run=of_run)
    return lambda dialect: query.where(one_of(dialect, _row.sequence, "sequences"))


INSERT = messages.insert()
_OWNER = select(threads.c.owner).where(threads.c.uid == bindparam("source"))
_RUN_STATE = select(runs.c.state).where(runs.c.id == bindparam("source"))
_HOLDERS = select(_holders())
_SEQUENCE = _select().where(_row.id == bindparam("id")).order_by(_row.sequence).limit(bindparam("limit"))
_IDS = _select(_row.id).order_by(_row.sequence)
_WITH_FILES = _select(*WHOLE).where(_row.body.like('%"attachments":[{%')).order_by(_row.sequence)
_WITH_FEEDBACK = _select(*WHOLE).where(_row.feedback.is_not(None))
_AT_PLACE = messages.update().where(_row.transcript == bindparam("holder"), _row.sequence == bindparam("at"))
_REFUSALS = _select(*WHOLE).where(_row.backstage.like('%"refused_from":%')).order_by(_row.sequence)
_WITH_STATE = _select(*WHOLE).where(_row.backstage.like('%"state":{%'))
_WITH_STATE = _WITH_STATE.order_by(_row.sequence.desc()).limit(bindparam("limit"))


def columns(transcript: str, message: Message) -> dict[str, Any]:
    # The default of `created_at` is the present, which a coarse clock may still show.
    times = message.created_at, *(file.created_at for file in message.attachments)
    is_past = max(map(datetime.timestamp, times)) < now().timestamp()
    return {
        "transcript": transcript,
        "sequence": message.sequence,
        "id": message.id,
        "body": message.model_dump_json(exclude={"feedback"}, exclude_defaults=is_past),
        "feedback": message.feedback and message.feedback.model_dump_json(),
        "backstage": message.backstage.model_dump_json(exclude_defaults=True) if message.backstage else None,
        "abridged": _abridged(message),
    }


def _abridged(message: Message) -> str | None:
    if message.role != "tool" or (rest := len(message.content) - ABRIDGED_CHARS) <= ABRIDGED_CHARS:
        return None
    start = message.model_copy(update={"content": message.content[:ABRIDGED_CHARS]})
    return to_json_text(start.model_dump(mode="json") | {"unloaded_chars": rest})


def load(row: Row) -> Message:
    message = Message.model_validate_json(row.body)
    if row.backstage:
        message.backstage = PrivateMetadata.model_validate_json(row.backstage)
    if row.feedback:
        message.feedback = Feedback.model_validate_json(row.feedback)
    return message


def size_of(rows: Iterable[dict[str, Any]]) -> int:
    """In bytes, as they count toward their owner's limit."""
    return sum([len(text.encode()) for row in rows for text in (row["body"], row["backstage"]) if text])


async def append(db: Session, transcript: str, new: Iterable[Message]) -> int:
    """Returns their size."""
    await db.run_each(INSERT, rows := [columns(transcript, message) for message in new])
    return size_of(rows)


async def between(
    db: Session,
    transcript: str,
    first: int = 1,
    last: int = LAST,
    *,
    limit: int = LAST,
    backward: bool = False,
    run_id: str | None = None,
    abridged: bool = False,
) -> list[Message]:
    """With `abridged`, a very long result comes as its start, and with its `unloaded_chars`."""
    form = "abridged" if abridged else "whole"
    found = [load(row) for row in await _rows(db, transcript, first, last, limit, backward, run_id, form)]
    if unsigned := [message for message in found if not message.author]:
        await _add_authors(db, transcript, unsigned)
    return found


async def page(
    db: Session,
    transcript: str,
    first: int,
    last: int,
    limit: int,
    backward: bool = False,
    run_id: str | None = None,
    max_bytes: int = PAGE_BYTES,
) -> list[Message]:
    """Like `between`, but it stops short of `max_bytes`, unless one message is larger."""
    sizes = await _rows(db, transcript, first, last, limit, backward, run_id, "size")
    count = how_many_fit((row.size for row in sizes), max_bytes)
    return await between(db, transcript, first, last, limit=count, backward=backward, run_id=run_id) if sizes else []


def how_many_fit(sizes: Iterable[int], room: int = PAGE_BYTES) -> int:
    """How many of the first items fit in `room`, given the size of each. The very first always does."""
    return max(1, bisect(list(accumulate(sizes)), room))


async def _rows(
    db: Session, transcript: str, first: int, last: int, limit: int, backward: bool, run_id: str | None, form: str
) -> list[Row]:
    """One statement, and a second if some of them are shared."""
    last = last if backward else min(last, first + limit - 1)
    if first > last:
        return []
    asked = {"source": transcript, "run_id": run_id, "limit": limit}
    rows = await db.all(_range(form, False, bool(run_id), backward), first=first, last=last, **asked)
    if rows:
        last = rows[-1 if backward else 0].sequence - 1
        first = max(first, rows[0].sequence - limit + 1) if backward else first
    if first > last:
        return rows
    shared = await db.all(_range(form, True, bool(run_id), backward), first=first, last=last, **asked)
    return rows + shared if backward else shared + rows


def _agents(dialect: str) -> ClauseElement:
    return select(runs.c.id, runs.c.agent).where(one_of(dialect, runs.c.id, "ids"))


async def _add_authors(db: Session, transcript: str, unsigned: Collection[Message]) -> None:
    """Release 0.1.0 stored none, but the thread and the runs tell who wrote."""
    thread = await db.first(_OWNER, source=transcript)
    member = None if thread else await db.first(_RUN_STATE, source=transcript)
    lead_id = member and from_json(member.state)["run"]["parent_run_id"]
    agents: dict[str | None, str] = {}
    for run_ids in in_parts({lead_id, *(message.run_id for message in unsigned)} - {None}):
        agents.update(await db.all(_agents, ids=run_ids))
    user_id = user_of(thread.owner) if thread else None
    for message in unsigned:
        if lead_id and message.role == "user":  # a member's task
            message.author = Author(type="agent", id=agents.get(lead_id))
        else:
            message.author = message.presumed_author(user_id, agents.get(message.run_id))


async def bodies(db: Session, transcript: str, sequences: Collection[int], run_id: str | None = None) -> dict[int, str]:
    """Some messages' JSON, by sequence."""
    found: dict[int, str] = {}
    for shared in (False, True):
        query = _bodies(shared, bool(run_id))
        for some in in_parts(sorted(set(sequences) - found.keys())):
            found.update(
                await db.all(query, source=transcript, run_id=run_id, first=some[0], last=some[-1], sequences=some)
            )
    return found


def _held(dialect: str) -> ClauseElement:
    wanted = one_of(dialect, _row.transcript, "holders"), one_of(dialect, _row.sequence, "sequences")
    return select(_row.transcript, _row.sequence, *WHOLE).where(*wanted)


async def at(db: Session, places: Collection[Place]) -> dict[Place, Message]:
    """Those of the places that hold a message."""
    found: dict[Place, Message] = {}
    for some in in_parts(sorted(places), _PLACES_AT_ONCE):
        rows = await db.all(_held, holders=[each.holder for each in some], sequences=[each.sequence for each in some])
        found |= {place: load(row) for row in rows if (place := Place(row.transcript, row.sequence)) in some}
    return found


async def holders(db: Session, thread_uid: str, first: int = 1) -> dict[str, int]:
    """The transcripts whose rows make up a thread, earliest first, each with the last sequence that it gives."""
    return dict(sorted(await db.all(_HOLDERS, source=thread_uid, first=first), key=lambda row: row.sequence))


async def state_at(db: Session, thread_uid: str, last: int) -> JsonObject:
    """The thread's state as it stood after that message."""
    while last and (row := await db.first(_WITH_STATE, source=thread_uid, first=1, last=last, limit=1)):
        message = load(row)
        if message.backstage and message.backstage.state is not None:
            return message.backstage.state
        last = message.sequence - 1
    return {}


async def refusals(db: Session, thread_uid: str) -> list[Message]:
    """The last message of each turn that was refused."""
    found = map(load, await db.all(_REFUSALS, source=thread_uid, first=1, last=LAST))
    return [message for message in found if message.backstage and message.backstage.refused_from]


async def refused_turns(db: Session, thread_uid: str) -> list[range]:
    """The sequences of each."""
    return [
        range(each.ensure_backstage().refused_from or 0, each.sequence + 1) for each in await refusals(db, thread_uid)
    ]


async def sequence_of(db: Session, thread_uid: str, message_id: str) -> int:
    """0 if the thread has no such message."""
    return await db.number(_SEQUENCE, source=thread_uid, first=1, last=LAST, id=message_id, limit=1)


async def ids(db: Session, thread_uid: str) -> list[str]:
    return [row.id for row in await db.all(_IDS, source=thread_uid, first=1, last=LAST)]


async def set_feedback(db: Session, place: Place, feedback: Feedback | None) -> None:
    await db.run(_AT_PLACE, holder=place.holder, at=place.sequence, feedback=feedback and feedback.model_dump_json())


async def with_feedback(db: Session, thread_uid: str, first: int) -> list[Message]:
    return [load(row) for row in await db.all(_WITH_FEEDBACK, source=thread_uid, first=first, last=LAST)]


async def files(db: Session, thread_uid: str, last: int) -> list[Attachment]:
    rows = await db.all(_WITH_FILES, source=thread_uid, first=1, last=last)
    return [file for row in rows for file in load(row).attachments]
