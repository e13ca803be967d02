"""Removing the threads that nobody has used for TREADLE_THREAD_RETENTION_DAYS."""

from datetime import timedelta
from typing import TYPE_CHECKING

from sqlalchemy import bindparam, select

from ...core.clock import clock
from ...store.schema import threads
from ...store.sql import micros

if TYPE_CHECKING:
    from ...service.runtime import Runtime

ROUND_SECONDS, BATCH = 3600, 200

_IDLE = (
    select(threads.c.uid, threads.c.owner, threads.c.id)
    .where(threads.c.updated_at < bindparam("since"), threads.c.uid > bindparam("after"))
    .order_by(threads.c.uid)
    .limit(bindparam("limit"))
)


class Retention:
    """Every replica does this, and none minds the others."""

    def __init__(self, runtime: "Runtime", period: timedelta) -> None:
        self._runtime, self._period = runtime, period

    async def sweep(self) -> float:
        since, after = clock.now() - self._period, ""
        while True:
            async with self._runtime.database.read() as db:
                rows = await db.all(_IDLE, since=micros(since), after=after, limit=BATCH)
            for row in rows:
                await self._runtime.runs.delete_thread_if_idle(row.owner, row.id, since)
            if len(rows) < BATCH:
                return min(ROUND_SECONDS, self._period.total_seconds())
            after = rows[-1].uid
