"""This process as an owner of runs: its lease, the runs that it claims, and their handover when it stops."""

import asyncio
import contextvars
import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from ..core.errors import TreadleError
from ..core.events import ExecutionResumed
from ..core.records import new_id
from ..engine.agent import AgentSpec
from ..engine.execution import Execution
from ..engine.loop import fail
from ..settings import Settings
from ..store import leases
from ..store.database import Database, Row
from ..store.runs import StoredRun
from ..store.sql import SECOND, micros
from . import tenure
from .feed import Feed
from .journal import RunJournal
from .loader import Loader
from .routine import Routine

log = logging.getLogger("treadle.runtime")

SURVEY_BEHIND, SURVEY_ALONE = 1, 0.4  # seconds between surveys, with notifications and without
FINISH_SECONDS = 0.3  # that a stopping process gives its runs to end where they are
HANDOVER_SECONDS = 3
UNSERVED_LEASES = 6  # after which a run whose agent no replica has claimed it for is failed
FIRST = "first"


class Worker:
    def __init__(
        self, settings: Settings, database: Database, feed: Feed, loader: Loader, agents: Mapping[str, AgentSpec]
    ) -> None:
        self._settings, self._database, self._feed, self._loader = settings, database, feed, loader
        self._agents = agents
        self.id = new_id(FIRST if database.driver.is_first else "worker")
        self.stopping = False
        self.expected: dict[str, AgentSpec] = {}  # runs to claim for an agent that is not among those served
        self.journals: dict[str, RunJournal] = {}
        self._tenures: set[asyncio.Task[None]] = set()
        self._reserved: set[str] = set()
        self._backlog = False
        self._renewed = self._patient_until = 0.0
        self.heartbeat = Routine(self._renew)
        self.surveyor = Routine(self._survey)

    async def join(self) -> None:
        if self._database.driver.is_first:
            async with self._database.transaction() as db:
                await leases.bury(db, FIRST)
        await self._renew()

    async def _renew(self) -> float:
        lease = self._settings.lease_seconds
        async with self._database.transaction() as db:
            await leases.renew(db, self.id, lease)
        if self._was_cut_off():  # other replicas may have been too, so give them time to renew
            self._patient_until = time.monotonic() + lease / 2 + 1
        self._renewed = time.monotonic()
        return lease / 4

    def _was_cut_off(self) -> bool:
        return self._renewed > 0 and time.monotonic() - self._renewed > self._settings.lease_seconds * 0.6

    # Taking runs

    @property
    def _is_full(self) -> bool:
        return self.stopping or len(self.journals) + len(self._reserved) >= self._settings.max_runs

    @contextmanager
    def slot(self, run_id: str) -> Iterator[bool]:
        """Keep a place for a new run while it is being stored; false if it must queue."""
        if self._is_full or self._backlog:
            yield False
            return
        with self._reserving(run_id):
            yield True

    @contextmanager
    def _reserving(self, run_id: str) -> Iterator[None]:
        self._reserved.add(run_id)
        try:
            yield
        finally:
            self._reserved.discard(run_id)

    def launch(self, ex: Execution, journal: RunJournal, context: contextvars.Context | None = None) -> None:
        self.journals[ex.run.id] = journal
        self._feed.publish(ex.run.id, journal.log)
        task = asyncio.create_task(self._hold(ex, journal), name=ex.run.id, context=context)
        self._tenures.add(task)
        task.add_done_callback(self._tenures.discard)

    async def _hold(self, ex: Execution, journal: RunJournal) -> None:
        try:
            await tenure.hold(ex, journal, self._settings.chunk_retention_seconds)
        except Exception:
            log.exception("Run %s goes back to its last stored step.", ex.run.id)
        finally:
            del self.journals[ex.run.id]
            self._feed.withdraw(ex.run.id, journal.log)
            if self._backlog or journal.next_is_ready or not journal.log.at_rest:
                self.surveyor.wake()

    async def _survey(self) -> float:
        async with self._database.read() as db:
            rows = await leases.survey(db, self.id)
        backlog = False
        for row in rows:
            if journal := self.journals.get(row.id):
                if row.cancel_requested:
                    journal.halt("cancel")
            elif self._should_claim(row):
                if self._is_full and not row.cancel_requested:
                    backlog = True
                else:
                    await self._claim(row.id)
        self._backlog = backlog
        if backlog and not self._is_full:
            return 0
        return SURVEY_BEHIND if self._database.driver.listening else SURVEY_ALONE

    def _should_claim(self, row: Row) -> bool:
        if row.worker not in (None, self.id) and (self._was_cut_off() or time.monotonic() < self._patient_until):
            return False
        unserved_for = (micros() - row.updated_at) / SECOND
        given_up = bool(self._agents) and unserved_for > UNSERVED_LEASES * self._settings.lease_seconds
        return bool(row.agent in self._agents or row.id in self.expected or row.cancel_requested or given_up)

    async def _claim(self, run_id: str) -> None:
        if self.stopping or run_id in self._reserved or run_id in self.journals:
            return
        with self._reserving(run_id):
            async with self._database.transaction() as db:
                stored = await leases.claim(db, self.id, run_id)
            if stored:
                await self._take_up(stored)

    async def _take_up(self, stored: StoredRun) -> None:
        run = stored.run
        agent = self.expected.get(run.id) or self._agents.get(run.agent)
        ex, journal = await self._loader.claimed(stored, agent or AgentSpec(name=run.agent), self.id)
        if not run.started_at:
            ex.begin()
        else:
            ex.resume(continued=stored.was_paused)
            if not (stored.was_paused and stored.cancel_requested):
                ex.emit(ExecutionResumed(reason="continued" if stored.was_paused else "recovered"))
        if stored.cancel_requested:
            journal.halt("cancel")
        elif agent is None:
            fail(ex, TreadleError(f"No replica serves the agent {run.agent!r} any more.", code="agent_not_found"))
        elif stored.recoveries > self._settings.max_recoveries:
            detail = f"The run was interrupted {stored.recoveries} times (TREADLE_MAX_RECOVERIES), and is given up."
            fail(ex, TreadleError(detail, code="too_many_recoveries"))
        self.launch(ex, journal)

    # Stopping

    async def stop(self) -> None:
        """Hand every run over: at once, unless it is in a tool that cannot be repeated."""
        self.stopping = True
        if self._tenures:
            await asyncio.wait(self._tenures, timeout=FINISH_SECONDS)
        self._feed.close()
        with suppress(TimeoutError):
            async with asyncio.timeout(self._settings.shutdown_seconds + HANDOVER_SECONDS):
                while self._tenures or self._reserved:
                    await asyncio.gather(*map(self._hand_over, self.journals.values()))
                    await asyncio.sleep(0.01)
        for task in self._tenures:
            task.cancel()
        await asyncio.gather(*self._tenures, return_exceptions=True)

    async def _hand_over(self, journal: RunJournal) -> None:
        if not journal.halted.done():
            with suppress(TimeoutError):
                await asyncio.wait_for(journal.drain(), self._settings.shutdown_seconds)
            journal.halt("handover")

    async def leave(self) -> None:
        with suppress(TreadleError, TimeoutError):  # the lease then runs out by itself
            async with asyncio.timeout(1), self._database.transaction() as db:
                await leases.leave(db, self.id)
