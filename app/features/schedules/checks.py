"""What a schedule must pass before it is stored."""

import asyncio
from datetime import datetime, timedelta

from ...agent.runnable import Runnable
from ...agent.spec import AgentSpec
from ...agent.validation import check_input
from ...core.clock import clock
from ...core.errors import InvalidRequest, TooMany
from ...core.identity import Principal
from ...core.messages import Author, Message
from ...core.records import JsonObject
from ...core.runs import RunState
from ...service.agents import choose_agent
from ...service.runtime import Runtime
from ...service.sizes import check_metadata, check_text
from ...store.database import Session
from . import store, timing
from .model import Schedule, StoredSchedule

_REPLACES = {"at": "cron", "cron": "at", "message": "input", "input": "message"}


def settle_content(runtime: Runtime, schedule: Schedule, agent: Runnable) -> None:
    """What the agent would refuse at every occurrence is refused now."""
    if schedule.message is not None and schedule.input is not None:
        raise InvalidRequest("Give a schedule a message or an input, not both.")
    if schedule.message is None and schedule.input is None:
        if isinstance(agent, AgentSpec):
            raise InvalidRequest("A schedule needs a message or an input.", code="empty_message")
        schedule.input = {}  # a workflow may take no arguments
    if schedule.message is not None and not schedule.message.strip():
        raise InvalidRequest("message: it needs some text.", code="empty_message")
    what, asked = ("input", schedule.input) if schedule.message is None else ("message", schedule.message)
    check_text(runtime.settings, what, asked)
    check_metadata(runtime.settings, schedule.metadata)
    check_input(agent, asked)


async def guard(runtime: Runtime, principal: Principal, schedule: Schedule, agent: Runnable) -> bool:
    """A user's words pass `on_input` before they are stored. Returns whether that has rewritten them."""
    settle_content(runtime, schedule, agent)
    state = RunState.new(
        principal, id="", thread_id=schedule.thread_id or "", agent=agent.name, metadata=schedule.metadata
    )
    message = None if schedule.message is None else Message(role="user", content=schedule.message)
    author, field = Author(type="schedule", id=schedule.id), "message" if message else "input"
    given = await runtime.runs.inputs.for_run(agent, state, message, schedule.input, author=author)
    sent = schedule[field]
    setattr(schedule, field, given.asked)
    return bool(given.asked != sent)


def settle_timing(schedule: Schedule) -> None:
    """Set `next_run_at`, which for `at` may be past."""
    if (schedule.at is None) == (schedule.cron is None):
        raise InvalidRequest("Give a schedule either `at`, to run once, or `cron`, to run again and again.")
    schedule.timezone = timing.zone_named(schedule.timezone).key
    if schedule.at:
        schedule.next_run_at = schedule.at = timing.in_utc(schedule.at, schedule.timezone)
    else:
        first = timing.first_occurrence(schedule.cron or "", schedule.timezone, clock.now())
        schedule.next_run_at = None if schedule.paused else first


def least_gap(runtime: Runtime, owner: str) -> timedelta:
    return timedelta(seconds=runtime.quotas.user_limit("min_schedule_seconds", owner))


def too_frequent(field: str, gap: timedelta) -> InvalidRequest:
    detail = f"{field}: your scheduled runs must be {gap.total_seconds():.0f} seconds apart"
    return InvalidRequest(f"{detail} (TREADLE_USER_MIN_SCHEDULE_SECONDS).", code="schedule_too_frequent")


async def check_timing(runtime: Runtime, owner: str, schedule: Schedule, now: datetime) -> None:
    gap = least_gap(runtime, owner)
    if schedule.at and schedule.at <= now:
        detail = f"at: {schedule.at.isoformat()} is in the past. It is now {now.isoformat(timespec='seconds')}."
        raise InvalidRequest(detail, code="time_in_past")
    if not (schedule.cron and gap):
        return
    if await asyncio.to_thread(timing.comes_sooner, schedule.cron, gap, now):
        raise too_frequent("cron", gap)


async def settled_changes(
    runtime: Runtime, principal: Principal, stored: StoredSchedule, changes: JsonObject
) -> tuple[JsonObject, bool]:
    """The changes to store, with all of the content or the timing if any of it changes; and then `was_guarded`."""
    changes = {old: None for new, old in _REPLACES.items() if changes.get(new) is not None} | changes
    old, new = stored.schedule, stored.schedule.model_copy(update=changes)
    was_guarded = stored.was_guarded and not changes.keys() & {"message", "input"}
    if changes.keys() & {"agent", "message", "input", "metadata"}:
        agent = await choose_agent(runtime, principal, new.agent)
        if was_guarded and new.agent == old.agent:
            settle_content(runtime, new, agent)
        else:
            was_guarded |= await guard(runtime, principal, new, agent)
        changes |= {"message": new.message, "input": new.input}
    if retimed := changes.keys() & {"at", "cron", "timezone"}:
        if old.at and retimed == {"timezone"}:
            raise InvalidRequest("timezone: this schedule's `at` is a fixed moment. Send `at` too.")
        settle_timing(new)
        await check_timing(runtime, principal.owner, new, clock.now())
        changes |= {"at": new.at, "cron": new.cron, "timezone": new.timezone}
    return changes, was_guarded


async def check_room(runtime: Runtime, db: Session, owner: str) -> None:
    """Refuse one more schedule if the owner is at their limit. The caller has locked the owner."""
    limit = runtime.quotas.user_limit("max_schedules", owner)
    if limit and await store.count_unfinished(db, owner) >= limit:
        detail = f"You may have {limit} schedules (TREADLE_USER_MAX_SCHEDULES). Delete one."
        raise TooMany(detail, code="too_many_schedules")
