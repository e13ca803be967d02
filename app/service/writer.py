"""One task stores what every run of this process writes, many runs to a transaction.

Being the only one, it keeps each run's writes in order; and the busier the process, the more each commit carries.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Sequence
from typing import Protocol

from ..core.errors import Unavailable
from ..store import writes
from ..store.database import Database
from ..store.writes import Receipt, Write

log = logging.getLogger("treadle.service")

GATHER_SECONDS = 0.005  # a quick tool's result then shares a transaction with its call
FLUSH_SECONDS = 0.1  # for events that change no state, which local readers already have
LOCKED_SECONDS = 0.02  # until a run whose rows were locked is tried again
RETRY_SECONDS = 0.25
MAX_STRIKES = 3


class Source(Protocol):
    def take(self) -> list[Write]: ...

    def stored(self, receipt: Receipt) -> None: ...


class Writer:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._due: set[Source] = set()
        self._waiting: dict[float, set[Source]] = defaultdict(set)
        self._held: dict[Source, list[Write]] = {}  # taken, and still to be stored
        self._timers: dict[float, asyncio.TimerHandle] = {}
        self._wake = asyncio.Event()

    def now(self, source: Source) -> None:
        self._due.add(source)
        self._wake.set()

    def soon(self, source: Source) -> None:
        self._within(GATHER_SECONDS, source)

    def eventually(self, source: Source) -> None:
        self._within(FLUSH_SECONDS, source)

    def forget(self, source: Source) -> None:
        """What the source had waiting has been taken."""
        for delay, sources in self._waiting.items():
            sources.discard(source)
            if not sources and delay in self._timers:
                self._timers.pop(delay).cancel()

    def _within(self, delay: float, source: Source) -> None:
        self._waiting[delay].add(source)
        if delay not in self._timers:
            self._timers[delay] = asyncio.get_running_loop().call_later(delay, self._fall_due, delay)

    def _fall_due(self, delay: float) -> None:
        del self._timers[delay]
        self._due |= self._waiting[delay]
        self._waiting[delay].clear()
        self._wake.set()

    async def run(self) -> None:
        while True:
            await self._wake.wait()
            self._wake.clear()
            sources, self._due = self._due, set()
            if batch := [(source, taken) for source in sources if (taken := self._take(source))]:
                await self._store(batch)

    def _take(self, source: Source) -> list[Write]:
        self.forget(source)
        if held := self._held.pop(source, None):
            self._within(LOCKED_SECONDS, source)  # for what it has written since
            return held
        try:
            return source.take()
        except Exception:
            log.exception("A run's changes cannot be encoded, so it goes back to its last stored step.")
            source.stored(Receipt(owned=False))
            return []

    async def _store(self, batch: Sequence[tuple[Source, list[Write]]]) -> None:
        try:
            receipts = await self._apply([write for _, taken in batch for write in taken])
        except Exception:
            if len(batch) > 1:  # one run's fault must not be the others'
                for item in batch:
                    await self._store([item])
                return
            log.exception(
                "The changes of run %s were refused, so it goes back to its last stored step.", batch[0][1][0].run_id
            )
            receipts = {}
        for source, taken in batch:
            receipt = receipts.get(taken[0].run_id) or Receipt(owned=False)
            if receipt.locked:
                self._held[source] = taken
                self._within(LOCKED_SECONDS, source)
            else:
                source.stored(receipt)

    async def _apply(self, batch: Sequence[Write]) -> dict[str, Receipt]:
        """Waits out an outage, however long. Gives up if the database is well and still does not take the batch."""
        strikes = 0
        while True:
            try:
                async with self._database.transaction(vital=True) as db:
                    return await writes.apply(db, batch)
            except Unavailable:
                strikes = strikes + 1 if await self._database.is_reachable() else 0
                if strikes > MAX_STRIKES:
                    raise
            await asyncio.sleep(RETRY_SECONDS)
