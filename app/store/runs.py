"""Runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import (
    ClauseElement,
    ColumnElement,
    FromClause,
    bindparam,
    case,
    exists,
    func,
    literal_column,
    or_,
    select,
)

from ..core.clock import clock
from ..core.encoding import from_json, to_json_text
from ..core.errors import NotFound
from ..core.identity import tenant_of, user_of
from ..core.records import ID_CEILING, now
from ..core.runs import (
    ACTIVE,
    SUSPENDED,
    UNFINISHED,
    PendingCall,
    Progress,
    Run,
    RunConfig,
    RunKind,
    RunState,
    RunStatus,
)
from .database import Row, Session
from .messages import SIZE, how_many_fit
from .owned import Scope, Total
from .schema import messages, runs, threads
from .sql import byte_length, micros

NO_THREAD = ""
"""The `thread_uid` of a system run that belongs to no thread."""


@dataclass
class StoredRun:
    state: RunState
    root_id: str
    thread_uid: str
    owner: str
    left_as: RunStatus  # when its last worker let go of it
    worker: str | None
    epoch: int
    recoveries: int
    place: int
    cancel_requested: bool
    inbox_count: int
    undecided: list[PendingCall]
    number: int
    definition: str
    in_process: bool
    wake_at: int | None
    last_holder: str | None = None
    updated_at: int = 0

    @property
    def run(self) -> Run:
        return self.state.run

    @property
    def transcript(self) -> str:
        return self.last_holder or transcript_of(self.run, self.thread_uid)


def transcript_of(run: Run, thread_uid: str) -> str:
    return thread_uid if run.kind == "turn" and not run.parent_run_id else run.id


def has_status(*statuses: str, of: FromClause = runs) -> ColumnElement[bool]:
    """Spelt out in the SQL, so that the planner knows how few rows have them."""
    return or_(*(of.c.status == literal_column(f"'{status}'") for status in statuses))


IS_ROOT = runs.c.id == runs.c.root_id
IS_TURN = IS_ROOT & (runs.c.kind == "turn")
BY_ID = runs.c.id == bindparam("run_id")
INSERT = runs.insert()
UPDATE = runs.update().where(BY_ID)

_INPUT = select(messages.c.body).where(
    messages.c.transcript == func.coalesce(runs.c.input_holder, case((IS_TURN, runs.c.thread_uid), else_=runs.c.id)),
    messages.c.sequence == runs.c.input_sequence,
)
SELECT = select(runs, _INPUT.scalar_subquery().label("input_message"))
"""The columns that `load` takes."""

_OWNED = runs.c.owner == bindparam("owner")
_OF_THREAD = runs.c.thread_uid == bindparam("thread_uid")
_GET = SELECT.where(BY_ID, _OWNED)
_OWNER = select(runs.c.owner).where(BY_ID)
_ROOT_ID = select(runs.c.root_id).where(BY_ID, _OWNED)
_LOCK = _GET.with_for_update()
_MEMBERS = SELECT.where(_OF_THREAD, runs.c.root_id == bindparam("root_id"), ~IS_ROOT, has_status(*UNFINISHED))
_UNFINISHED = SELECT.where(_OF_THREAD, IS_ROOT, has_status(*UNFINISHED)).order_by(runs.c.place).with_for_update()

_LOCK_IF_WAITING = select(runs.c.id).where(BY_ID, has_status("waiting")).with_for_update(skip_locked=True)
_DELETE = runs.delete().where(BY_ID)

_ahead = runs.alias("ahead")
_IS_BLOCKED = (runs.c.place > 0) & exists().where(
    threads.c.uid == runs.c.thread_uid, _ahead.c.id == threads.c.active_run_id, has_status(*SUSPENDED, of=_ahead)
)
_COUNT = select(func.count()).select_from(runs)
_COUNT_ACTIVE = Total(_COUNT.where(has_status(*ACTIVE), IS_TURN, ~_IS_BLOCKED), runs.c.owner)
_COUNT_QUEUED = _COUNT.where(has_status("queued"), IS_TURN, ~_IS_BLOCKED)
_COUNT_IN_LINE = _COUNT.where(_OF_THREAD, has_status("queued"), IS_TURN)
_WAITS = or_(runs.c.kind == "task", IS_TURN & (has_status("waiting") | (has_status("queued") & _IS_BLOCKED)))
_COUNT_WAITING = Total(_COUNT.where(has_status(*UNFINISHED), IS_ROOT, _WAITS), runs.c.owner)


def step_columns(state: RunState) -> dict[str, Any]:
    """The columns that change as a run goes on."""
    is_past = state.run.created_at < now()  # or it would be taken for its default, the present
    run = state.run.model_dump_json(exclude={"input", "metadata", "rating"}, exclude_defaults=is_past)
    in_transcript = {"content"} if state.progress.content_sequence else None
    progress = state.progress.model_dump_json(exclude_defaults=True, exclude=in_transcript)
    return {
        "status": state.run.status,
        "state": f'{{"run":{run},"progress":{progress}}}',
        "updated_at": micros(),
        "agent_version": state.run.version and state.run.version[:64],
        "error_code": state.run.error and state.run.error.code[:64],
    }


def request_columns(state: RunState) -> dict[str, Any]:
    run, config = state.run, state.config.model_dump(exclude_defaults=True)
    request = {"input": None if state.input_sequence else run.input, "metadata": run.metadata, "terms": config}
    if state.input_sequence and state.has_structured_input:
        request["is_structured"] = True
    return {"request": to_json_text(request), "input_sequence": state.input_sequence}


def new_columns(state: RunState, root_id: str, thread_uid: str, owner: str) -> dict[str, Any]:
    run = state.run
    return {
        "id": run.id,
        "root_id": root_id,
        "thread_uid": thread_uid,
        "owner": owner,
        "agent": run.agent,
        "kind": run.kind,
        "tenant": tenant_of(owner),
        "user_id": user_of(owner),
        "rating": run.rating,
        "is_tallied": run.kind == "system",
        **request_columns(state),
        **step_columns(state),
        "number": 0,
        "definition": "",
        "in_process": False,
        "wake_at": None,
        "worker": None,
        "epoch": 0,
        "version": 0,
        "recoveries": 0,
        "place": 0,
        "cancel_requested": False,
        "watched": False,
        "mail_count": 0,
    }


@cache
def _calls() -> TypeAdapter[list[PendingCall]]:
    return TypeAdapter(list[PendingCall])


def load(row: Row) -> StoredRun:
    request, step = from_json(row.request), from_json(row.state)
    asked = from_json(row.input_message).get("content", "") if row.input_message else request["input"]
    if row.input_message and request.get("is_structured"):
        asked = from_json(asked)
    # The tenant is the row's, since a user can be moved into one.
    apart = {"input": asked, "metadata": request["metadata"], "tenant": tenant_of(row.owner)}
    # Other requests move a run on by its `status` column, without rewriting its state.
    apart |= {field: None for field, status in (("pause", "paused"), ("wait", "waiting")) if row.status != status}
    run = Run.model_validate(step["run"] | apart | {"rating": row.rating})
    left_as, run.status = run.status, row.status
    config, progress = (
        RunConfig.model_validate(request["terms"], extra="allow"),
        Progress.model_validate(step["progress"]),
    )
    return StoredRun(
        RunState(run, config, progress, row.input_sequence),
        row.root_id,
        row.thread_uid,
        row.owner,
        left_as,
        row.worker,
        row.epoch,
        row.recoveries,
        row.place,
        bool(row.cancel_requested),
        row.mail_count,
        _calls().validate_json(row.undecided) if row.undecided else [],
        row.number,
        row.definition,
        bool(row.in_process),
        row.wake_at,
        row.last_holder,
        row.updated_at,
    )


async def get(db: Session, owner: str, run_id: str, *, lock: bool = False) -> StoredRun:
    if row := await db.first(_LOCK if lock else _GET, owner=owner, run_id=run_id):
        return load(row)
    raise NotFound.of("run", run_id)


async def owner_of(db: Session, run_id: str) -> str | None:
    row = await db.first(_OWNER, run_id=run_id)
    return row.owner if row else None


async def get_root(db: Session, owner: str, run_id: str, *, lock: bool = False) -> StoredRun:
    """The run, or for a member's run the one that it works for. Only its worker locks a member's row."""
    row = await db.first(_ROOT_ID, owner=owner, run_id=run_id)
    return await get(db, owner, row.root_id if row else run_id, lock=lock)


async def insert(db: Session, state: RunState, thread_uid: str, owner: str, **columns: Any) -> None:
    """Add a root run. Unless `columns` say otherwise, any worker may claim it."""
    await db.run(INSERT, **new_columns(state, state.run.id, thread_uid, owner) | columns)


async def drop_job(db: Session, run_id: str) -> None:
    """Delete a system run that has no steps, if it still waits. It takes no turn for a lock, so one may yet run."""
    if await db.first(_LOCK_IF_WAITING, run_id=run_id):
        await db.run(_DELETE, run_id=run_id)


async def unfinished_members(db: Session, root: StoredRun) -> list[StoredRun]:
    return [load(row) for row in await db.all(_MEMBERS, thread_uid=root.thread_uid, root_id=root.root_id)]


async def lock_unfinished(db: Session, thread_uid: str, *kinds: RunKind) -> list[StoredRun]:
    """The root runs of a locked thread, in the order that they came."""
    return [load(row) for row in await db.all(_UNFINISHED, thread_uid=thread_uid) if row.kind in kinds]


_INPUT_SIZE = func.coalesce(_INPUT.with_only_columns(SIZE).scalar_subquery(), literal_column("0"))
RUN_SIZE = (byte_length(runs.c.request) + byte_length(runs.c.state) + _INPUT_SIZE).label("size")
_SIZES = select(RUN_SIZE)


@cache
def _newest(whole: bool, members: bool, any_kind: bool) -> ClauseElement:
    query = (SELECT if whole else _SIZES).where(_OF_THREAD, runs.c.id < bindparam("before"))
    query = query if any_kind else query.where(runs.c.kind == bindparam("kind"))
    return (query if members else query.where(IS_ROOT)).order_by(runs.c.id.desc()).limit(bindparam("limit"))


async def newest(
    db: Session, thread_uid: str, limit: int, before: str | None, members: bool, kind: RunKind | None
) -> list[StoredRun]:
    query = _newest(True, members, kind is None)
    rows = await db.all(query, thread_uid=thread_uid, before=before or ID_CEILING, limit=limit, kind=kind)
    return list(map(load, rows))


async def page(
    db: Session, thread_uid: str, limit: int, before: str, members: bool, kind: RunKind | None
) -> tuple[list[StoredRun], bool]:
    """As many of the `newest` as fit a page, and whether there are more."""
    query = _newest(False, members, kind is None)
    sizes = await db.all(query, thread_uid=thread_uid, before=before, limit=limit + 1, kind=kind)
    count = how_many_fit(row.size for row in sizes[:limit])
    return await newest(db, thread_uid, count, before, members, kind), len(sizes) > count


def _held_by_giver(holder: ColumnElement[Any]) -> ColumnElement[bool]:
    return (holder == bindparam("giver")) | ((runs.c.thread_uid == bindparam("giver")) & holder.is_(None) & IS_TURN)


_INPUT_MOVED = runs.c.input_sequence.between(bindparam("first"), bindparam("last"))
_FOLLOW_INPUT = runs.update().where(_held_by_giver(runs.c.input_holder), _INPUT_MOVED)
_ENDING_IN = select(runs.c.id, runs.c.state).where(_held_by_giver(runs.c.last_holder), ~has_status(*UNFINISHED))


async def follow_messages(db: Session, giver: str, taker: str, first: int, last: int) -> None:
    """Some of a thread's messages have moved. Their runs stay with their thread, and note where to find them."""
    await db.run(_FOLLOW_INPUT, giver=giver, first=first, last=last, input_holder=taker)
    ends = {
        row.id: from_json(row.state)["progress"].get("last_sequence", 0)
        for row in await db.all(_ENDING_IN, giver=giver)
    }
    await db.run_each(
        UPDATE, [{"run_id": id, "last_holder": taker} for id, end in ends.items() if first <= end <= last]
    )


