"""This process as an owner of runs: the runs that it claims and holds, and their handover when it stops."""

import asyncio
import contextvars
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from ..agent.execution import Execution
from ..agent.loop import fail
from ..agent.spec import AgentSpec
from ..core.errors import TreadleError
from ..core.events import ExecutionResumed
from ..core.runs import Run
from ..settings import Settings
from ..store import leases
from ..store.database import Database, Row, Session
from ..store.runs import StoredRun
from ..telemetry import metrics
from . import tenure
from .feed import Feed
from .journal import RunJournal
from .loader import Loader
from .presence import Presence
from .routine import Routine, cancel_all

log = logging.getLogger("treadle.service")

# Seconds between surveys: behind notifications; without them; and after one that found its runs locked
SURVEY_BEHIND, SURVEY_ALONE, SURVEY_LOCKED = 1, 0.4, 0.1
CLAIM_BATCH = 50
FINISH_SECONDS = 0.3  # that a stopping process gives its runs to end where they are
HANDOVER_SECONDS = 3  # and gives the database to take them


class Worker:
    def __init__(
        self, settings: Settings, database: Database, feed: Feed, loader: Loader, agents: Mapping[str, AgentSpec]
    ) -> None:
        self._settings, self._database, self._feed, self._loader = settings, database, feed, loader
        self._agents = agents
        self.presence = Presence(database, agents, settings.lease_seconds)
        self.id = self.presence.id
        self.stopping = False
        self.expected: dict[str, AgentSpec] = {}  # runs to claim for an agent that is not among those served
        self.journals: dict[str, RunJournal] = {}
        self._tenures: set[asyncio.Task[None]] = set()
        self._reserved: set[str] = set()
        self._unreadable: set[str] = set()
        self._backlog = self._handing_over = False
        self.surveyor = Routine(self._survey)

    # Holding runs

    @property
    def _room(self) -> int:
        return max(0, self._settings.max_runs - len(self.journals) - len(self._reserved))

    @contextmanager
    def slot(self, run_id: str) -> Iterator[bool]:
        """Keep a place for a new run while it is being stored; false if it must queue."""
        if self.stopping or self._backlog or not self._room:
            yield False
            return
        with self._reserving(run_id):
            yield True

    @contextmanager
    def _reserving(self, *run_ids: str) -> Iterator[None]:
        self._reserved.update(run_ids)
        try:
            yield
        finally:
            self._reserved.difference_update(run_ids)

    def launch(self, ex: Execution, journal: RunJournal, context: contextvars.Context | None = None) -> None:
        self.journals[ex.run.id] = journal
        self._feed.publish(ex.run.id, journal.log)
        task = asyncio.create_task(self._hold(ex, journal), name=ex.run.id, context=context)
        self._tenures.add(task)
        task.add_done_callback(self._tenures.discard)
        if self._handing_over:
            journal.hand_over()

    async def _hold(self, ex: Execution, journal: RunJournal) -> None:
        try:
            await tenure.hold(ex, journal, self._settings.chunk_retention_seconds)
        except Exception:
            log.exception("Run %s goes back to its last stored step.", ex.run.id)
        finally:
            del self.journals[ex.run.id]
            self._feed.withdraw(ex.run.id, journal.log)
            if self._backlog or journal.next_is_ready or journal.is_wanted_again or not journal.log.at_rest:
                self.surveyor.wake()

    def heed_cancel(self, run_id: str) -> None:
        """Act on a cancel that this process has stored."""
        if journal := self.journals.get(run_id):
            journal.halt("cancel")
        self.surveyor.wake()

    # Claiming runs

    async def _survey(self) -> float:
        held = dict(self.journals)  # the rows speak only of runs that were ours before they were read
        async with self._database.read() as db:
            rows = {row.id: row for row in await leases.survey(db, self.id)}
        for run_id, journal in held.items():
            if run_id not in rows or rows[run_id].worker != self.id:
                journal.is_wanted_again = run_id in rows
                journal.disown()
            elif rows.pop(run_id).cancel_requested:
                journal.halt("cancel")

        given_up = await self.presence.given_up({row.agent for row in rows.values()})
        free = [row for row in rows.values() if self._should_claim(row, given_up)]
        suspects = [row.id for row in free if row.id in self._unreadable]  # tried last, so that they block no other
        cancels = [row.id for row in free if row.cancel_requested and row.id not in self._unreadable]  # take no slot
        others = [row.id for row in free if not row.cancel_requested and row.id not in self._unreadable]
        self._backlog = len(others) > self._room
        wanted = cancels + others[: self._room]
        claimed = await self._claim((wanted + suspects)[:CLAIM_BATCH])
        if claimed < len(wanted):
            return 0 if claimed else SURVEY_LOCKED
        return SURVEY_BEHIND if self._database.driver.listening else SURVEY_ALONE

    def _should_claim(self, row: Row, given_up: set[str]) -> bool:
        if self.stopping or row.id in self.journals or row.id in self._reserved:
            return False
        if row.worker not in (None, self.id) and self.presence.gives_others_time:
            return False
        return (
            bool(row.cancel_requested) or row.agent in self._agents or row.agent in given_up or row.id in self.expected
        )

    async def _claim(self, run_ids: Sequence[str]) -> int:
        """Runs are loaded in the claim's transaction, so one that cannot be loaded stays free for another replica."""
        if not run_ids:
            return 0
        with self._reserving(*run_ids):
            async with self._database.transaction() as db:
                rows = await leases.lock_free(db, self.id, run_ids)
                loaded = [claim for row in rows if (claim := await self._load(db, row))]
                await leases.claim(db, [stored for stored, _, _ in loaded])
            owners_lost = {row.id for row in rows if row.worker}
            for claim in loaded:
                metrics.recoveries.inc(claim[0].root_id in owners_lost)
                self._take_up(*claim)
        return len(loaded)

    def _agent_for(self, run: Run) -> AgentSpec | None:
        return self.expected.get(run.id) or self._agents.get(run.agent)

    async def _load(self, db: Session, row: Row) -> tuple[StoredRun, Execution, RunJournal] | None:
        try:
            stored = leases.as_claimed(row, self.id)
            agent = self._agent_for(stored.run) or AgentSpec(name=stored.run.agent)
            return stored, *await self._loader.claimed(db, stored, agent, self.id)
        except (ValueError, TypeError, LookupError):
            if row.id not in self._unreadable:
                log.exception("Run %s cannot be read here, perhaps because a newer release wrote it.", row.id)
                self._unreadable.add(row.id)
            return None

    def _take_up(self, stored: StoredRun, ex: Execution, journal: RunJournal) -> None:
        run = stored.run
        if not run.started_at:
            ex.begin()
        else:
            ex.resume(continued=stored.was_paused)
            if not (stored.was_paused and stored.cancel_requested):
                ex.emit(ExecutionResumed(reason="continued" if stored.was_paused else "recovered"))
        if stored.cancel_requested:
            journal.halt("cancel")
        elif self._agent_for(run) is None:
            fail(ex, TreadleError(f"No replica serves the agent {run.agent!r} any more.", code="agent_not_found"))
        elif stored.recoveries > self._settings.max_recoveries:
            detail = f"The run was interrupted {stored.recoveries} times (TREADLE_MAX_RECOVERIES), and is given up."
            fail(ex, TreadleError(detail, code="too_many_recoveries"))
        self.launch(ex, journal)

    # Stopping

    async def stop(self) -> None:
        """Hand every run over: at once, unless it is in a tool that cannot be repeated."""
        self.stopping = True
        await self._empty_within(FINISH_SECONDS)
        self._feed.close(waits=False)
        self._handing_over = True
        for journal in self.journals.values():
            journal.hand_over()
        await self._empty_within(self._settings.shutdown_seconds)
        for journal in self.journals.values():
            journal.halt("handover")
        await self._empty_within(HANDOVER_SECONDS)
        await cancel_all(self._tenures)

    async def _empty_within(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._tenures or self._reserved:
                    await asyncio.sleep(0.01)
