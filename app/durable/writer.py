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

log = logging.getLogger("treadle.durable")

GATHER_SECONDS = 0.005  # a quick tool's result then shares a transaction with its call
FLUSH_SECONDS = 0.1  # for events that change no state, which local readers already have
UNWATCHED_SECONDS = 0.5  # for chunks that nobody waits to read from the store
LOCKED_SECONDS = 0.02  # until a run whose rows were locked is tried again
RETRY_SECONDS = 0.25
MAX_STRIKES = 3


class Changes(Protocol):
    """One run's changes that wait to be stored."""

    def take(self) -> list[Write]: ...

    def stored(self, receipt: Receipt) -> None: ...


class Writer:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._due: set[Changes] = set()
        self._waiting: dict[float, set[Changes]] = defaultdict(set)
        self._held: dict[Changes, list[Write]] = {}  # taken, and still to be stored
        self._timers: dict[float, asyncio.TimerHandle] = {}
        self._wake = asyncio.Event()
        self.outage: Unavailable | None = None  # why nothing can be stored right now

    def now(self, source: Changes) -> None:
        self._due.add(source)
        self._wake.set()

    def soon(self, source: Changes) -> None:
        self._within(GATHER_SECONDS, source)

    def eventually(self, source: Changes, *, is_awaited: bool) -> None:
        self._within(FLUSH_SECONDS if is_awaited else UNWATCHED_SECONDS, source)

    def forget(self, source: Changes) -> None:
        """What the source had waiting has been taken."""
        for delay, sources in self._waiting.items():
            sources.discard(source)
            if not sources and delay in self._timers:
                self._timers.pop(delay).cancel()

    def _within(self, delay: float, source: Changes) -> None:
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

    def _take(self, source: Changes) -> list[Write]:
        self.forget(source)
        if held := self._held.pop(source, None):
            self._within(LOCKED_SECONDS, source)  # for what it has written since
            return held
        try:
            return source.take()
        except Exception:
            log.exception("A run's changes cannot be encoded, so it goes back to its last stored step.")
            source.stored(Receipt(is_lost=True))
            return []

    async def _store(self, batch: Sequence[tuple[Changes, list[Write]]]) -> None:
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
            receipt = receipts.get(taken[0].run_id) or Receipt(is_lost=True)
            if receipt.locked:
                self._held[source] = taken
                self._within(LOCKED_SECONDS, source)
            else:
                source.stored(receipt)

    async def _apply(self, batch: Sequence[Write]) -> dict[str, Receipt]:
        """Waits out an outage, however long. Gives up only on a batch that a sound database keeps dropping."""
        strikes = 0
        while True:
            try:
                receipts = await writes.store(self._database, batch)
            except Unavailable as error:
                if not self.outage:
                    log.warning("Runs wait until their changes can be stored. %s", error.detail)
                self.outage = error
                # A full disk or a read-only standby still answers reads.
                is_sound = (
                    not self._database.driver.cannot_write(error.__cause__) and await self._database.is_reachable()
                )
                if (strikes := strikes + 1 if is_sound else 0) > MAX_STRIKES:
                    self.outage = None
                    raise
                await asyncio.sleep(RETRY_SECONDS)
            else:
                self.outage = None
                return receipts
