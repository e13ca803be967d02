"""The job that brings a transcript's summary up to a message, a piece at a time."""

import logging
from collections.abc import AsyncIterator
from functools import partial

from sqlalchemy import bindparam

from ...agent.builtin.window import tokens
from ...agent.services import Services
from ...agent.spec import AgentSpec
from ...core.errors import ModelError, TreadleError
from ...core.messages import Message
from ...core.records import Record
from ...core.runs import FINISHED, Run, RunConfig, RunState
from ...durable.execution import Execution
from ...durable.jobs import Job
from ...providers import resolve_model
from ...store import leases, messages, runs, schema, threads
from ...store.database import Session
from ...store.runs import StoredRun
from ...store.sql import micros
from . import tables
from .originals import is_hidden, originals
from .tables import StoredSummary
from .writer import PROMPT, SummaryWriter, shortened, size_of

log = logging.getLogger("treadle.summaries")

NAME = "treadle.summary"
LEAST_ROOM, MOST_ROOM = 100, 50_000  # tokens of one request

_run = schema.runs.c
_LAST_JOB = (
    runs.SELECT.where(_run.thread_uid == bindparam("thread_uid"), _run.kind == "system", _run.agent.like(f"{NAME}%"))
    .order_by(_run.id.desc())
    .limit(bindparam("limit"))
)


class Order(Record):
    """A job's input."""

    run: Run  # the one that needs the summary, as its `ctx` shows it
    config: RunConfig
    run_id: str  # as in the table
    through: int
    room: int  # the tokens that the run's model is known to take
    last_sequence: int  # of the transcript when this was ordered
    failures: int = 0  # of the jobs just before this one


async def last_job(db: Session, thread_uid: str) -> StoredRun | None:
    """A thread has one at a time."""
    row = await db.first(_LAST_JOB, thread_uid=thread_uid, limit=1)
    return runs.load(row) if row else None


def is_under_way(job: StoredRun) -> bool:
    return job.run.status not in FINISHED and not job.cancel_requested


async def is_pending(db: Session, job: StoredRun) -> bool:
    """A job for one process's own agent is not, once that process has gone."""
    worker = job.run.agent.removeprefix(f"{NAME}@")
    return is_under_way(job) and (worker == job.run.agent or worker in [row.id for row in await leases.living(db)])


async def cancel(db: Session, job: StoredRun) -> None:
    await runs.request_cancel(db, await runs.get(db, job.owner, job.run.id, lock=True))


class SummaryJob(Job):
    """Each piece is stored as a summary in its own right, so a crash costs one call at most."""

    def __init__(self, name: str, agent: AgentSpec, services: Services) -> None:
        self.name, self._agent, self._services = name, agent, services

    async def run(self, execution: Execution) -> None:
        order, uid = Order.model_validate(execution.run.input), execution.journal.claim.thread_uid
        try:
            await self._summarize(execution, order, uid)
        except TreadleError as error:
            log.warning("No summary was made for thread %s (%s), so its history is trimmed.", uid, error.code)
            raise

    async def _summarize(self, execution: Execution, order: Order, uid: str) -> None:
        agent, services, transcript = self._agent, self._services, order.run_id or uid
        async with services.database.transaction() as db:
            thread = await threads.by_uid(db, uid, lock=True)
            refusals = await messages.refusals(db, transcript)
            find = partial(tables.latest, db, uid, order.run_id, messages.LAST)
            while (summary := await find()) and summary.holds_refused(refusals):
                await tables.drop(db, uid, order.run_id, summary.through)
        writer = SummaryWriter(
            execution, agent, services, RunState(order.run, order.config), thread.thread.state if thread else {}
        )
        model = agent.summary_model or await agent.model_of_run(writer.ctx, order.config.model, services)
        writer.model = await services.prepare(resolve_model(model))
        known = agent.summary_model and await writer.model.context_window()
        room = max(LEAST_ROOM, min(known // 2 if known else order.room - tokens(PROMPT), MOST_ROOM))

        while (done := summary.through if summary else 0) < order.through:
            text = summary.text if summary else None
            found = originals(writer, transcript, done + 1, order.through)
            piece, through = await _next_piece(found, room - tokens(text or ""), order.through)
            try:
                text = await writer.write(text, piece, room) if piece else text
            except ModelError as error:
                if error.code != "context_overflow" or (room := room // 2) < LEAST_ROOM:
                    raise
                continue
            hidden = bool(summary and summary.is_hidden) or any(map(is_hidden, piece))
            last_refusal = refusals[-1].sequence if refusals else 0
            summary = StoredSummary(through, text or "", agent.name, hidden, last_refusal, micros())
            execution.journal.also_store(partial(_store, execution.run.id, uid, order.run_id, summary))
            await execution.journal.commit()


async def _next_piece(found: AsyncIterator[Message], room: int, last: int) -> tuple[list[Message], int]:
    """Whole exchanges, at least one, and the sequence that they reach."""
    piece: list[Message] = []
    exchange_at = 0
    async for message in found:
        if message.role != "tool":
            exchange_at = len(piece)
        piece.append(message := shortened(message))
        if (room := room - size_of(message)) < 0 and exchange_at:
            return piece[:exchange_at], piece[exchange_at].sequence - 1
    return piece, last


async def _store(job_id: str, thread_uid: str, run_id: str, summary: StoredSummary, db: Session) -> None:
    """A job that was cancelled may have read messages that a rewind has since replaced."""
    job = await last_job(db, thread_uid)
    if job and job.run.id == job_id and not job.cancel_requested:
        await tables.add(db, thread_uid, run_id, summary)
