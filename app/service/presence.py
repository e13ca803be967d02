"""This process among the replicas: its lease, and what it knows of the others'."""

import asyncio
import time
from collections.abc import Collection
from contextlib import suppress

from ..core.errors import Unavailable
from ..core.records import new_id
from ..store import leases
from ..store.database import Database
from .routine import RETRY_SECONDS, Routine

FIRST = "first"
UNSERVED_LEASES = 6  # after which an agent that no replica serves is given up, and its runs are failed


class Presence:
    def __init__(self, database: Database, agents: Collection[str], lease_seconds: float) -> None:
        self._database, self._agents, self._lease = database, set(agents), lease_seconds
        self.id = new_id(FIRST if database.driver.is_first else "worker")
        self._renewed = self._patient_until = 0.0
        self._unserved_since: dict[str, float] = {}
        self.heartbeat = Routine(self._renew, retry_seconds=min(RETRY_SECONDS, lease_seconds / 4))

    async def join(self) -> None:
        if self._database.driver.is_first:
            async with self._database.transaction() as db:
                await leases.bury(db, FIRST)
        await self._renew()

    async def leave(self) -> None:
        with suppress(Unavailable, TimeoutError):  # the lease then runs out by itself
            async with asyncio.timeout(1), self._database.transaction(vital=True) as db:
                await leases.leave(db, self.id)

    async def _renew(self) -> float:
        async with self._database.transaction(vital=True) as db:
            await db.evict_frozen()
            await leases.renew(db, self.id, self._agents, self._lease)
        if self._is_cut_off:
            self._patient_until = time.monotonic() + self._lease / 2 + 1
        self._renewed = time.monotonic()
        return self._lease / 4

    @property
    def _is_cut_off(self) -> bool:
        return self._renewed > 0 and time.monotonic() - self._renewed > self._lease * 0.6

    @property
    def gives_others_time(self) -> bool:
        """After an outage, a lapsed lease does not show a dead replica: it may be about to renew, as this one did."""
        return self._is_cut_off or time.monotonic() < self._patient_until

    async def served_agents(self) -> set[str]:
        async with self._database.read() as db:
            return await leases.served_agents(db)

    async def given_up(self, wanted: set[str]) -> set[str]:
        """Of the agents that runs wait for, those that no replica has served for a good while."""
        foreign = wanted - self._agents if self._agents else set()
        unserved, now = foreign and foreign - await self.served_agents(), time.monotonic()
        self._unserved_since = {agent: self._unserved_since.get(agent, now) for agent in unserved}
        return {agent for agent, since in self._unserved_since.items() if now - since > UNSERVED_LEASES * self._lease}
