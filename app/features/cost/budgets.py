"""Daily and monthly budgets, which hold across replicas.

A call may begin while what was spent, plus what is set aside for calls under way, is below the budget. So of all the
calls that are let through, only the last can cross it, provided that none costs more than was set aside for it.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from itertools import count
from typing import Literal

from sqlalchemy import bindparam, func, select

from ...core.backoff import Backoff
from ...core.errors import TooMany, Unavailable
from ...core.identity import owner_of, tenant_of
from ...core.records import now
from ...durable.journal import Claim
from ...settings import Settings
from ...store.database import Database, Session
from ...store.runs import has_status
from ...store.schema import runs, usage
from ...store.usage import lock_owner
from .tables import reservations

BACKOFF = Backoff(first=0.05, longest=1, jitter=0.5)

_COLUMNS = {"user": "owner", "tenant": "tenant"}
_SPENT = {
    whose: select(func.sum(usage.c.cost_usd)).where(
        usage.c[column] == bindparam("key"), usage.c.day >= bindparam("since")
    )
    for whose, column in _COLUMNS.items()
}
_RESERVED = {
    whose: select(func.sum(reservations.c.usd))
    .join_from(reservations, runs, (runs.c.id == reservations.c.run_id) & (runs.c.epoch == reservations.c.epoch))
    .where(has_status("running"), runs.c[column] == bindparam("key"))
    for whose, column in _COLUMNS.items()
}
_RESERVE = reservations.insert()
_RELEASE = reservations.delete().where(reservations.c.id == bindparam("reservation"))


@dataclass(frozen=True)
class Budget:
    whose: Literal["user", "tenant"]
    period: Literal["daily", "monthly"]
    usd: float

    def key(self, owner: str) -> str | None:
        return owner if self.whose == "user" else tenant_of(owner)

    def days(self) -> tuple[date, date]:
        """The first of this period, and the first of the next."""
        today = now().date()
        if self.period == "daily":
            return today, today + timedelta(days=1)
        return (first := today.replace(day=1)), (first + timedelta(days=31)).replace(day=1)

    async def left(self, db: Session, owner: str) -> float:
        """Raises `TooMany` if nothing is."""
        start, end = self.days()
        (spent,), *_ = await db.all(_SPENT[self.whose], key=self.key(owner), since=start.isoformat())
        if (left := round(self.usd - float(spent or 0), 9)) > 0:
            return left
        setting = f"TREADLE_{self.whose}_{self.period}_USD".upper()
        detail = f"The {self.whose}'s {self.period} budget is spent ({setting}). It renews on {end} at 00:00 UTC."
        seconds = (datetime.combine(end, time(), UTC) - now()).total_seconds()
        raise TooMany(detail, code="budget_spent", retry_after=int(seconds) + 1)

    async def has_room(self, db: Session, owner: str) -> bool:
        # In this order, a call that is settled between the two reads counts twice, and never not at all.
        (reserved,), *_ = await db.all(_RESERVED[self.whose], key=self.key(owner))
        return float(reserved or 0) < await self.left(db, owner)


class Budgets:
    def __init__(self, settings: Settings, database: Database) -> None:
        self._database, self.reserve_tokens = database, settings.budget_reserve_tokens
        every = (
            Budget("user", "daily", settings.user_daily_usd),
            Budget("user", "monthly", settings.user_monthly_usd),
            Budget("tenant", "daily", settings.tenant_daily_usd),
            Budget("tenant", "monthly", settings.tenant_monthly_usd),
        )
        self._budgets = [budget for budget in every if budget.usd]

    def of(self, owner: str) -> list[Budget]:
        return [budget for budget in self._budgets if budget.key(owner) is not None]

    async def check(self, db: Session, owner: str) -> None:
        for budget in self.of(owner):
            await budget.left(db, owner)

    async def reserve(self, reservation: str, claim: Claim, usd: float) -> None:
        """Waits while other calls hold all that is left, and through an outage. Raises `TooMany` once it is spent."""
        for attempt in count(1):
            with suppress(Unavailable):
                if await self._try(reservation, claim, usd, is_retry=attempt > 1):
                    return
            await asyncio.sleep(BACKOFF.after(attempt))

    async def _try(self, reservation: str, claim: Claim, usd: float, is_retry: bool) -> bool:
        owner, budgets = claim.owner, self.of(claim.owner)
        is_shared = any(budget.whose == "tenant" for budget in budgets)
        async with self._database.transaction() as db:
            await lock_owner(db, owner_of(None, tenant_of(owner)) if is_shared else owner)
            if is_retry:  # a commit may have gone through unheard
                await release(reservation, db)
            has_room = all([await budget.has_room(db, owner) for budget in budgets])
            if has_room:
                await db.run(_RESERVE, id=reservation, run_id=claim.root.run.id, epoch=claim.epoch, usd=usd)
        return has_room


async def release(reservation: str, db: Session) -> None:
    await db.run(_RELEASE, reservation=reservation)