async def move(db: Session, thread_uid: str, to_uid: str, to_id: str) -> None:
    """Give a thread's runs, which have all ended, to another."""
    moved = [each.state for each in await newest(db, thread_uid, 2**31 - 1, None, True, None)]
    for state in moved:
        state.run.thread_id = to_id
    await db.run_each(UPDATE, [{"run_id": each.run.id, "thread_uid": to_uid, **step_columns(each)} for each in moved])


async def count_active(db: Session, owner: str, scope: Scope) -> int:
    """A user's turns that run or will start by themselves. Those in line behind a suspended run are left out."""
    return await _COUNT_ACTIVE.of(db, owner, scope)


async def count_queued(db: Session) -> int:
    """Everyone's turns that will start by themselves."""
    return await db.number(_COUNT_QUEUED)


async def count_in_line(db: Session, thread_uid: str) -> int:
    return await db.number(_COUNT_IN_LINE, thread_uid=thread_uid)


async def count_waiting(db: Session, owner: str, scope: Scope) -> int:
    """A user's tasks, waiting turns, and turns in line behind a suspended one."""
    return await _COUNT_WAITING.of(db, owner, scope)


def _queued(stored: StoredRun) -> dict[str, Any]:
    status = "queued" if stored.run.status in SUSPENDED else stored.run.status
    return {"run_id": stored.root_id, "status": status, "wake_at": None}


