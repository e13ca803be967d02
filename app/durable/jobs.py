"""System runs: work that Treadle does for itself, with the same claims, fence and timers as any other run."""

from abc import abstractmethod
from datetime import datetime
from typing import Any

from ..core.clock import clock
from ..core.identity import Principal, tenant_of, user_of
from ..core.runs import RunConfig, RunState
from ..store import runs, steps
from ..store.database import Session
from ..store.sql import micros
from .execution import Execution
from .journal import Claim
from .program import Checkpoint, Program, Scope


class Job(Program):
    """Its `name` begins with "treadle.". Its runs are hidden, and are deleted some time after they end."""

    @abstractmethod
    async def run(self, execution: Execution) -> None:
        """Do the work for `execution.run.input`. After a crash or a `Suspend`, this is called again from the top.

        What `execution.journal.also_store` is given after the last `await` is stored exactly once, with the run's end.
        """

    async def enqueue(
        self, db: Session, owner: str, input: Any, *, thread_uid: str = runs.NO_THREAD, at: datetime | None = None
    ) -> str:
        """Add a run in this transaction, and return its id. With a `thread_uid`, it is deleted with that thread."""
        return await enqueue(db, self.name, owner, input, thread_uid=thread_uid, at=at)

    async def read(self, db: Session, claim: Claim) -> Checkpoint:
        run = claim.root.run
        return Checkpoint(claim.root, steps=await steps.read(db, run.id) if run.started_at else {})

    def execution(self, scope: Scope, checkpoint: Checkpoint, parent: Execution | None = None) -> Execution:
        return _JobExecution(self, scope, checkpoint)


async def enqueue(
    db: Session, job: str, owner: str, input: Any, *, thread_uid: str = runs.NO_THREAD, at: datetime | None = None
) -> str:
    """`Job.enqueue` by the job's name, for a process that may not have that job."""
    config = RunConfig(hidden=True)
    principal = Principal(user_of(owner), tenant_of(owner))
    state = RunState.new(principal, config, thread_id="", agent=job, kind="system", input=input)
    await runs.insert(db, state, thread_uid, owner, status="waiting", wake_at=micros(at or clock.now()))
    return state.run.id


class _JobExecution(Execution):
    def __init__(self, job: Job, scope: Scope, checkpoint: Checkpoint) -> None:
        super().__init__(scope, checkpoint)
        self._job = job

    async def advance(self) -> None:
        if not self.is_over:
            await self._job.run(self)
            self.run.stop_reason = "end_turn"
            self.save()
