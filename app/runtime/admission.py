"""Accepting a run. One transaction takes the thread and stores the message, or nothing is stored."""

from dataclasses import dataclass, field
from typing import Any

from ..core.encoding import to_json_text
from ..core.errors import Conflict, InvalidRequest, TooMany
from ..core.messages import Message, Thread
from ..core.records import JsonObject, now
from ..core.runs import FINISHED, OnConflict, Progress, Run, RunOptions, RunState
from ..engine import terms
from ..engine.agent import AgentSpec
from ..engine.execution import Execution
from ..settings import Settings
from ..store import attachments, idempotency, mail, runs, threads, writes
from ..store.database import Database, Session
from ..store.idempotency import IdempotencyKey
from ..store.threads import StoredThread
from ..store.writes import Receipt
from .files import Files
from .journal import Lease, RunJournal
from .loader import Loader
from .quotas import Quotas
from .threads import give_title
from .worker import Worker
from .writer import Writer

MAX_UNREAD = 100


@dataclass
class RunRequest:
    agent: AgentSpec
    thread_id: str
    message: Message | None = None
    input: Any = None  # structured, in place of a message
    create_thread: bool = False
    on_conflict: OnConflict = "reject"
    options: RunOptions = field(default_factory=RunOptions)
    instructions: str | None = None
    metadata: JsonObject = field(default_factory=dict)
    streamed: bool = False
    key: IdempotencyKey | None = None


class _Join(Exception):
    """Roll back: an earlier request with this key has made the run."""

    def __init__(self, run_id: str) -> None:
        self.run_id = run_id


class _Steer(_Join):
    """Roll back: the message is for this active run."""


