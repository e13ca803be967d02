"""Schedules that are part of the code, and keeping their rows in step with it."""

import hashlib
import logging
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from pydantic import ValidationError

from ...agent.runnable import Runnable
from ...core.clock import clock
from ...core.encoding import to_json
from ...core.errors import ConfigurationError, TreadleError
from ...core.identity import Principal
from ...core.records import JsonObject, is_name, now
from ...service.runtime import Runtime
from ...store import leases, usage
from ...store.database import Session
from . import checks, model, store
from .model import StoredSchedule

log = logging.getLogger("treadle.schedules")

_TIMING = "at", "cron", "timezone"
_CONTENT = "agent", "message", "input", "thread_id", "metadata"


class Schedule:
    """Runs an agent or a workflow once `at` a time, or by a `cron` line, for as long as this is in the code.

    Args:
        agent: One that is served, or its name.
        timezone: Of `cron`, and of an `at` that has no offset.
        thread_id: The thread of all its runs, which is made if need be. By default, each gets a new one.
        name: Keeps its history and its pause through a change. By default, the agent's name and the timing.
        principal: Whom it runs as. By default, the operator.
    """

    def __init__(
        self,
        agent: Runnable | str,
        message: str | None = None,
        *,
        input: Any = None,
        at: datetime | str | None = None,
        cron: str | None = None,
        timezone: str = "UTC",
        thread_id: str | None = None,
        metadata: JsonObject | None = None,
        name: str | None = None,
        principal: Principal | None = None,
    ) -> None:
        agent = agent.name if isinstance(agent, Runnable) else agent
        self.name, principal = name or f"{agent} {cron or at} {timezone}", principal or Principal(None)
        fields = {"name": self.name, "agent": agent, "message": message, "input": input, "metadata": metadata or {}}
        fields |= {"at": at, "cron": cron, "timezone": timezone, "thread_id": thread_id}
        try:
            # As it comes back from the database, so that the two can be compared.
            self.stored = StoredSchedule(schedule=model.Schedule.model_validate_json(to_json(fields)))
            checks.settle_timing(self.stored.schedule)
        except ValidationError as error:
            raise self.fault(f"{error.errors()[0]['loc'][0]}: {error.errors()[0]['msg']}.") from None
        except ValueError as error:
            raise self.fault(str(error)) from None
        if thread_id is not None and (not is_name(thread_id) or "/" in thread_id):
            raise self.fault("thread_id: it has 1 to 255 characters, with no slash or control character.")
        if not isinstance(principal, Principal):
            raise self.fault("principal: it is a Principal, such as Principal('ann').")
        self.stored.run_as(principal)
        self.stored.schedule.id = f"sched_{hashlib.sha256(to_json([principal.owner, self.name])).hexdigest()[:32]}"

    def __repr__(self) -> str:
        return f"Schedule(name={self.name!r})"

    def fault(self, detail: str) -> ConfigurationError:
        return ConfigurationError(f"Schedule {self.name!r}: {detail}")


def checked(runtime: Runtime, declared: Iterable[Schedule]) -> list[StoredSchedule]:
    found: dict[str, StoredSchedule] = {}
    for each in dict.fromkeys(declared):
        stored = each.stored.model_copy(deep=True)
        if not (agent := runtime.agents.get(stored.schedule.agent)):
            raise each.fault(f"its agent is not served. The agents are {list(runtime.agents)}.")
        if found.setdefault(stored.schedule.id, stored) is not stored:
            raise each.fault("another has this name. Give each its own name=.")
        try:
            checks.settle_content(runtime, stored.schedule, agent)
        except TreadleError as error:
            raise each.fault(error.detail) from None
    return list(found.values())


async def synchronize(runtime: Runtime, wanted: list[StoredSchedule]) -> None:
    """Add and change what this code declares. Remove what is declared nowhere any more, if its agent is ours."""
    for stored in wanted:
        async with runtime.database.transaction() as db:
            await _declare(db, stored)
    async with runtime.database.read() as db:
        jobs = {stored.job for stored in wanted} | await leases.served(db)
        left = [each for each in await store.declared(db) if each.job not in jobs]
    for each in (each for each in left if each.schedule.agent in runtime.agents):
        async with runtime.database.transaction() as db:
            if locked := await store.find(db, each.principal.owner, each.schedule.id, lock=True):
                await store.delete(db, locked)


async def _declare(db: Session, wanted: StoredSchedule) -> None:
    owner, new = wanted.principal.owner, wanted.schedule
    await usage.lock_owner(db, owner)  # replicas start together
    found = await store.find(db, owner, new.id, lock=True)
    changes = {name: new[name] for name in (*_TIMING, *_CONTENT) if not found or found.schedule[name] != new[name]}
    if found and not changes and found.principal == wanted.principal:
        return
    stored = found or wanted
    stored.run_as(wanted.principal)
    schedule = stored.schedule = stored.schedule.model_copy(update=changes | {"updated_at": now()})
    if changes.keys() & _TIMING:
        checks.settle_timing(schedule)
        if schedule.at and schedule.at <= clock.now():  # no error, or the code could not start on a new database
            log.warning("Schedule %r will not run: its time, %s, is in the past.", schedule.name, schedule.at)
            schedule.next_run_at = None
    await store.put_with_timer(db, stored)
