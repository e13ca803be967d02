"""What can be asked of a schedule."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial

from ...agent.execution import AgentExecution
from ...agent.middleware import Middleware
from ...core.errors import Conflict
from ...core.identity import Principal
from ...core.pages import Page, cursor_after, read_id_cursor
from ...core.records import JsonObject, now
from ...core.runs import Run, RunState
from ...durable.execution import Execution
from ...durable.periodic import PeriodicTask
from ...service.feature import Feature
from ...service.runtime import Runtime
from ...store import idempotency, leases, messages, threads, usage
from ...store.database import Session
from ...store.idempotency import IdempotencyKey
from ...store.threads import StoredThread
from ...store.writes import Effect
from . import checks, declared, store, timer
from .follow_ups import FollowUps
from .model import JOB_PREFIX, Schedule, StoredSchedule
from .rights import Rights


class Schedules(Feature):
    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        in_code = [each for each in runtime.setup.declared if isinstance(each, declared.Schedule)]
        self._declared = declared.checked(runtime, in_code)
        self._jobs = {*(JOB_PREFIX + name for name in runtime.agents), *(each.job for each in self._declared)}
        self.programs = [timer.Timer(name, runtime) for name in self._jobs]
        if runtime.is_server:
            rights = Rights(runtime.database)
            runtime.on_caller, self.periodic = rights.note, [PeriodicTask(rights.update)]

    # Its part in the service

    async def start(self) -> None:
        if self._declared:
            await declared.synchronize(self.runtime, self._declared)

    def outer_middleware(self, execution: AgentExecution) -> Sequence[Middleware]:
        return [FollowUps(execution, self)] if execution.agent.scheduling else ()

    def on_rest(self, execution: Execution, ending: RunState) -> Effect | None:
        run = ending.run
        if run.error and run.kind == "system" and run.agent.startswith(JOB_PREFIX):
            return partial(timer.after_failure, execution, run.error)
        return None

    async def on_edit(self, db: Session, stored: StoredThread, count: int) -> None:
        for each in await store.in_thread(db, stored.uid, lock=True):
            if each.message_id and await messages.sequence_of(db, stored.uid, each.message_id) > count:
                await store.delete(db, each)

    # Reading

    async def get(self, owner: str, schedule_id: str) -> Schedule:
        async with self.runtime.database.read() as db:
            return await self._shown(db, await store.get(db, owner, schedule_id))

    async def newest(self, owner: str, limit: int, cursor: str | None, thread_id: str | None) -> Page[Schedule]:
        before = read_id_cursor(cursor)
        async with self.runtime.database.read() as db:
            uid = (await threads.get(db, owner, thread_id)).uid if thread_id else None
            found = await store.newest(db, owner, limit + 1, before, uid)
            return await self._page(db, found, limit)

    async def everyones(self, tenant: str | None, limit: int, cursor: str | None) -> Page[Schedule]:
        before = read_id_cursor(cursor)
        async with self.runtime.database.scan() as db:
            found = await store.everyones(db, tenant, limit + 1, before)
            return await self._page(db, found, limit)

    async def runs(self, owner: str, schedule_id: str, limit: int, cursor: str | None) -> Page[Run]:
        before = read_id_cursor(cursor)
        async with self.runtime.database.read() as db:
            await store.get(db, owner, schedule_id)
            found = await store.runs_of(db, owner, schedule_id, limit + 1, before)
        return Page[Run](data=found[:limit], next_cursor=cursor_after(found, limit, lambda run: run.id))

    async def is_served(self, db: Session, job: str) -> bool:
        return job in self._jobs or job in await leases.served(db)

    async def _page(self, db: Session, found: Sequence[StoredSchedule], limit: int) -> Page[Schedule]:
        shown = [await self._shown(db, stored) for stored in found[:limit]]
        return Page[Schedule](data=shown, next_cursor=cursor_after(found, limit, lambda stored: stored.schedule.id))

    async def _shown(self, db: Session, stored: StoredSchedule) -> Schedule:
        if stored.schedule.status == "active" and not await self.is_served(db, stored.job):
            stored.schedule.status = "unserved"
        return stored.schedule

    # Changing

    async def create(
        self, principal: Principal, stored: StoredSchedule, asked_at: datetime, key: IdempotencyKey | None = None
    ) -> Schedule:
        """The caller has checked its agent and its content. A time that has passed since `asked_at` is due at once."""
        owner, schedule = principal.owner, stored.schedule
        stored.run_as(principal)
        async with self.runtime.database.read() as db:  # first, since a repeat's time may have passed
            if earlier := await store.find(db, owner, await idempotency.recall(db, owner, key) or schedule.id):
                return earlier.schedule
        checks.settle_timing(schedule)
        await checks.check_timing(self.runtime, owner, schedule, asked_at)
        async with self.runtime.database.transaction() as db:
            if earlier_id := await idempotency.reserve(db, owner, key, schedule.id):
                return (await store.get(db, owner, earlier_id)).schedule
            await usage.lock_owner(db, owner)
            await checks.check_room(self.runtime, db, owner)
            stored.thread_uid = await _lock_thread(db, owner, schedule)
            await store.put_with_timer(db, stored)
        self.runtime.worker.look_for_runs()
        return schedule

    async def change(self, principal: Principal, schedule_id: str, changes: JsonObject) -> Schedule:
        """It runs as this principal from now on, so that no one edits it and keeps the roles that they once had."""
        owner, runtime = principal.owner, self.runtime
        async with runtime.database.read() as db:
            seen = await store.get(db, owner, schedule_id)
        if seen.schedule.name and changes.keys() - {"paused"}:
            raise _declared_in_code(seen.schedule)
        changes, was_guarded = await checks.settled_changes(runtime, principal, seen, changes)
        is_retimed = "timezone" in changes
        async with runtime.database.transaction() as db:
            await usage.lock_owner(db, owner)  # so that its thread stays the same until it is locked itself
            current = (await store.get(db, owner, schedule_id)).schedule
            thread_uid = await _lock_thread(db, owner, current.model_copy(update=changes))
            stored = await store.get(db, owner, schedule_id, lock=True)
            old, new = stored.schedule, stored.schedule.model_copy(update=changes | {"updated_at": now()})
            if is_retimed and old.status == "finished":
                await checks.check_room(runtime, db, owner)
            if is_retimed or (new.cron and new.paused != old.paused):
                checks.settle_timing(new)
            stored.schedule, stored.thread_uid = new, thread_uid
            if "message" in changes:
                stored.was_guarded = was_guarded
            if not new.name:
                stored.run_as(principal)
            await store.put_with_timer(db, stored)
            shown = await self._shown(db, stored)
        runtime.worker.look_for_runs()
        return shown

    async def delete(self, owner: str, schedule_id: str) -> None:
        async with self.runtime.database.transaction() as db:
            stored = await store.get(db, owner, schedule_id, lock=True)
            if stored.schedule.name and await self.is_served(db, stored.job):
                raise _declared_in_code(stored.schedule)
            await store.delete(db, stored)

    async def run_now(self, principal: Principal, schedule_id: str, key: IdempotencyKey | None = None) -> Run:
        """One more run, which leaves `next_run_at` as it is."""

        async def note(db: Session, run: Run) -> None:
            locked = await store.get(db, principal.owner, schedule_id, lock=True)
            await store.note_run(db, locked, run)
            await store.put(db, locked)

        async with self.runtime.database.read() as db:
            stored = await store.get(db, principal.owner, schedule_id)
        if not stored.schedule.name:
            stored.run_as(principal)
        return await timer.start_run(self.runtime, stored, note, key)


async def _lock_thread(db: Session, owner: str, schedule: Schedule) -> str | None:
    """The uid of the thread that it is deleted with. One that is declared in code outlives its thread."""
    if schedule.name or not schedule.thread_id:
        return None
    return (await threads.get(db, owner, schedule.thread_id, lock=True)).uid


def _declared_in_code(schedule: Schedule) -> Conflict:
    detail = f"Schedule {schedule.name!r} is declared in code. Change it there, or pause it."
    return Conflict(detail, code="schedule_declared")
