"""Removing idle threads: any after TREADLE_THREAD_RETENTION_DAYS, and soon those that were not to be stored."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlalchemy import Select, bindparam, select

from ...core.clock import clock
from ...service.runtime import Runtime
from ...store.schema import exchanges, runs, threads
from ...store.sql import micros

BATCH = 200

IDLE = (
    select(threads.c.uid, threads.c.owner, threads.c.id)
    .where(threads.c.updated_at < bindparam("since"), threads.c.uid > bindparam("after"))
    .order_by(threads.c.uid)
    .limit(bindparam("limit"))
)
UNSTORED = IDLE.where(
    threads.c.uid.in_(
        select(runs.c.thread_uid).where(runs.c.id == exchanges.c.run_id, exchanges.c.unstored_at < bindparam("since"))
    )
)


@dataclass
class Retention:
    """Every replica does this, and none minds the others."""

    runtime: Runtime
    which: Select[Any]
    period: timedelta
    round_seconds: float

    async def sweep(self) -> float:
        since, after = clock.now() - self.period, ""
        while True:
            async with self.runtime.database.read() as db:
                rows = await db.all(self.which, since=micros(since), after=after, limit=BATCH)
            for row in rows:
                await self.runtime.runs.delete_thread_if_idle(row.owner, row.id, since)
            if len(rows) < BATCH:
                return min(self.round_seconds, self.period.total_seconds())
            after = rows[-1].uid
