"""Limits for each user. They are counted in the database, so they hold across replicas."""

import asyncio

from ..core.errors import TooLarge, TooMany, Unavailable
from ..core.identity import OPERATOR
from ..core.records import now
from ..core.runs import ACTIVE
from ..settings import GIB, Settings
from ..store import attachments, runs, usage
from ..store.database import Database, Session

DEFAULTS = {
    "user_max_runs": 20,
    "user_max_waiting_runs": 1000,
    "user_max_stored_bytes": GIB,
    "user_daily_tokens": 5_000_000,
}


class Quotas:
    def __init__(self, settings: Settings, database: Database, *, by_default: bool) -> None:
        self._settings, self._database, self._by_default = settings, database, by_default

    def _limit(self, name: str, owner: str) -> int:
        """0 is none."""
        configured: int | None = getattr(self._settings, name)
        if configured is not None:
            return configured
        return DEFAULTS[name] if self._by_default and owner != OPERATOR else 0

    async def check_runs(self, db: Session, owner: str, replacing: str | None = None) -> None:
        """Whether one more may be queued or running, once the run that it is `replacing` has ended.

        The count holds until the transaction ends, provided that `lock` came first.
        """
        if not (limit := self._limit("user_max_runs", owner)):
            return
        count = await runs.count_active(db, owner)
        if count == limit and replacing and (await runs.get(db, owner, replacing)).run.status in ACTIVE:
            return
        if count >= limit:
            detail = f"You may have {limit} runs under way (TREADLE_USER_MAX_RUNS). Wait for one to end."
            raise TooMany(detail, code="too_many_runs", retry_after=1)

    async def check_waiting(self, db: Session, owner: str) -> None:
        """Whether one more may be a task, wait, or stand in line behind a run that does."""
        if (limit := self._limit("user_max_waiting_runs", owner)) and await runs.count_waiting(db, owner) >= limit:
            detail = f"You may have {limit} tasks and waiting runs (TREADLE_USER_MAX_WAITING_RUNS). Cancel some."
            raise TooMany(detail, code="too_many_waiting_runs")

    async def lock(self, db: Session, owner: str) -> None:
        if self._limit("user_max_runs", owner):
            await usage.lock_owner(db, owner)

    async def check_room(self, owner: str, size: int) -> None:
        """An early look, which spares reading a file that `check_new_file` would refuse."""
        if limit := self._limit("user_max_stored_bytes", owner):
            async with self._database.read() as db:
                await _check_stored(db, owner, size, limit)

    async def check_new_file(self, db: Session, owner: str, size: int) -> None:
        if limit := self._limit("user_max_stored_bytes", owner):
            await usage.lock_owner(db, owner)
            await _check_stored(db, owner, size, limit)

    async def wait_and_check_tokens(self, owner: str) -> None:
        """For a run under way, which rides out an outage."""
        while self._limit("user_daily_tokens", owner):
            try:
                async with self._database.read() as db:
                    return await self.check_tokens(db, owner)
            except Unavailable:
                await asyncio.sleep(0.5)
        return None

    async def check_tokens(self, db: Session, owner: str) -> None:
        limit, moment = self._limit("user_daily_tokens", owner), now()
        if limit and await usage.tokens_since(db, owner, moment.date()) >= limit:
            detail = f"Your {limit} tokens for today are spent (TREADLE_USER_DAILY_TOKENS). They renew at 00:00 UTC."
            raise TooMany(detail, code="token_budget_spent", retry_after=86_400 - int(moment.timestamp()) % 86_400)


async def _check_stored(db: Session, owner: str, size: int, limit: int) -> None:
    if await attachments.stored_bytes(db, owner) + size > limit:
        detail = f"Your files may take {limit} bytes in all (TREADLE_USER_MAX_STORED_BYTES). Delete some."
        raise TooLarge(detail, code="storage_limit")
