"""A schedule: what clients see of it, and what is kept besides."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from ...core.identity import Principal
from ...core.records import JsonObject, Record, new_id, now
from ...core.runs import RunError, RunOptions

JOB_PREFIX = "treadle.schedule."


class Schedule(Record):
    id: str = Field(default_factory=lambda: new_id("sched"))
    name: str | None = Field(default=None, description="Only one that is declared in code has a name.")
    agent: str
    message: str | None = None
    input: Any = None
    at: datetime | None = None
    cron: str | None = None
    timezone: str = "UTC"
    thread_id: str | None = Field(default=None, description="Null if each run gets a new thread.")
    metadata: JsonObject = Field(default_factory=dict, description="Given to each run.")
    user_id: str | None = None
    tenant: str | None = None
    paused: bool = False
    status: Literal["active", "paused", "finished", "unserved"] = Field(
        default="active", description="`unserved`: no replica has its agent, or declares it."
    )
    next_run_at: datetime | None = None
    last_run_id: str | None = None
    last_run_at: datetime | None = None
    error: RunError | None = Field(default=None, description="Why the last occurrence has made no run.")
    created_at: datetime = Field(default_factory=now)
    updated_at: datetime = Field(default_factory=now)


class StoredSchedule(Record):
    schedule: Schedule
    roles: list[str] = Field(default_factory=list)  # of its principal, like `claims`
    claims: JsonObject = Field(default_factory=dict)
    options: RunOptions = Field(default_factory=RunOptions)  # a follow-up may do no more than the run that set it
    message_id: str | None = None  # of a follow-up: its thread's last message when the agent set it
    was_guarded: bool = False  # `on_input` has rewritten its message or input
    # These have columns of their own.
    thread_uid: str | None = Field(default=None, exclude=True)
    timer_id: str | None = Field(default=None, exclude=True)

    @property
    def principal(self) -> Principal:
        return Principal(self.schedule.user_id, self.schedule.tenant, self.roles, self.claims)

    def run_as(self, principal: Principal) -> None:
        self.schedule.user_id, self.schedule.tenant = principal.id, principal.tenant
        self.roles, self.claims = list(principal.roles), dict(principal.claims)

    @property
    def job(self) -> str:
        """Its timer goes only to a replica that has its agent; or, if it is declared in code, that declares it."""
        return JOB_PREFIX + (self.schedule.id if self.schedule.name else self.schedule.agent)
