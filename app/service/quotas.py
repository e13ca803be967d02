"""Limits for each user and each tenant. They are counted in the database, so they hold across replicas."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

from ..core.errors import TooLarge, TooMany, Unavailable
from ..core.identity import OPERATOR, owner_of, tenant_of
from ..core.messages import Message
from ..core.records import now
from ..core.runs import ACTIVE
from ..settings import GIB, Settings
from ..store import room, runs, usage
from ..store.database import Database, Session
from ..store.owned import Scope

USER_DEFAULTS = {
    "max_runs": 20,
    "max_waiting_runs": 1000,
    "max_stored_bytes": GIB,
    "daily_tokens": 5_000_000,
    "max_schedules": 100,
    "min_schedule_seconds": 300,
}
AMPLE_BYTES, AMPLE_SECONDS = GIB // 4, 60


class Limit(NamedTuple):
    scope: Scope
    name: str
    most: int

    def describe(self, unit: str) -> str:
        who = "You" if self.scope == "user" else "Your organisation"
        return f"{who} may have {self.most} {unit} (TREADLE_{self.scope.upper()}_{self.name.upper()})."


class Quotas:
    def __init__(self, settings: Settings, database: Database, *, by_default: bool) -> None:
        self._settings, self._database, self._by_default = settings, database, by_default
        self.budgets: list[Callable[[Session, str], Awaitable[None]]] = []  # features' own; each raises `TooMany`
        self._ample, self._ample_until = set[tuple[str, Scope]](), 0.0

    def user_limit(self, name: str, owner: str) -> int:
        """The owner's own limit of that name, or 0 if there is none."""
        own: int | None = getattr(self._settings, f"user_{name}")
        if own is None and self._by_default and owner != OPERATOR:
            own = USER_DEFAULTS[name]
        return own or 0

    def _limits(self, name: str, owner: str) -> list[Limit]:
        """Those of that name that this owner is under. A setting of 0 is no limit."""
        own = self.user_limit(name, owner)
        limits = [Limit("user", name, own)] if own else []
        if (shared := getattr(self._settings, f"tenant_{name}")) and tenant_of(owner):
            limits.append(Limit("tenant", name, shared))
        return limits

    async def lock(self, db: Session, owner: str, adding: int | None = None) -> None:
        """Comes first in a transaction that counts runs, so that the count holds until that ends.

        `adding` is the size of a new run's message, for which there must be room.
        """
        limits = self._limits("max_runs", owner) + self._limits("max_waiting_runs", owner)
        storage = [] if adding is None else self._in_doubt(owner)
        has_own = any(limit.scope == "user" for limit in storage)
        await _lock(db, owner, [limit for limit in limits if limit.scope == "tenant" or not has_own])
        for limit in sorted(storage, key=lambda limit: limit.scope == "user"):
            used = await (room.lock_and_measure(db, owner) if limit.scope == "user" else room.used(db, owner, "tenant"))
            _check_fits(limit, used + (adding or 0))
            if limit.most - used > AMPLE_BYTES:
                self._ample.add((owner, limit.scope))

    async def check_new_messages(self, db: Session, owner: str, new: Sequence[Message]) -> None:
        """Refuse messages that would take the owner over the storage limit. This is for those that no run adds."""
        if new:
            size = sum(len(message.content.encode()) for message in new)
            await _check_stored(db, owner, size, self._limits("max_stored_bytes", owner))

    def _in_doubt(self, owner: str) -> list[Limit]:
        """Adding up a user's threads takes time, so those who have ample room are measured only now and then."""
        if time.monotonic() > self._ample_until:
            self._ample, self._ample_until = set(), time.monotonic() + AMPLE_SECONDS
        limits = self._limits("max_stored_bytes", owner)
        return [limit for limit in limits if (owner, limit.scope) not in self._ample]

    async def check_runs(self, db: Session, owner: str, replacing: str | None = None) -> None:
        """Refuse a run unless one more may be queued or running, once the run that it is `replacing` has ended."""
        for limit in self._limits("max_runs", owner):
            count = await runs.count_active(db, owner, limit.scope)
            if count == limit.most and replacing and (await runs.get(db, owner, replacing)).run.status in ACTIVE:
                continue
            if count >= limit.most:
                detail = f"{limit.describe('runs under way')} Wait for one to end."
                raise TooMany(detail, code="too_many_runs", retry_after=1)

    async def check_waiting(self, db: Session, owner: str) -> None:
        """Refuse a run unless one more may be a task, wait, or stand in line behind a run that does."""
        for limit in self._limits("max_waiting_runs", owner):
            if await runs.count_waiting(db, owner, limit.scope) >= limit.most:
                raise TooMany(f"{limit.describe('tasks and waiting runs')} Cancel some.", code="too_many_waiting_runs")

    async def check_room(self, owner: str, size: int) -> None:
        """An early look, which spares reading a file that `check_new_file` would refuse."""
        if limits := self._limits("max_stored_bytes", owner):
            async with self._database.read() as db:
                await _check_stored(db, owner, size, limits)

    async def check_new_file(self, db: Session, owner: str, size: int) -> None:
        await _lock(db, owner, limits := self._limits("max_stored_bytes", owner))
        await _check_stored(db, owner, size, limits)

    async def wait_and_check_tokens(self, owner: str) -> None:
        """Check the day's tokens for a run under way, which waits through an outage and does not fail."""
        while self._limits("daily_tokens", owner):
            try:
                async with self._database.read() as db:
                    return await self._check_daily_tokens(db, owner)
            except Unavailable:
                await asyncio.sleep(0.5)
        return None

    async def check_tokens(self, db: Session, owner: str) -> None:
        """Raises `TooMany` if the day's tokens, or one of the `budgets`, are spent."""
        await self._check_daily_tokens(db, owner)
        for check in self.budgets:
            await check(db, owner)

    async def _check_daily_tokens(self, db: Session, owner: str) -> None:
        for limit in self._limits("daily_tokens", owner):
            moment = now()
            if await usage.tokens_since(db, owner, moment.date(), limit.scope) >= limit.most:
                detail = f"{limit.describe('tokens a day')} They are spent, and renew at 00:00 UTC."
                raise TooMany(detail, code="token_budget_spent", retry_after=86_400 - int(moment.timestamp()) % 86_400)


async def _lock(db: Session, owner: str, limits: list[Limit]) -> None:
    """Always a tenant before its user, so that no two requests wait for each other."""
    scopes = {limit.scope for limit in limits}
    if "tenant" in scopes:
        await usage.lock_owner(db, owner_of(None, tenant_of(owner)))
    if "user" in scopes:
        await usage.lock_owner(db, owner)


async def _check_stored(db: Session, owner: str, size: int, limits: list[Limit]) -> None:
    for limit in limits:
        _check_fits(limit, await room.used(db, owner, limit.scope) + size)


def _check_fits(limit: Limit, size: int) -> None:
    if size > limit.most:
        raise TooLarge(
            f"{limit.describe('bytes of files, messages and documents in all')} Delete some.", code="storage_limit"
        )
