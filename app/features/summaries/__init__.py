"""Summaries: when a transcript outgrows a model's requests, a summary stands for its older part."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from pydantic import Field

from ...agent.execution import AgentExecution
from ...agent.middleware import Middleware
from ...agent.spec import AgentSpec
from ...core.encoding import to_json_text
from ...core.records import Record
from ...core.runs import Window
from ...durable.journal import Claim
from ...durable.program import Checkpoint, Program
from ...service.feature import Feature
from ...store import messages, threads
from ...store.database import Session
from ...store.runs import transcript_of
from ...store.sql import moment
from ...store.threads import StoredThread
from . import tables
from .job import NAME, SummaryJob, cancel, is_pending, is_under_way, last_job
from .middleware import Summarizing
from .tables import OF_THREAD


class ThreadSummary(Record):
    """Where a thread's summary stands."""

    status: Literal["none", "pending", "ready", "failed"] = Field(
        description="Of the latest attempt. While one is `pending` or has `failed`, an earlier summary stays in use."
    )
    through_sequence: int = Field(description="The last message that the summary stands for; 0 if there is none.")
    text: str | None = Field(description="Null if there is none, or if it draws on tool activity that is hidden.")
    created_at: datetime | None


class Summaries(Feature):
    @property
    def programs(self) -> Sequence[Program]:  # type: ignore[override]
        served = (each for each in self.runtime.agents.values() if isinstance(each, AgentSpec) and each.summarizes)
        return [SummaryJob(f"{NAME}.{agent.name}", agent, self.runtime.services) for agent in served]

    async def read(self, db: Session, agent: AgentSpec, claim: Claim, checkpoint: Checkpoint) -> None:
        run, progress = claim.root.run, claim.root.progress
        is_turn = transcript_of(run, claim.thread_uid) == claim.thread_uid
        may_have_one = claim.windows if is_turn else progress.history_floor
        if agent.summarizes and run.kind != "system" and may_have_one:
            run_id = OF_THREAD if is_turn else run.id
            if summary := await tables.latest(db, claim.thread_uid, run_id, progress.last_sequence):
                checkpoint.extras[NAME], checkpoint.first_loaded = summary, summary.through + 1

    def outer_middleware(self, execution: AgentExecution) -> Sequence[Middleware]:
        return [Summarizing(execution, self.runtime)] if execution.agent.summarizes else ()

    async def on_fork(self, db: Session, source: StoredThread, fork: StoredThread) -> None:
        if source.windows:
            await _keep_limits(db, source, fork)
            if summary := await tables.latest(db, source.uid, OF_THREAD, fork.thread.message_count):
                await tables.add(db, fork.uid, OF_THREAD, summary)

    async def on_rewind(self, db: Session, stored: StoredThread, count: int) -> None:
        if stored.windows:
            await _keep_limits(db, stored, stored)
            await tables.drop(db, stored.uid, OF_THREAD, count)
            if (job := await last_job(db, stored.uid)) and is_under_way(job):
                await cancel(db, job)

    async def of_thread(self, owner: str, thread_id: str) -> ThreadSummary:
        async with self.runtime.database.read() as db:
            stored = await threads.get(db, owner, thread_id)
            job = await last_job(db, stored.uid)  # first, since it ends only after its summary is stored
            summary = await tables.latest(db, stored.uid, OF_THREAD, messages.LAST)
            job = job if job and job.run.input["run_id"] == OF_THREAD else None
            pending = job and await is_pending(db, job)
        settled = "failed" if job and job.run.error else "ready" if summary else "none"
        return ThreadSummary(
            status="pending" if pending else settled,
            through_sequence=summary.through if summary else 0,
            text=summary.text if summary and not summary.is_hidden else None,
            created_at=moment(summary.created_at) if summary else None,
        )


async def _keep_limits(db: Session, source: StoredThread, target: StoredThread) -> None:
    """What overflows have taught still holds, but not where the source was cut."""
    windows = {model: Window(limit=each.limit) for model, each in threads.parse_windows(source.windows).items()}
    await threads.set_windows(db, target.uid, windows)
    target.windows = to_json_text(windows)  # a run may be admitted in this very transaction
