"""What operators may see and do. One who has a tenant is kept to it."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal

from fastapi import Query, Response
from pydantic import AfterValidator

from ...api.deps import Caller, Cursor, Limit, NameFilter, Operator, guarded_router, respond
from ...core.errors import InvalidRequest
from ...core.events import ExecutionEvent
from ...core.messages import Message
from ...core.pages import Page, read_id_cursor, read_number_cursor
from ...core.records import ID_CEILING, Record, id_floor, now
from ...core.runs import Run, RunStatus
from ...service.threads import page_of_messages
from ...store import events
from ...store.database import Session
from ...store.runs import StoredRun
from ...store.runs import get as get_run
from . import Admin, figures, model_calls, runs, waiting
from .figures import FiguresOverTime
from .model_calls import ModelCall, WholeModelCall
from .tally import BATCH, Interval
from .waiting import Replica, WaitingRun

router = guarded_router("admin")

CATCH_UP_BATCHES = 3  # a request for figures first tallies up to this many, to include runs that have just ended


def _in_utc(at: datetime) -> datetime:
    if not 1970 <= at.year <= 2100:
        raise ValueError("the year must be from 1970 to 2100")
    return at if at.tzinfo else at.replace(tzinfo=UTC)


Moment = Annotated[Annotated[datetime, AfterValidator(_in_utc)] | None, Query(description="In UTC, unless it says.")]


class EventPage(Record):
    data: list[ExecutionEvent]
    next_cursor: str | None


def _check_order(since: datetime | None, until: datetime | None) -> None:
    if since and until and since > until:
        raise InvalidRequest(f"since is {since.isoformat()}, which is after until, {until.isoformat()}.")


async def _run(db: Session, me: Caller, run_id: str, action: str) -> StoredRun:
    return await runs.overseen_run(db, run_id, me.principal, me.oversees, action)


@router.get("/admin/runs", response_model=Page[Run])
async def list_admin_runs(
    me: Operator,
    status: RunStatus | None = None,
    agent: NameFilter = None,
    version: NameFilter = None,
    tenant: NameFilter = None,
    user_id: NameFilter = None,
    error_code: NameFilter = None,
    rating: Literal["1", "-1"] | None = None,
    since: Moment = None,
    until: Moment = None,
    members: Annotated[bool, Query(description="Add the runs of members.")] = False,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> Response:
    """Everyone's runs, newest first: those that were accepted from `since` on, and before `until`."""
    _check_order(since, until)
    filters: dict[str, object] = {"status": status, "agent": agent, "agent_version": version, "error_code": error_code}
    filters |= {"tenant": me.tenant_filter(tenant), "user_id": user_id, "rating": rating and int(rating)}
    first = id_floor("run", since) if since else ""
    before = min(read_id_cursor(cursor), id_floor("run", until) if until else ID_CEILING)
    async with me.runtime.database.scan() as db:
        found = await runs.newest(db, filters, first, before, limit, *() if members else [runs.ROOTS_ONLY])
        shown, next_cursor = await runs.page_of(db, found, limit)
    runs.audit(me.principal, "listed runs", count=len(shown))
    return respond(Page[Run](data=[stored.run for stored in shown], next_cursor=next_cursor))


@router.get("/admin/runs/{run_id}")
async def get_admin_run(run_id: str, me: Operator) -> Run:
    async with me.runtime.database.read() as db:
        return (await _run(db, me, run_id, "read a run")).run


@router.get("/admin/runs/{run_id}/members")
async def list_admin_members(run_id: str, me: Operator) -> Page[Run]:
    """The runs of all the members that took part, oldest first."""
    async with me.runtime.database.read() as db:
        found = await runs.members_of(db, await _run(db, me, run_id, "read a run's members"))
    return Page(data=[stored.run for stored in found])


