"""Some of a thread's messages with their runs, in one request, so that any place in a long thread opens at once."""

from collections.abc import Collection
from typing import Annotated

from fastapi import Query, Response
from sqlalchemy import ClauseElement, bindparam

from ...core.messages import Message, Thread
from ...core.records import Record
from ...core.runs import FINISHED, UNFINISHED, Run
from ...store import messages, runs, threads
from ...store.database import Session
from ...store.runs import StoredRun
from ...store.schema import runs as table
from ...store.sql import one_of
from ...store.threads import StoredThread
from ..bodies import ObjectId
from ..deps import Me, guarded_router, respond

SIZE = 60
MAX_RUNS = 1000

router = guarded_router("console")

Sequence = Annotated[int | None, Query(ge=0, le=messages.LAST - 1)]


class Slice(Record):
    thread: Thread
    first: int  # the sequences that it covers, those of hidden messages included
    last: int
    messages: list[Message]
    runs: list[Run]  # of these messages, with their members and tasks; and all that are unfinished
    unanswered_run_id: str | None  # the latest turn, if it ended before it added any message


@router.get("/console/threads/{thread_id}", response_model=Slice)
async def get_slice(
    thread_id: str, me: Me, before: Sequence = None, after: Sequence = None, around: ObjectId | None = None
) -> Response:
    """The newest messages; or those `before` or `after` a sequence; or those `around` a message, if it is there."""
    async with me.runtime.database.read() as db:
        stored = await threads.get(db, me.owner, thread_id)
        # These runs are read before the messages, so that one which has ended is never shown without its last.
        unfinished = [runs.load(row) for row in await db.all(_UNFINISHED, thread_uid=stored.uid)]
        if around and (middle := await messages.sequence_of(db, stored.uid, around)):
            found = await _before(db, stored, middle, SIZE // 2) + await _after(db, stored, middle - 1, SIZE)
        elif after is not None:
            found = await _after(db, stored, after, SIZE)
        else:
            found = await _before(db, stored, before or messages.LAST, SIZE)
        unanswered = await _unanswered(db, stored)
        ids = {message.run_id for message in found if message.run_id} | {each.run.id for each in unfinished}
        related = await _with_members_and_tasks(db, me.owner, ids) + unanswered + unfinished
    shown = {each.run.id: each.run for each in related if not each.state.config.hidden and each.run.kind != "system"}
    answer = Slice(
        thread=stored.thread,
        first=found[0].sequence if found else 1,
        last=found[-1].sequence if found else 0,
        messages=me.links.messages(found),
        runs=list(shown.values()),
        unanswered_run_id=unanswered[0].run.id if unanswered else None,
    )
    return respond(answer)


async def _before(db: Session, stored: StoredThread, sequence: int, limit: int) -> list[Message]:
    last = min(sequence - 1, stored.thread.message_count)
    return (await messages.page(db, stored.uid, 1, last, limit, backward=True))[::-1]


async def _after(db: Session, stored: StoredThread, sequence: int, limit: int) -> list[Message]:
    return await messages.page(db, stored.uid, sequence + 1, stored.thread.message_count, limit)


async def _unanswered(db: Session, stored: StoredThread) -> list[StoredRun]:
    for latest in await runs.newest(db, stored.uid, 1, None, False, "turn"):
        progress, end = latest.state.progress, stored.thread.message_count
        if latest.run.status in FINISHED and progress.first_sequence - 1 == progress.last_sequence == end:
            return [latest]
    return []


async def _with_members_and_tasks(db: Session, owner: str, ids: Collection[str]) -> list[StoredRun]:
    """By id, since a fork's messages were made by the runs of another thread."""
    roots = [runs.load(row) for row in await db.all(_by_id, owner=owner, ids=list(ids))] if ids else []
    found = list(roots)
    for uid in {root.thread_uid for root in roots}:
        rows = await db.all(_offspring, thread_uid=uid, oldest=min(ids), ids=list(ids), limit=MAX_RUNS)
        found += map(runs.load, rows)
    return found


_OF_THREAD = runs.SELECT.where(table.c.thread_uid == bindparam("thread_uid"))
_UNFINISHED = _OF_THREAD.where(runs.IS_ROOT, runs.has_status(*UNFINISHED))


def _by_id(dialect: str) -> ClauseElement:
    return runs.SELECT.where(table.c.owner == bindparam("owner"), one_of(dialect, table.c.id, "ids"))


def _offspring(dialect: str) -> ClauseElement:
    is_member = ~runs.IS_ROOT & one_of(dialect, table.c.root_id, "ids")
    query = _OF_THREAD.where(table.c.id > bindparam("oldest"), is_member | (table.c.kind == "task"))
    return query.order_by(table.c.id).limit(bindparam("limit"))
