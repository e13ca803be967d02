"""A user's schedules."""

from datetime import datetime
from typing import Annotated, Any

from fastapi import Query
from pydantic import ConfigDict, Field

from ...api.bodies import Body, ThreadId
from ...api.deps import Cursor, Key, Limit, Me, NameFilter, Operator, guarded_router
from ...api.problems import documented
from ...core.clock import clock
from ...core.errors import Conflict, TooMany
from ...core.pages import Page
from ...core.records import JsonObject
from ...core.runs import Run
from ...service.agents import choose_agent
from ..admin import audit
from . import checks
from .feature import Schedules
from .model import Schedule, StoredSchedule

router = guarded_router("schedules")


class _ScheduleFields(Body):
    message: str | None = None
    input: Any = Field(default=None, description="Structured input, in place of `message`.")
    at: datetime | None = Field(default=None, description="Run once, at this time.")
    cron: str | None = Field(default=None, description="Run again and again, in place of `at`.")
    timezone: str = Field(default="UTC", description="Of `cron`, and of an `at` that has no offset.")
    thread_id: ThreadId | None = Field(default=None, description="With none, each run gets a new thread.")
    metadata: JsonObject = Field(default_factory=dict, description="Given to each run.")
    paused: bool = False


class NewSchedule(_ScheduleFields):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"message": "Brief me.", "cron": "0 9 * * 1-5", "timezone": "Europe/Paris"}]}
    )

    agent: str | None = Field(default=None, description="Optional when one agent is served.")


class ScheduleChanges(_ScheduleFields):
    """What is left out stays as it is. `at` and `cron` replace each other, and so do `message` and `input`."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"paused": True}]})

    agent: str = ""


@router.post("/schedules", status_code=201, responses=documented(Conflict, TooMany))
async def create_schedule(body: NewSchedule, me: Me, key: Key = None) -> Schedule:
    """Its runs are yours, with the roles and claims of your latest request."""
    asked_at = clock.now()
    agent = await choose_agent(me.runtime, me.principal, body.agent)
    schedule = Schedule(**dict(body) | {"agent": agent.name})
    stored = StoredSchedule(
        schedule=schedule, was_guarded=await checks.guard(me.runtime, me.principal, schedule, agent)
    )
    return await me.runtime.feature(Schedules).create(
        me.principal, stored, asked_at, me.key(key, body.model_dump_json())
    )


@router.get("/schedules")
async def list_schedules(
    me: Me, limit: Limit = 50, cursor: Cursor = None, thread_id: Annotated[ThreadId | None, Query()] = None
) -> Page[Schedule]:
    """Newest first."""
    return await me.runtime.feature(Schedules).newest(me.owner, limit, cursor, thread_id)


@router.get("/schedules/{schedule_id}")
async def get_schedule(schedule_id: str, me: Me) -> Schedule:
    return await me.runtime.feature(Schedules).get(me.owner, schedule_id)


@router.patch("/schedules/{schedule_id}", responses=documented(Conflict, TooMany))
async def update_schedule(schedule_id: str, body: ScheduleChanges, me: Me) -> Schedule:
    """Pauses, resumes or changes it."""
    return await me.runtime.feature(Schedules).change(me.principal, schedule_id, body.model_dump(exclude_unset=True))


@router.delete("/schedules/{schedule_id}", status_code=204, responses=documented(Conflict))
async def delete_schedule(schedule_id: str, me: Me) -> None:
    """Its runs stay, and one that is under way goes on."""
    await me.runtime.feature(Schedules).delete(me.owner, schedule_id)


@router.post("/schedules/{schedule_id}/run", status_code=202, responses=documented(Conflict, TooMany))
async def run_schedule(schedule_id: str, me: Me, key: Key = None) -> Run:
    """Starts one more run now, even if it is paused. `next_run_at` stays as it is."""
    return me.links.run(await me.runtime.feature(Schedules).run_now(me.principal, schedule_id, me.key(key, None)))


@router.get("/schedules/{schedule_id}/runs")
async def list_schedule_runs(schedule_id: str, me: Me, limit: Limit = 50, cursor: Cursor = None) -> Page[Run]:
    """Newest first."""
    page = await me.runtime.feature(Schedules).runs(me.owner, schedule_id, limit, cursor)
    page.data = list(map(me.links.run, page.data))
    return page


@router.get("/admin/schedules", tags=["admin"])
async def list_admin_schedules(
    me: Operator, tenant: NameFilter = None, limit: Limit = 50, cursor: Cursor = None
) -> Page[Schedule]:
    """Everyone's, newest first."""
    page = await me.runtime.feature(Schedules).everyones(me.tenant_filter(tenant), limit, cursor)
    audit(me.principal, "listed schedules", count=len(page.data))
    return page
