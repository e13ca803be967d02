"""Accepting a run. One transaction takes the thread and stores the message, or nothing is stored."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..agent.runnable import Runnable
from ..agent.validation import check_input
from ..core.errors import InvalidRequest, NotFound, TooMany
from ..core.identity import Principal
from ..core.messages import Author, Message, Thread
from ..core.records import JsonObject, now
from ..core.runs import InboxItem, OnConflict, Progress, Run, RunOptions, RunState, StateChange
from ..durable.execution import Execution
from ..durable.journal import Claim
from ..durable.program import Program
from ..durable.worker import Worker
from ..settings import Settings
from ..store import attachments, idempotency, messages, runs, threads, usage, writes
from ..store.database import Database, Session
from ..store.idempotency import IdempotencyKey
from ..store.threads import StoredThread
from . import conflicts
from .feature import Feature
from .files import Files
from .inputs import Input, Inputs
from .quotas import Quotas
from .sizes import check_metadata, check_text
from .threads import Revision, give_title, replace_from


@dataclass
class RunRequest:
    agent: Runnable
    thread_id: str
    message: Message | None = None
    input: Any = None  # structured, in place of a message
    create_thread: bool = False
    thread_metadata: JsonObject = field(default_factory=dict)  # of a thread that it creates
    on_conflict: OnConflict = "reject"
    options: RunOptions = field(default_factory=RunOptions)
    instructions: str | None = None
    max_output_tokens: int | None = None
    metadata: JsonObject = field(default_factory=dict)
    state: StateChange | None = None  # a client's, to the thread's state
    streamed: bool = False
    key: IdempotencyKey | None = None
    revision: Revision | None = None
    replace_from: str | None = None  # the id of a message, which is set aside with all after it
    in_process: bool = False  # the agent is a Python caller's own, and may be served nowhere
    deps: Any = None  # that caller's
    author: Author | None = None  # of its message, if that is not the user
    was_guarded: bool = False  # its message is what `on_input` made of one earlier
    also_store: Callable[[Session, Run], Awaitable[object]] | None = None  # once the thread is locked; it may refuse


@dataclass
class _Accepted:
    """A request that has passed every check that needs no lock."""

    request: RunRequest
    owner: str
    program: Program
    state: RunState
    input: Input

    @property
    def items(self) -> list[InboxItem]:
        return [item for item in (self.input.change, self.input.message) if item]

    @property
    def origin(self) -> dict[str, Any]:
        return {"definition": self.program.definition, "in_process": self.request.in_process}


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
    inputs: Inputs
    worker: Worker
    features: Sequence[Feature]

    async def start(self, principal: Principal, request: RunRequest) -> Run:
        """The new run; or the one that a steering or repeated request joins."""
        owner, agent, inputs = principal.owner, request.agent, self.inputs.with_deps(request.deps)
        if request.key:
            async with self.database.read() as db:
                if earlier := await idempotency.recall(db, owner, request.key):
                    return (await runs.get(db, owner, earlier)).run

        self._check(request)
        config = await agent.configure(request.options, inputs.services)
        config.instructions, config.max_output_tokens = request.instructions, request.max_output_tokens
        state = RunState.new(
            principal, config, thread_id=request.thread_id, agent=agent.name, metadata=request.metadata
        )
        structured = agent.default_input if request.input is None and not request.message else request.input
        given = await inputs.for_run(
            agent, state, request.message, structured, request.state, request.author, request.was_guarded
        )
        state.run.input = given.asked
        async with self.files.attached(owner, [given.message] if given.message else []) as stored:
            agent.check_files(
                config, inputs.services, stored[0].attachments if stored else [], streamed=request.streamed
            )
            given = replace(given, message=stored[0] if stored else None)
            try:
                return await self._admit(_Accepted(request, owner, agent.program(inputs.services), state, given))
            except _Join as join:
                async with self.database.read() as db:
                    return (await runs.get(db, owner, join.run_id)).run

    def _check(self, request: RunRequest) -> None:
        check_metadata(self.settings, request.metadata)
        if request.options.client_tools:
            check_text(self.settings, "client_tools", request.options.client_tools)
        if request.on_conflict == "steer" and not request.message and request.input is None:
            raise InvalidRequest('on_conflict "steer" needs a message or an input to hand over.')

    async def _admit(self, accepted: _Accepted) -> Run:
        run, execution = accepted.state.run, None
        with self.worker.slot(run.id) as has_slot:
            async with self.database.transaction() as db:
                stored = await self._lock_thread(db, accepted)
                if also_store := accepted.request.also_store:
                    await also_store(db, run)
                if stored.thread.active_run_id:
                    run = await self._meet_active_run(db, stored, accepted)
                else:
                    await self._check_room(db, accepted, queues=not has_slot)
                    execution = await self._take_thread(db, stored, accepted, has_slot)
            if accepted.request.in_process:
                self.worker.programs.adopt(run.id, accepted.program)
            if execution and has_slot:
                self.worker.launch_new(execution)
            else:
                self.worker.look_for_runs()
        return run.model_copy()

    async def _lock_thread(self, db: Session, accepted: _Accepted) -> StoredThread:
        """Lock the run's thread, and refuse the run if it may not have that thread."""
        request, owner, message = accepted.request, accepted.owner, accepted.input.message
        if request.key and (earlier := await idempotency.reserve(db, owner, request.key, accepted.state.run.id)):
            raise _Join(earlier)
        await self.quotas.lock(db, owner, adding=len(message.content.encode()) if message else 0)
        if request.replace_from or (request.revision and request.revision.rewind_to is not None):
            await usage.lock_owner(db, owner)
        if request.create_thread:
            stored = await threads.lock_or_insert(
                db, owner, Thread(id=request.thread_id, metadata=dict(request.thread_metadata))
            )
        elif found := await threads.find(db, owner, request.thread_id, lock=True):
            stored = found
        else:
            detail = f"There is no thread {request.thread_id!r}. To make it, set create_thread."
            raise NotFound(detail, code="thread_not_found")
        active = stored.thread.active_run_id
        if active and request.on_conflict == "reject":
            raise conflicts.busy(active)
        if request.replace_from:
            await replace_from(db, stored, request.replace_from, self.features)
        if request.revision:
            await request.revision.apply(db, stored, self.features)
        if not (message or active or stored.thread.message_count):
            raise InvalidRequest("The thread is empty, so there is nothing to answer. Send a message or an input.")
        await self.quotas.check_tokens(db, owner)
        return stored

    async def _meet_active_run(self, db: Session, stored: StoredThread, accepted: _Accepted) -> Run:
        """Hand the message to the active run, or join the thread's line. While the thread is locked, no run ends."""
        request, active_id = accepted.request, stored.thread.active_run_id or ""
        if request.on_conflict == "steer":
            active = await runs.get(db, stored.owner, active_id, lock=True)
            if not active.cancel_requested:  # or it would never answer
                await conflicts.steer(db, active, accepted.state, accepted.items)
                await _hold_files(db, stored, accepted)
                await idempotency.redirect(db, stored.owner, request.key, active_id)
                return active.run
        interrupts = request.on_conflict == "interrupt"
        await self._check_room(db, accepted, queues=True, replacing=active_id if interrupts else None)
        if not interrupts:
            await conflicts.check_line(db, stored)
            await self.quotas.check_waiting(db, stored.owner)
        inherited = await conflicts.interrupt(db, stored) if interrupts else []
        await _hold_files(db, stored, accepted)
        await conflicts.enqueue(db, stored, accepted.state, [*inherited, *accepted.items], **accepted.origin)
        return accepted.state.run

    async def _check_room(
        self, db: Session, accepted: _Accepted, *, queues: bool, replacing: str | None = None
    ) -> None:
        await self.quotas.check_runs(db, accepted.owner, replacing)
        if accepted.state.config.is_workflow:
            await self.quotas.check_waiting(db, accepted.owner)
        if queues and await runs.count_queued(db) >= (limit := self.settings.max_queued_runs):
            detail = f"The queue is full at {limit} runs (TREADLE_MAX_QUEUED_RUNS). Try again shortly."
            raise TooMany(detail, code="queue_full", retry_after=1)

    async def _take_thread(self, db: Session, stored: StoredThread, accepted: _Accepted, has_slot: bool) -> Execution:
        """The run is claimed as it is stored, so that it need not be read back."""
        thread, state, given = stored.thread, accepted.state, accepted.input
        await _hold_files(db, stored, accepted)
        state.progress = Progress(first_sequence=thread.message_count + 1, last_sequence=thread.message_count)
        claim = Claim(state, stored.uid, stored.owner, self.worker.id, 1, **accepted.origin, windows=stored.windows)
        execution = await self.worker.load(db, accepted.program, claim, thread.state)
        if given.change:
            execution.apply(given.change)
        if given.message:
            execution.add(given.message)
            give_title(thread, [given.message], state.run)
        else:
            self._check_last_question(accepted, execution.messages)
        if has_slot:
            execution.begin()
        thread.active_run_id, thread.message_count = state.run.id, state.progress.last_sequence
        thread.updated_at, stored.run_count = now(), stored.run_count + 1
        async with db.batch() as batch:
            first_writes = await self.worker.store_new(batch, execution, stored.run_count)
            await threads.update(
                batch, stored, added_bytes=sum(messages.size_of(each.messages) for each in first_writes)
            )
        await writes.run_effects(db, first_writes)
        if not has_slot:
            await db.notify("runs")
        return execution

    def _check_last_question(self, accepted: _Accepted, transcript: Sequence[Message]) -> None:
        """A run with no message answers that one, which is held to the same rules as a new one."""
        agent = accepted.request.agent
        if question := next((message for message in reversed(transcript) if message.role == "user"), None):
            check_input(agent, question.content)
            agent.check_files(accepted.state.config, self.inputs.services, question.attachments, streamed=False)


async def _hold_files(db: Session, stored: StoredThread, accepted: _Accepted) -> None:
    if (message := accepted.input.message) and message.attachments:
        await attachments.hold(db, stored.owner, stored.uid, [file.id for file in message.attachments])