@dataclass
class Admission:
    settings: Settings
    database: Database
    quotas: Quotas
    files: Files
    loader: Loader
    writer: Writer
    worker: Worker

    async def start(self, owner: str, request: RunRequest) -> Run:
        """The new run; or the one that a steering or repeated request joins."""
        if request.key:
            async with self.database.read() as db:
                if earlier := await idempotency.recall(db, owner, request.key):
                    return (await runs.get(db, owner, earlier)).run

        agent, opening = request.agent, _opening_message(request)
        model = agent.model_for(request.options.model, self.loader.default_model)
        agreed = await terms.agree_terms(agent, request.options, model, request.instructions)
        async with self.files.attached(owner, [opening] if opening else []) as stored:
            message = stored[0] if stored else None
            terms.check_capabilities(agent, model, agreed, message.attachments if message else [], request.streamed)
            asked = request.input if request.input is not None else message and message.content
            run = Run(
                thread_id=request.thread_id,
                agent=agent.name,
                user_id=owner or None,
                input=asked,
                metadata=request.metadata,
            )
            while True:
                try:
                    return await self._admit(owner, request, RunState(run, agreed), message)
                except _Steer as steer:
                    if message and (joined := await self._steer(owner, request, steer.run_id, message)):
                        return joined
                except _Join as join:
                    async with self.database.read() as db:
                        return (await runs.get(db, owner, join.run_id)).run

    async def _admit(self, owner: str, request: RunRequest, state: RunState, message: Message | None) -> Run:
        with self.worker.slot(state.run.id) as has_slot:
            async with self.database.transaction() as db:
                stored = await self._enter(db, owner, request, state.run, message)
                waiting = stored.thread.active_run_id is not None
                if waiting or not has_slot:
                    await self._check_queue(db)
                await attachments.hold(
                    db, owner, stored.uid, [file.id for file in message.attachments] if message else []
                )
                if waiting:
                    await runs.insert(db, state, stored.uid, owner, worker=None, waiting=True)
                    await mail.post(db, state.run.id, 0, [message] if message else [])
                    return state.run
                ex, journal = await self._take_thread(db, stored, request.agent, state, message, has_slot)
            if has_slot:
                journal.stored(Receipt())
                self.worker.launch(ex, journal)
            else:
                self.worker.surveyor.wake()
        return state.run.model_copy()

    async def _enter(
        self, db: Session, owner: str, request: RunRequest, run: Run, message: Message | None
    ) -> StoredThread:
        """Lock the thread, and refuse the run if it may not be had."""
        if earlier := await idempotency.reserve(db, owner, request.key, run.id):
            raise _Join(earlier)
        await self.quotas.lock(db, owner)
        if request.create_thread:
            stored = await threads.lock_or_insert(db, owner, Thread(id=request.thread_id))
        else:
            stored = await threads.get(db, owner, request.thread_id, lock=True)
        active = stored.thread.active_run_id
        if active and request.on_conflict == "steer":
            raise _Steer(active)
        if active and request.on_conflict == "reject":
            detail = f"Run {active} has the thread. Wait for it, continue or cancel it, or set on_conflict."
            raise Conflict(detail, code="thread_busy", active_run_id=active)
        if not (message or active or stored.thread.message_count):
            raise InvalidRequest("The thread is empty, so there is nothing to answer. Send a message or an input.")
        if not (active and request.on_conflict == "interrupt"):  # which ends a run as it adds one
            await self.quotas.check_runs(db, owner)
        await self.quotas.check_tokens(db, owner)
        return stored

    async def _check_queue(self, db: Session) -> None:
        if await runs.count_queued(db) >= (limit := self.settings.max_queued_runs):
            detail = f"The queue is full at {limit} runs (TREADLE_MAX_QUEUED_RUNS). Try again shortly."
            raise TooMany(detail, code="queue_full", retry_after=1)

    async def _take_thread(
        self, db: Session, stored: StoredThread, agent: AgentSpec, state: RunState, message: Message | None, owned: bool
    ) -> tuple[Execution, RunJournal]:
        thread = stored.thread
        state.progress = Progress(first_sequence=thread.message_count + 1, last_sequence=thread.message_count)
        lease = Lease(state, stored.uid, stored.owner, self.worker.id, epoch=1)
        ex, journal = await self.loader.load(db, lease, agent)
        if message:
            ex.add(message)
            give_title(thread, [message])
        if owned:
            ex.begin()
        first_writes = journal.take()
        self.writer.forget(journal)
        await runs.insert(db, state, stored.uid, stored.owner, worker=self.worker.id if owned else None, waiting=False)
        await writes.add_rows(db, first_writes)
        thread.active_run_id, thread.message_count, thread.updated_at = (
            state.run.id,
            state.progress.last_sequence,
            now(),
        )
        await threads.update(db, stored)
        if not owned:
            await db.notify("runs")
        return ex, journal

    async def _steer(self, owner: str, request: RunRequest, run_id: str, message: Message) -> Run | None:
        """`None` if the run ended first."""
        async with self.database.transaction() as db:
            active = await runs.get(db, owner, run_id, lock=True)
            if active.run.status in FINISHED:
                return None
            if earlier := await idempotency.reserve(db, owner, request.key, run_id):
                return (await runs.get(db, owner, earlier)).run
            if active.mail_count - active.state.progress.mail_read >= MAX_UNREAD:
                raise TooMany(f"The run has {MAX_UNREAD} messages still to read.", code="queue_full", retry_after=1)
            await attachments.hold(db, owner, active.thread_uid, [file.id for file in message.attachments])
            await mail.post(db, run_id, active.mail_count, [message])
        return active.run


def _opening_message(request: RunRequest) -> Message | None:
    message = request.message
    if message and request.input is not None:
        raise InvalidRequest("Send a message or an input, not both.")
    if request.input is not None:
        terms.check_input(request.agent, request.input)
        return Message(
            role="user", content=request.input if isinstance(request.input, str) else to_json_text(request.input)
        )
    if message:
        terms.check_input(request.agent, message.content)
    elif request.on_conflict == "steer":
        raise InvalidRequest('on_conflict "steer" needs a message or an input to hand over.')
    return message
