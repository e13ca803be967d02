"""The runs that this process executes."""

import asyncio
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from ..core.records import JsonObject
from ..core.runs import FINISHED, InboxItem
from ..settings import Settings
from ..store import runs, writes
from ..store.database import Database, Session
from ..store.writes import Receipt
from ..telemetry import operations
from .execution import Execution
from .feed import Feed
from .journal import Claim, Journal
from .lease import WorkerLease
from .periodic import cancel_all
from .program import Checkpoint, Program, Scope
from .programs import Programs
from .supervisor import Observer, supervise
from .thread_state import ThreadState
from .writer import Writer

log = logging.getLogger("treadle.durable")

FINISH_SECONDS = 0.3  # that a stopping process gives its runs to end where they are
HANDOVER_SECONDS = 3  # and gives the database to take them
MAX_SYSTEM_RUNS = 50  # of each job, which has slots of its own so that it keeps no user and no other job waiting


class Worker:
    """Gives each claimed run a slot and a task, and hands them all over when the process stops."""

    def __init__(self, settings: Settings, database: Database, feed: Feed, programs: Programs) -> None:
        self._settings, self._feed, self.programs = settings, feed, programs
        self.writer = Writer(database)
        self.lease = WorkerLease(
            database, lambda: [] if self.stopping else programs.advertised(), settings.lease_seconds
        )
        self.id = self.lease.id
        self.observers: list[Observer] = []
        self.look_for_runs: Callable[[], None] = lambda: None  # the claim loop sets it
        self.journals: dict[str, Journal] = {}
        self.stopping = self.has_backlog = False
        self._tasks: set[asyncio.Task[None]] = set()
        self._reserved: set[str] = set()
        self._system_runs: dict[str, str] = {}  # each one's job
        self._handing_over = False

    # Slots

    @property
    def room(self) -> int:
        return max(0, self._settings.max_runs - len(self.journals) + len(self._system_runs) - len(self._reserved))

    def system_room(self, job: str) -> int:
        return MAX_SYSTEM_RUNS - list(self._system_runs.values()).count(job)

    def has(self, run_id: str) -> bool:
        return run_id in self.journals or run_id in self._reserved

    @contextmanager
    def slot(self, run_id: str) -> Iterator[bool]:
        """Keep a slot for a new run while it is being stored; false if it must queue."""
        if self.stopping or self.has_backlog or not self.room:
            yield False
            return
        with self.reserving(run_id):
            yield True

    @contextmanager
    def reserving(self, *run_ids: str) -> Iterator[None]:
        self._reserved.update(run_ids)
        try:
            yield
        finally:
            self._reserved.difference_update(run_ids)

    # Starting runs

    async def load(
        self,
        db: Session,
        program: Program,
        claim: Claim,
        thread_state: JsonObject,
        inbox: Sequence[InboxItem] = (),
        children: Sequence[Checkpoint] = (),
    ) -> Execution:
        """A root run, ready for `launch` once this transaction has committed."""
        claim.root.run.version = claim.root.run.version or program.version
        checkpoint = await program.read(db, claim)
        journal = Journal(claim, self.writer, inbox, [each.state.run.id for each in children])
        by_key = {(each.state.run.parent_run_id, each.state.run.parent_tool_call_id): each for each in children}
        journal.on_runs_added = self.look_for_runs
        will_start = partial(self.programs.pass_on, claim.root.run.id)
        scope = Scope(journal, ThreadState(thread_state), self.programs.stand_in, will_start, by_key)
        return program.execution(scope, checkpoint)

    async def store_new(self, db: Session, execution: Execution, number: int) -> list[writes.Write]:
        """Insert a new run along with what it has written so far, which saves it a commit of its own.

        `db` may be a batch. The caller runs the writes' effects after it.
        """
        journal, claim = execution.journal, execution.journal.claim
        first_writes = journal.take()
        self.writer.forget(journal)
        claimed = {"worker": self.id, "epoch": claim.epoch} if execution.run.started_at else {}
        origin = {"number": number, "definition": claim.definition, "in_process": claim.in_process}
        await runs.insert(db, execution.state, claim.thread_uid, claim.owner, **claimed, **origin)
        await writes.add_rows(db, first_writes)
        return first_writes

    def launch_new(self, execution: Execution) -> None:
        """After `store_new` has been committed."""
        execution.journal.stored(Receipt())
        self.launch(execution)

    def launch(self, execution: Execution) -> asyncio.Task[None]:
        run, journal = execution.run, execution.journal
        self.journals[run.id] = journal
        if run.kind == "system":
            self._system_runs[run.id] = run.agent
        self._feed.publish(run.id, journal.log)
        adoption = self.programs.adopted.get(run.id)
        context = adoption.context.copy() if adoption else operations.run_context()
        task = asyncio.create_task(self._supervise(execution), name=run.id, context=context)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        if self._handing_over:
            journal.hand_over()
        return task

    async def _supervise(self, execution: Execution) -> None:
        run, journal = execution.run, execution.journal
        try:
            await supervise(execution, self.observers, self._settings.chunk_retention_seconds)
        except Exception:
            log.exception("Run %s goes back to its last stored step.", run.id)
        finally:
            execution.close()
            del self.journals[run.id]
            self._system_runs.pop(run.id, None)
            self._feed.withdraw(run.id, journal.log)
            if journal.released_as in FINISHED:
                self.programs.adopted.pop(run.id, None)
            has_more = journal.next_is_ready or journal.is_wanted_again or journal.has_effects or run.kind != "turn"
            if self.has_backlog or has_more or not journal.log.at_rest:
                self.look_for_runs()

    def heed_cancel(self, run_id: str) -> None:
        """Act on a cancel that this process has stored."""
        if journal := self.journals.get(run_id):
            journal.halt("cancel")
        self.look_for_runs()

    # Stopping

    async def stop(self) -> None:
        """Hand every run over: at once, unless it is in a tool that cannot be repeated."""
        self.stopping = True
        self.lease.heartbeat.wake()  # so that no replica leaves a run to this one
        await self._empty_within(FINISH_SECONDS)
        self._feed.close(waits=False)
        self._handing_over = True
        for journal in self.journals.values():
            journal.hand_over()
        await self._empty_within(self._settings.shutdown_seconds)
        for journal in self.journals.values():
            journal.halt("handover")
        await self._empty_within(HANDOVER_SECONDS)
        await cancel_all(self._tasks)

    async def _empty_within(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._tasks or self._reserved:
                    await asyncio.sleep(0.01)