async def continue_(db: Session, stored: StoredRun, undecided: Sequence[PendingCall], worker: str | None) -> None:
    """Have a locked run go on, if it is suspended. It is then kept for `worker`, for as long as that one lives."""
    kept = {"worker": worker} if stored.run.status in SUSPENDED else {}
    await db.run(UPDATE, **_queued(stored), **kept, undecided=to_json_text(undecided), updated_at=micros())
    await db.notify("runs")


async def set_undecided(db: Session, root_id: str, undecided: Sequence[PendingCall]) -> None:
    await db.run(UPDATE, run_id=root_id, undecided=to_json_text(undecided))


async def stop_waiting_for(db: Session, owner: str, root_id: str, call_id: str) -> None:
    undecided = (await get(db, owner, root_id)).undecided
    await set_undecided(db, root_id, [call for call in undecided if call.tool_call_id != call_id])


async def wake(db: Session, stored: StoredRun) -> None:
    """Have a locked run look at its inbox."""
    if stored.run.status in SUSPENDED:
        await db.run(UPDATE, run_id=stored.root_id, wake_at=micros(clock.now()))
    await db.notify("runs")


async def request_cancel(db: Session, stored: StoredRun) -> None:
    """Mark a locked run. Its worker, or whichever claims it next, ends it."""
    await db.run(UPDATE, **_queued(stored), cancel_requested=True, undecided=None)
    await db.notify("runs")
