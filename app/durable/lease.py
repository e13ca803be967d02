"""This process among the replicas."""

import asyncio
import time
from collections.abc import Callable, Collection
from contextlib import suppress

from ..core.errors import Unavailable
from ..core.records import new_id
from ..store import leases
from ..store.database import Database
from .periodic import RETRY_SECONDS, PeriodicTask

FIRST = "first"
"""Begins the id of the process that holds a SQLite file's lock. Whoever held it before is known to be dead."""


class WorkerLease:
    """Shows the other replicas that this one is alive, and what it serves. While it is renewed, they leave its runs."""

    def __init__(self, database: Database, served: Callable[[], Collection[str]], seconds: float) -> None:
        self._database, self._served, self._seconds = database, served, seconds
        self.id = new_id(FIRST if database.driver.is_first else "worker")
        self._renewed = self._patient_until = 0.0
        self.is_failing = False
        self.heartbeat = PeriodicTask(self.renew, retry_seconds=min(RETRY_SECONDS, seconds / 4))

    async def join(self) -> None:
        if self._database.driver.is_first:
            async with self._database.transaction() as db:
                await leases.expire(db, FIRST)
        await self.renew()

    async def leave(self) -> None:
        with suppress(Unavailable, TimeoutError):  # the lease then runs out by itself
            async with asyncio.timeout(1), self._database.transaction(vital=True) as db:
                await leases.leave(db, self.id)

    async def renew(self) -> float:
        try:
            async with self._database.transaction(vital=True) as db:
                await db.evict_frozen()
                await leases.renew(db, self.id, self._served(), self._seconds)
        except Unavailable:
            self.is_failing = True
            raise
        self.is_failing = False
        if self._is_cut_off:
            self._patient_until = time.monotonic() + self._seconds / 2 + 1
        self._renewed = time.monotonic()
        return self._seconds / 4

    @property
    def _is_cut_off(self) -> bool:
        return self._renewed > 0 and time.monotonic() - self._renewed > self._seconds * 0.6

    @property
    def gives_others_time(self) -> bool:
        """After an outage, a lapsed lease does not show a dead replica: it may be about to renew, as this one did."""
        return self._is_cut_off or time.monotonic() < self._patient_until

    async def served_anywhere(self) -> set[str]:
        """The names and definitions of the programs that any living replica serves."""
        async with self._database.read() as db:
            return await leases.served(db)
