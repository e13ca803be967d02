"""The replicas, and the runs that are not getting on."""

import re
from collections import Counter
from collections.abc import Mapping
from datetime import datetime
from functools import cache
from typing import Literal

from pydantic import Field
from sqlalchemy import select

from ...core.clock import clock
from ...core.encoding import from_json
from ...core.pages import Page
from ...core.records import Record, now
from ...core.runs import SUSPENDED, Run
from ...store import leases, threads
from ...store.database import Row, Session
from ...store.runs import IS_ROOT, StoredRun, has_status
from ...store.schema import runs
from ...store.sql import moment
from .runs import ROOTS_ONLY, Condition, newest, page_of

Reason = Literal[
    "approval",
    "client_tool",
    "question",
    "caller",
    "sleep",
    "signal",
    "deploy",
    "thread",
    "capacity",
    "provider",
    "recovery",
]

_NO_AGENT = re.compile(r"[0-9a-f]{16}|treadle\..*")  # a worker also lists its programs' definitions, and its jobs
_RUNNING = select(runs.c.worker, runs.c.tenant).where(has_status("running"), IS_ROOT)


class WaitingRun(Record):
    run: Run
    reason: Reason
    until: datetime | None = Field(default=None, description="When it goes on by itself, if that is known.")
    behind_run_id: str | None = Field(default=None, description="With `thread`: the run that has the thread.")


class Replica(Record):
    id: str
    lease_until: datetime = Field(description="Unless it renews its lease by then, others take over its runs.")
    agents: list[str] = Field(description="None while it stops, or if it is a Python program that serves nothing.")
    running: int


def _agents(worker: Row) -> list[str]:
    return [name for name in from_json(worker.agents) if not _NO_AGENT.fullmatch(name)]


async def replicas(db: Session, tenant: str | None) -> list[Replica]:
    running = Counter(row.worker for row in await db.all(_RUNNING) if tenant in (None, row.tenant))
    return [
        Replica(id=each.id, lease_until=moment(each.lease_until), agents=_agents(each), running=running[each.id])
        for each in sorted(await leases.living(db))
    ]


async def waiting(db: Session, filters: Mapping[str, object], before: str, limit: int) -> Page[WaitingRun]:
    """Newest first. One query a status, since each then reads one stretch of an index."""
    alive = await leases.living(db)
    living, served = {each.id for each in alive}, {name for each in alive for name in _agents(each)}
    found = await newest(
        db, {**filters, "status": "running"}, "", before, limit, ROOTS_ONLY, _is_stuck(db.dialect_name)
    )
    for status in "queued", *SUSPENDED:
        found += await newest(db, {**filters, "status": status}, "", before, limit, ROOTS_ONLY)
    shown, cursor = await page_of(db, sorted({row.id: row for row in found}.values(), reverse=True), limit)
    return Page(data=[await _why(db, stored, living, served) for stored in shown], next_cursor=cursor)


@cache
def _is_stuck(dialect: str) -> Condition:
    """It counts as running, though it has lost its replica or waits to call its model again."""
    return ~leases.has_living_worker(dialect) | runs.c.state.like('%"retry_at":"%')


async def _why(db: Session, stored: StoredRun, living: set[str], served: set[str]) -> WaitingRun:
    run, until = stored.run, moment(stored.wake_at) if stored.wake_at else None
    if run.status == "paused":
        return WaitingRun(run=run, reason=stored.undecided[0].kind if stored.undecided else "caller", until=until)
    if run.wait and not (until and until <= clock.now()):
        return WaitingRun(run=run, reason=run.wait.reason, until=until)
    if run.status == "running" and stored.worker in living:
        return WaitingRun(run=run, reason="provider", until=max(stored.state.progress.retry_at or now(), now()))
    thread = await threads.by_uid(db, stored.thread_uid) if stored.place else None
    if thread and thread.thread.active_run_id != run.id:
        return WaitingRun(run=run, reason="thread", behind_run_id=thread.thread.active_run_id)
    if run.agent not in served:
        return WaitingRun(run=run, reason="deploy")
    return WaitingRun(run=run, reason="recovery" if run.status == "running" else "capacity")