@router.get("/admin/runs/{run_id}/messages", response_model=Page[Message])
async def list_admin_messages(
    run_id: str,
    me: Operator,
    history: Annotated[bool, Query(description="Begin with the messages that came before the run.")] = False,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> Response:
    """With the tool results that the agent hides from its users."""
    async with me.runtime.database.read() as db:
        stored = await _run(db, me, run_id, "read a run's messages")
        first, last = 1 if history else stored.state.progress.first_sequence, stored.state.progress.last_sequence
        return respond(
            await page_of_messages(db, stored.transcript, first, last, limit, cursor, backward=False, run_id=run_id)
        )


@router.get("/admin/runs/{run_id}/events", response_model=EventPage)
async def list_admin_events(run_id: str, me: Operator, cursor: Cursor = None) -> Response:
    """The events so far, without the chunks. A root run's include its members'."""
    async with me.runtime.database.read() as db:
        stored = await _run(db, me, run_id, "read a run's events")
        after = read_number_cursor(cursor, digits=18) or 0
        entries, has_more = await events.page(db, stored.root_id, after, chunks=False)
    told = (entry.event() for entry in entries if entry.is_known)
    own = [event for event in told if run_id in (stored.root_id, event.run_id)]
    return respond(EventPage(data=own, next_cursor=str(entries[-1].position) if has_more and entries else None))


@router.get("/admin/runs/{run_id}/model-calls")
async def list_model_calls(run_id: str, me: Operator) -> Page[ModelCall]:
    """Every attempt, oldest first. A member's calls are under its own run."""
    async with me.runtime.database.read() as db:
        return Page(data=await model_calls.of_run(db, await _run(db, me, run_id, "listed a run's model calls")))


@router.get("/admin/runs/{run_id}/model-calls/{number}")
async def get_model_call(run_id: str, number: int, me: Operator) -> WholeModelCall:
    """What the model was sent."""
    async with me.runtime.database.read() as db:
        return await model_calls.whole(db, await _run(db, me, run_id, "read a model call"), number)


@router.post("/admin/runs/{run_id}/cancel")
async def cancel_admin_run(run_id: str, me: Operator) -> Run:
    """Stops the run and its members. Safe to repeat."""
    async with me.runtime.database.read() as db:
        stored = await _run(db, me, run_id, "cancelled a run")
    await me.runtime.runs.cancel(stored.owner, stored.root_id if stored.state.config.hidden else run_id)
    async with me.runtime.database.read() as db:
        return (await get_run(db, stored.owner, run_id)).run


@router.get("/admin/waiting", response_model=Page[WaitingRun])
async def list_waiting(
    me: Operator, agent: NameFilter = None, tenant: NameFilter = None, limit: Limit = 50, cursor: Cursor = None
) -> Response:
    """The runs that wait, each with the reason. Newest first."""
    filters = {"agent": agent, "tenant": me.tenant_filter(tenant)}
    async with me.runtime.database.scan() as db:
        page = await waiting.waiting(db, filters, read_id_cursor(cursor), limit)
    runs.audit(me.principal, "listed waiting runs", count=len(page.data))
    return respond(page)


@router.get("/admin/replicas")
async def list_replicas(me: Operator) -> Page[Replica]:
    """The processes that hold a lease. An operator with a tenant sees only that tenant's runs counted."""
    async with me.runtime.database.read() as db:
        return Page(data=await waiting.replicas(db, me.tenant_filter()))


@router.get("/admin/figures", response_model=FiguresOverTime)
async def get_figures(
    me: Operator,
    interval: Interval = "hour",
    since: Moment = None,
    until: Moment = None,
    agent: NameFilter = None,
    tenant: NameFilter = None,
) -> Response:
    """Runs, failures, latencies and tool calls, by when the runs ended. By default, the last 24 hours or 30 days."""
    tenant, until = me.tenant_filter(tenant), until or now()
    since = since or until - (timedelta(hours=23) if interval == "hour" else timedelta(days=29))
    _check_order(since, until)
    for _ in range(CATCH_UP_BATCHES):
        if is_complete := await me.runtime.feature(Admin).tally.add_batch() < BATCH:
            break
    async with me.runtime.database.read() as db:
        found = await figures.over_time(db, interval, since, until, tenant, agent)
    return respond(FiguresOverTime(**found, is_complete=is_complete))
