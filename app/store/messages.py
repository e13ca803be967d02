"""Transcripts. Messages are only ever appended."""

from collections.abc import Collection, Iterable
from typing import Any

from sqlalchemy import ClauseElement, bindparam, func, select

from ..core.encoding import from_json
from ..core.files import Attachment
from ..core.identity import user_of
from ..core.messages import Author, Message, PrivateMetadata
from ..core.records import JsonObject
from .database import Row, Session
from .schema import messages, runs, threads
from .sql import one_of
from .types import Name

LAST = 2**31 - 1
_AT_ONCE = 5000  # databases limit the parameters of a statement

INSERT = messages.insert()
_IN_TRANSCRIPT = messages.c.transcript == bindparam("source")
_UPDATE = messages.update().where(_IN_TRANSCRIPT, messages.c.sequence == bindparam("at"))
_RANGE = (
    select(messages.c.body, messages.c.backstage)
    .where(_IN_TRANSCRIPT, messages.c.sequence.between(bindparam("first"), bindparam("last")))
    .limit(bindparam("limit"))
)
_FORWARD = _RANGE.order_by(messages.c.sequence)
_BACKWARD = _RANGE.order_by(messages.c.sequence.desc())
_SEQUENCE = select(func.min(messages.c.sequence)).where(_IN_TRANSCRIPT, messages.c.id == bindparam("id"))
_IDS = select(messages.c.id).where(_IN_TRANSCRIPT).order_by(messages.c.sequence)
_WITH_FILES = (
    select(messages.c.body, messages.c.backstage)
    .where(_IN_TRANSCRIPT, messages.c.sequence <= bindparam("last"), messages.c.body.like('%"attachments":[{%'))
    .order_by(messages.c.sequence)
)
_WITH_STATE = (
    select(messages.c.body, messages.c.backstage)
    .where(_IN_TRANSCRIPT, messages.c.sequence <= bindparam("last"), messages.c.backstage.like('%"state":{%'))
    .order_by(messages.c.sequence.desc())
    .limit(bindparam("limit"))
)
_COPY = messages.insert().from_select(
    messages.c.keys(),
    select(bindparam("target", type_=Name(40)), *list(messages.c)[1:]).where(
        _IN_TRANSCRIPT, messages.c.sequence <= bindparam("last")
    ),
)
_OWNER = select(threads.c.owner).where(threads.c.uid == bindparam("source"))
_RUN_STATE = select(runs.c.state).where(runs.c.id == bindparam("source"))


def _agents(dialect: str) -> ClauseElement:
    return select(runs.c.id, runs.c.agent).where(one_of(dialect, runs.c.id, "ids"))


def _bodies(dialect: str) -> ClauseElement:
    wanted = one_of(dialect, messages.c.sequence, "sequences")
    return select(messages.c.sequence, messages.c.body).where(_IN_TRANSCRIPT, wanted)


def columns(transcript: str, message: Message) -> dict[str, Any]:
    return {
        "transcript": transcript,
        "sequence": message.sequence,
        "id": message.id,
        "body": message.model_dump_json(),
        "backstage": message.backstage.model_dump_json(exclude_defaults=True) if message.backstage else None,
    }


def _load(row: Row) -> Message:
    message = Message.model_validate_json(row.body)
    if row.backstage:
        message.backstage = PrivateMetadata.model_validate_json(row.backstage)
    return message


async def append(db: Session, transcript: str, new: Iterable[Message]) -> None:
    await db.run_each(INSERT, [columns(transcript, message) for message in new])


async def update_private(transcript: str, message: Message, db: Session) -> None:
    """What clients see of a message never changes."""
    await db.run(_UPDATE, source=transcript, at=message.sequence, backstage=columns(transcript, message)["backstage"])


async def between(
    db: Session, transcript: str, first: int = 1, last: int = LAST, *, limit: int = LAST, backward: bool = False
) -> list[Message]:
    if first > last:
        return []
    rows = await db.all(_BACKWARD if backward else _FORWARD, source=transcript, first=first, last=last, limit=limit)
    found = [_load(row) for row in rows]
    if unsigned := [message for message in found if not message.author]:
        await _add_authors(db, transcript, unsigned)
    return found


async def _add_authors(db: Session, transcript: str, unsigned: Collection[Message]) -> None:
    """Release 0.1.0 stored none, but the thread and the runs tell who wrote."""
    thread = await db.first(_OWNER, source=transcript)
    member = None if thread else await db.first(_RUN_STATE, source=transcript)
    lead_id = member and from_json(member.state)["run"]["parent_run_id"]
    run_ids, agents = list({lead_id, *(message.run_id for message in unsigned)} - {None}), dict[str | None, str]()
    for start in range(0, len(run_ids), _AT_ONCE):
        agents.update(await db.all(_agents, ids=run_ids[start : start + _AT_ONCE]))
    user_id = user_of(thread.owner) if thread else None
    for message in unsigned:
        if lead_id and message.role == "user":  # a member's task
            message.author = Author(type="agent", id=agents.get(lead_id))
        else:
            message.author = message.presumed_author(user_id, agents.get(message.run_id))


async def bodies(db: Session, transcript: str, sequences: Collection[int]) -> dict[int, str]:
    """Some messages' JSON, by sequence."""
    wanted, found = sorted(sequences), dict[int, str]()
    for start in range(0, len(wanted), _AT_ONCE):
        found.update(await db.all(_bodies, source=transcript, sequences=wanted[start : start + _AT_ONCE]))
    return found


async def state_at(db: Session, transcript: str, last: int) -> JsonObject:
    """The thread's state as it stood after that message."""
    while last and (row := await db.first(_WITH_STATE, source=transcript, last=last, limit=1)):
        message = _load(row)
        if message.backstage and message.backstage.state is not None:
            return message.backstage.state
        last = message.sequence - 1
    return {}


async def sequence_of(db: Session, transcript: str, message_id: str) -> int:
    """0 if the transcript has no such message."""
    return await db.number(_SEQUENCE, source=transcript, id=message_id)


async def ids(db: Session, transcript: str) -> list[str]:
    return [row.id for row in await db.all(_IDS, source=transcript)]


async def copy(db: Session, source: str, target: str, last: int) -> None:
    await db.run(_COPY, source=source, target=target, last=last)


async def files(db: Session, transcript: str, last: int) -> list[Attachment]:
    return [file for row in await db.all(_WITH_FILES, source=transcript, last=last) for file in _load(row).attachments]
