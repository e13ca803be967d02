"""Accepting a run. One transaction takes the thread and stores the message, or nothing is stored."""

from dataclasses import dataclass, field
from typing import Any

from ..agent import terms
from ..agent.execution import Execution
from ..agent.spec import AgentSpec
from ..core.encoding import to_json_text
from ..core.errors import Conflict, InvalidRequest, NotFound, TooMany
from ..core.messages import Message, Thread
from ..core.records import JsonObject, now
from ..core.runs import Mail, OnConflict, Progress, Run, RunOptions, RunState
from ..settings import Settings
from ..store import attachments, idempotency, mail, runs, threads, writes
from ..store.database import Database, Session
from ..store.idempotency import IdempotencyKey
from ..store.runs import StoredRun
from ..store.threads import StoredThread
from ..store.writes import Receipt
from .files import Files
from .journal import Lease, RunJournal
from .loader import Loader
from .quotas import Quotas
from .threads import Revision, give_title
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
    revision: Revision | None = None


class _Join(Exception):
    """Roll back: an earlier request with this key has made the run."""

    def __init__(self, run_id: str) -> None:
        self.run_id = run_id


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
            try:
                return await self._admit(owner, request, RunState(run, agreed), message)
            except _Join as join:
                async with self.database.read() as db:
                    return (await runs.get(db, owner, join.run_id)).run

    async def _admit(self, owner: str, request: RunRequest, state: RunState, message: Message | None) -> Run:
        with self.worker.slot(state.run.id) as has_slot:
            async with self.database.transaction() as db:
                stored = await self._enter(db, owner, request, state.run, message)
                if stored.thread.active_run_id:
                    run, taken = await self._meet_active_run(db, stored, request, state, message), None
                else:
                    await self._check_room(db, owner, queues=not has_slot)
                    await _hold_files(db, stored, message)
                    run, taken = state.run, await self._take_thread(db, stored, request.agent, state, message, has_slot)
            if taken and has_slot:
                ex, journal = taken
                journal.stored(Receipt())
                self.worker.launch(ex, journal)
            else:
                self.worker.surveyor.wake()
        return run.model_copy()

    async def _enter(
        self, db: Session, owner: str, request: RunRequest, run: Run, message: Message | None
    ) -> StoredThread:
        """Lock the thread, and refuse the run if it may not be had."""
        if earlier := await idempotency.reserve(db, owner, request.key, run.id):
            raise _Join(earlier)
        await self.quotas.lock(db, owner)
        if request.create_thread:
            stored = await threads.lock_or_insert(db, owner, Thread(id=request.thread_id))
        elif found := await threads.find(db, owner, request.thread_id, lock=True):
            stored = found
        else:
            detail = f"There is no thread {request.thread_id!r}. To make it, set create_thread."
            raise NotFound(detail, code="thread_not_found")
        active = stored.thread.active_run_id
        if active and request.on_conflict == "reject":
            detail = f"Run {active} has the thread. Wait for it, continue or cancel it, or set on_conflict."
            raise Conflict(detail, code="thread_busy", active_run_id=active)
        if request.revision:
            stored = await request.revision.apply(db, stored)
        if not (message or active or stored.thread.message_count):
            raise InvalidRequest("The thread is empty, so there is nothing to answer. Send a message or an input.")
        await self.quotas.check_tokens(db, owner)
        return stored

    async def _meet_active_run(
        self, db: Session, stored: StoredThread, request: RunRequest, state: RunState, message: Message | None
    ) -> Run:
        """Hand the message to the active run, or join the thread's line. While the thread is locked, no run ends."""
        owner, active_id = stored.owner, stored.thread.active_run_id or ""
        if message and request.on_conflict == "steer":
            active = await runs.get(db, owner, active_id, lock=True)
            if not active.cancel_requested:  # or it would never answer
                await _steer(db, active, message)
                await _hold_files(db, stored, message)
                await idempotency.redirect(db, owner, request.key, active_id)
                return active.run
        interrupts = request.on_conflict == "interrupt"
        await self._check_room(db, owner, queues=True, replacing=active_id if interrupts else None)
        inherited = await _interrupt(db, stored) if interrupts else []
        await _hold_files(db, stored, message)
        await runs.insert(db, state, stored.uid, owner, place=await threads.next_place(db, stored))
        await mail.post(db, state.run.id, 0, [*inherited, message] if message else inherited)
        return state.run

    async def _check_room(self, db: Session, owner: str, *, queues: bool, replacing: str | None = None) -> None:
        await self.quotas.check_runs(db, owner, replacing)
        if queues and await runs.count_queued(db) >= (limit := self.settings.max_queued_runs):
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
        elif ex.tasks:  # the thread's last question is held to the same rules as a new one
            terms.check_input(agent, ex.tasks[-1].content)
            terms.check_capabilities(agent, ex.model, state.terms, ex.tasks[-1].attachments, streamed=False)
        if owned:
            ex.begin()
        first_writes = journal.take()
        self.writer.forget(journal)
        thread.active_run_id, thread.message_count = state.run.id, state.progress.last_sequence
        thread.updated_at = now()
        async with db.batch() as batch:
            await runs.insert(batch, state, stored.uid, stored.owner, self.worker.id if owned else None)
            await writes.add_rows(batch, first_writes)
            await threads.update(batch, stored)
        if not owned:
            await db.notify("runs")
        return ex, journal


async def _hold_files(db: Session, stored: StoredThread, message: Message | None) -> None:
    await attachments.hold(db, stored.owner, stored.uid, [file.id for file in message.attachments] if message else [])


async def _steer(db: Session, active: StoredRun, message: Message) -> None:
    if active.mail_count - active.state.progress.mail_read >= MAX_UNREAD:
        raise TooMany(f"The run has {MAX_UNREAD} messages still to read.", code="queue_full", retry_after=1)
    await mail.post(db, active.root_id, active.mail_count, [message])


async def _interrupt(db: Session, stored: StoredThread) -> list[Mail]:
    """Cancel every run of the thread. Returns the messages of those in line, which the thread does not have yet."""
    unheard: list[Mail] = []
    for earlier in await runs.lock_unfinished(db, stored.uid):
        if not earlier.cancel_requested:
            await runs.request_cancel(db, earlier)
            if earlier.root_id != stored.thread.active_run_id:
                unheard += await mail.read(db, earlier.root_id)
    return unheard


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
