"""The claim loop: finds the runs that are free or due, and starts those that this process can carry on."""

import logging
from collections.abc import Sequence

from ..core.clock import clock
from ..core.errors import TreadleError
from ..core.events import ExecutionResumed
from ..core.runs import SUSPENDED
from ..settings import Settings
from ..store import inbox, leases, messages, runs, steps, threads
from ..store.database import Database, Row, Session
from ..store.runs import StoredRun
from ..store.sql import SECOND, micros
from ..telemetry import metrics
from .execution import Execution
from .fairness import in_turn
from .journal import Claim
from .periodic import PeriodicTask
from .program import Checkpoint
from .quarantine import Quarantine
from .worker import Worker

log = logging.getLogger("treadle.durable")

# Seconds between looks: behind notifications; without them; and after one that found its runs locked
LOOK_BEHIND, LOOK_ALONE, LOOK_LOCKED = 1, 0.4, 0.1
CLAIM_BATCH, DUE_BATCH = 50, 200


class ClaimLoop:
    """Every kind of run comes through here after a queue, a pause, a wait, a handover or a crash."""

    def __init__(self, settings: Settings, database: Database, worker: Worker) -> None:
        self._database, self._worker, self._programs = database, worker, worker.programs
        self._quarantine = Quarantine(settings.max_recoveries, settings.lease_seconds)
        self._unreadable: set[str] = set()
        self._lacking: set[str] = set()  # runs that need something that our version of their program lacks
        self.task = PeriodicTask(self._look)
        worker.look_for_runs = self.task.wake

    async def _look(self) -> float:
        worker, now = self._worker, micros(clock.now())
        pause = LOOK_BEHIND if self._database.driver.listening else LOOK_ALONE
        held = dict(worker.journals)  # the rows speak only of runs that were ours before they were read
        async with self._database.read() as db:
            rows = {row.id: row for row in await leases.active(db, worker.id)}
            timed = await self._timed(db, now + int(pause * SECOND))
        for run_id, journal in held.items():
            if run_id not in rows or rows[run_id].worker != worker.id or rows[run_id].status == "queued":
                journal.is_wanted_again = run_id in rows
                journal.note_loss()
            elif (row := rows.pop(run_id)).cancel_requested:
                journal.halt("cancel")
            elif row.mail_count > journal.inbox_count:
                journal.fetch_inbox()

        wanted = self._choose(await self._claimable([*rows.values(), *(row for row in timed if row.wake_at <= now)]))
        # Those that could not be read are tried last, so that they block no other.
        wanted.sort(key=self._unreadable.__contains__)
        claimed = await self._claim(wanted[:CLAIM_BATCH], now)
        if claimed < len([run_id for run_id in wanted if run_id not in self._unreadable]):
            return 0 if claimed else LOOK_LOCKED
        if claimed and len(timed) >= DUE_BATCH:
            return 0
        return min([pause, *((row.wake_at - now) / SECOND for row in timed if row.wake_at > now)])

    async def _timed(self, db: Session, until: int) -> list[Row]:
        """The runs that wake by then. One job's backlog must not hide a user's timer, or another job's."""
        programs, found = set(self._programs.names()), dict[str, Row]()
        while True:
            rows = await leases.due(db, programs, until, DUE_BATCH)
            found |= {row.id: row for row in rows}
            if len(rows) < DUE_BATCH or not (jobs := {row.agent for row in rows if row.kind == "system"}):
                return list(found.values())
            programs -= jobs

    async def _claimable(self, rows: Sequence[Row]) -> list[Row]:
        worker, programs = self._worker, self._programs
        programs.forget_all_but(ids := {row.id for row in rows})
        self._lacking &= ids
        rows = [
            row
            for row in rows
            if not (worker.stopping or worker.has(row.id))
            and (row.worker in (None, worker.id) or not worker.lease.gives_others_time)
            and (row.cancel_requested or row.id not in self._lacking or programs.has_waited(row.id, 1))
        ]
        doubtful = {row.id for row in rows if not (row.cancel_requested or programs.is_exact(row))}
        served = await worker.lease.served_anywhere() if doubtful else set()
        rows = [row for row in rows if row.id not in doubtful or programs.may_take(row, served)]
        lost = self._quarantine.admit([row for row in rows if leases.was_lost(row)])
        return lost + [row for row in rows if not leases.was_lost(row)]

    def _choose(self, rows: Sequence[Row]) -> list[str]:
        """As many as there are slots for. A cancel takes none."""
        worker = self._worker
        cancels = [row for row in rows if row.cancel_requested]
        system = [row for row in rows if row.kind == "system" and not row.cancel_requested]
        users = [row for row in rows if row.kind != "system" and not row.cancel_requested]
        room = worker.room + len(self._unreadable.intersection(row.id for row in users))
        worker.has_backlog = len(users) > room
        if len(users) > min(room, CLAIM_BATCH):
            users = in_turn(users, (journal.claim.owner for journal in worker.journals.values()))
        chosen = [*cancels, *users[:room]]
        for job in {row.agent for row in system}:
            chosen += [row for row in system if row.agent == job][: worker.system_room(job)]
        return [row.id for row in chosen]

    async def _claim(self, run_ids: Sequence[str], now: int) -> int:
        """Runs are loaded in the claim's transaction, so one that cannot be loaded stays free for another replica."""
        if not run_ids:
            return 0
        with self._worker.reserving(*run_ids):
            async with self._database.transaction() as db:
                rows = await leases.lock_free(db, self._worker.id, run_ids, now)
                loaded = [(row, *found) for row in rows if (found := await self._try_to_load(db, row))]
                await leases.claim(db, self._worker.id, [stored for _, stored, _ in loaded])
            for each in loaded:
                self._start(*each)
        return len(loaded)

    async def _try_to_load(self, db: Session, row: Row) -> tuple[StoredRun, Execution] | None:
        try:
            stored = runs.load(row)
            execution = await self._load(db, row, stored)
        except (ValueError, TypeError, LookupError):
            if row.id not in self._unreadable:
                log.exception("Run %s cannot be read here, perhaps because a newer release wrote it.", row.id)
                self._unreadable.add(row.id)
            return None
        self._unreadable.discard(row.id)
        is_doubtful = self._programs.find(row) and not (row.cancel_requested or self._programs.is_exact(row))
        if is_doubtful and not execution.can_go_on() and not self._programs.has_waited(row.id, 1):
            self._lacking.add(row.id)
            return None
        return stored, execution

    async def _load(self, db: Session, row: Row, stored: StoredRun) -> Execution:
        run, progress = stored.run, stored.state.progress
        stored.epoch += 1
        if leases.was_lost(row):
            self._quarantine.count_recovery(stored)
        thread = await threads.by_uid(db, stored.thread_uid) if run.kind != "system" else None
        if stored.place and not run.started_at and thread:
            if thread.thread.active_run_id == run.id:
                progress.last_sequence = thread.thread.message_count
                progress.first_sequence = progress.last_sequence + 1
            else:  # it is being cancelled while in line, so its message stays out
                progress.inbox_read = stored.inbox_count
        start = stored.state.inbox_start
        unread = await inbox.read(db, run.id, start) if stored.inbox_count > start else []
        children = [
            Checkpoint(
                child.state, await messages.between(db, child.transcript), steps=await steps.read(db, child.run.id)
            )
            for child in (await runs.unfinished_members(db, stored) if run.started_at and thread else ())
        ]
        origin, windows = (stored.definition, stored.in_process), thread.windows if thread else None
        claim = Claim(
            stored.state,
            stored.thread_uid,
            stored.owner,
            self._worker.id,
            stored.epoch,
            *origin,
            windows,
            undecided=stored.undecided,
            was_lost=leases.was_lost(row),
        )
        program = self._programs.find(row) or self._programs.stand_in
        return await self._worker.load(db, program, claim, thread.thread.state if thread else {}, unread, children)

    def _start(self, row: Row, stored: StoredRun, execution: Execution) -> None:
        if not execution.run.started_at:
            execution.begin()
            if stored.place and stored.state.input_sequence:  # its message has moved from the inbox to the thread
                request = runs.request_columns(stored.state)
                execution.journal.also_store(lambda db: db.run(runs.UPDATE, run_id=row.id, **request))
        else:
            was_continued = stored.left_as == "paused" and row.status != "paused"
            execution.resume(continued=was_continued)
            if stored.left_as not in SUSPENDED:
                execution.emit(ExecutionResumed(reason="recovered"))
            elif not stored.cancel_requested:
                execution.emit(ExecutionResumed(reason="continued" if was_continued else "woken"))
        if stored.cancel_requested:
            execution.journal.halt("cancel")
        elif self._quarantine.is_given_up(stored):
            detail = f"The run was interrupted {stored.recoveries} times (TREADLE_MAX_RECOVERIES), and is given up."
            execution.fail(TreadleError(detail, code="too_many_recoveries"))
        task = self._worker.launch(execution)
        if leases.was_lost(row):
            metrics.recoveries.inc()
            self._quarantine.watch(stored, execution, task)
