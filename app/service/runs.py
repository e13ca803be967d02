"""What can be asked of a run, through any process."""

import asyncio
import sys
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from ..agent.runnable import Runnable
from ..core.clock import clock
from ..core.errors import Conflict, InvalidRequest, NotFound, StructuredOutputError, Unavailable
from ..core.identity import Principal
from ..core.log import Entry, event_id
from ..core.messages import Message
from ..core.pages import Page, read_id_cursor
from ..core.results import AgentResult, ExecutionDetails, summarize_calls
from ..core.runs import FINISHED, FOLLOWED, Decision, InboxItem, Run, RunKind, StateChange, Wait
from ..durable.feed import Feed
from ..durable.worker import Worker
from ..store import attachments, events, idempotency, inbox, leases, messages, runs, threads
from ..store.database import Database, Session
from ..store.idempotency import IdempotencyKey
from ..store.runs import StoredRun
from ..store.sql import micros
from ..store.threads import StoredThread
from . import conflicts, decisions
from .admission import Admission, RunRequest
from .audience import Audience
from .files import Files
from .inputs import Input, Inputs
from .quotas import Quotas
from .sizes import check_text
from .threads import page_of_messages

CANCEL_SECONDS = 3  # how long a cancel waits to see the run end; a dead worker's lease may take longer
MESSAGE_BYTES, EVENT_BYTES = 2**23, 2**22  # the most that a client is sent with a result


class Continued(NamedTuple):
    run: Run
    cursor: int  # the position after which the events of this continuation come


@dataclass
class Continuation:
    decisions: Sequence[Decision] = ()
    message: Message | None = None
    is_trusted: bool = False  # the caller is the operator's own code, and may edit any call's arguments
    key: IdempotencyKey | None = None
    agent: Runnable | None = None  # a Python caller's own, which is to carry the run on
    deps: Any = None  # that caller's
    also_store: Callable[[Session, Run, int], Awaitable[object]] | None = None  # given the cursor; it may refuse
    state: StateChange | None = None  # a client's, to the thread's state


@dataclass
class Runs:
    database: Database
    admission: Admission
    worker: Worker
    feed: Feed
    files: Files
    quotas: Quotas
    inputs: Inputs
    agents: Mapping[str, Runnable]
    audience: Audience

    async def start(self, principal: Principal, request: RunRequest) -> Run:
        return await self.admission.start(principal, request)

    async def get(self, owner: str, run_id: str) -> StoredRun:
        async with self.database.read() as db:
            stored = await _visible(db, owner, run_id)
            run = stored.run
            # A workflow that is due, and that no replica has, says so.
            is_overdue = stored.wake_at and stored.wake_at <= micros(clock.now()) and run.status == "waiting"
            is_here = run.agent in self.agents or run_id in self.worker.programs.adopted
            if is_overdue and not is_here and run.agent not in await leases.served(db):
                run.wait = Wait(reason="deploy", name=run.agent)
            return stored

    async def going_on(self, owner: str, thread_id: str) -> list[StoredRun]:
        """A thread's tasks and turns that will get further by themselves."""
        async with self.database.transaction() as db:
            thread = await threads.get(db, owner, thread_id, lock=True)
            found = await runs.lock_unfinished(db, thread.uid, "turn", "task")
        its_turn = thread.thread.active_run_id
        return [each for each in found if each.run.status in FOLLOWED and (each.run.task or each.root_id == its_turn)]

    def adopt(self, stored: StoredRun, agent: Runnable, deps: Any) -> None:
        """Have this process carry a run on with a Python caller's agent, if no other has it."""
        if stored.run.status not in FINISHED and stored.root_id not in self.worker.programs.adopted:
            self.worker.programs.adopt(stored.root_id, agent.program(self.inputs.with_deps(deps).services))
            self.worker.look_for_runs()

    async def count_queued(self) -> int:
        async with self.database.read() as db:
            return await runs.count_queued(db)

    async def newest(
        self, owner: str, thread_id: str, limit: int, cursor: str | None, members: bool, kind: RunKind = "turn"
    ) -> Page[Run]:
        before = read_id_cursor(cursor)
        async with self.database.read() as db:
            thread = await threads.get(db, owner, thread_id)
            found, more = await runs.page(db, thread.uid, limit, before, members, kind)
        shown = [stored.run for stored in found if not stored.state.config.hidden]
        return Page(data=shown, next_cursor=found[-1].run.id if more and found else None)

    async def messages(self, owner: str, run_id: str, limit: int, cursor: str | None) -> Page[Message]:
        async with self.database.read() as db:
            stored = await _visible(db, owner, run_id)
            own = stored.state.progress.first_sequence, stored.state.progress.last_sequence
            return await page_of_messages(db, stored.transcript, *own, limit, cursor, backward=False, run_id=run_id)

    async def lasting_events(self, run_id: str) -> list[Entry]:
        """A root run's stored events, without chunks. The caller has checked its owner."""
        async with self.database.read() as db:
            return [entry for entry in (await events.lasting(db, run_id))[0] if entry.is_known]

    async def wait(self, run_id: str) -> None:
        """Until a root run pauses or ends. The caller has checked its owner."""
        await self.feed.wait(run_id)
        if self.feed.closed and not (await self.feed.head(run_id))[1]:
            detail = f"This replica is stopping, and the run goes on elsewhere. Ask /runs/{run_id}/result?wait=true."
            raise Unavailable(detail, code="shutting_down", retry_after=1, run_id=run_id)

    async def result(self, owner: str, run_id: str, *, for_clients: bool = True) -> AgentResult:
        async with self.database.read() as db:
            stored = await _visible(db, owner, run_id)
            run, progress = stored.run, stored.state.progress
            thread = (await threads.get(db, owner, run.thread_id)).thread
            own, content, next_cursor = await _own_messages(db, stored, MESSAGE_BYTES if for_clients else None)
            max_bytes = EVENT_BYTES if for_clients else sys.maxsize
            entries, more_events = await events.lasting(db, stored.root_id, max_bytes, brief=True)
        told = [entry.event() for entry in entries if entry.is_known]
        if for_clients:
            own = [shown for message in own if (shown := message.for_clients())]
        answered = {message.tool_call_id for message in own}
        calls = [each for each in summarize_calls(own) if each.tool_call_id in answered or not next_cursor]
        gave_up = run.error is not None and run.error.code == StructuredOutputError.code
        return AgentResult(
            run=run,
            thread=thread,
            content=content,
            new_messages=own[1:] if own and own[0].role == "user" and run.input is not None else own,
            next_cursor=next_cursor,
            structured_data=progress.structured_data,
            validation_retries=len(progress.retry_history) - gave_up,
            retry_history=progress.retry_history or None,
            success=run.status != "failed",
            execution=ExecutionDetails(
                duration_ms=progress.elapsed_ms,
                total_tokens=run.usage.total_tokens,
                tool_calls=calls,
                events=[event for event in told if not run.parent_run_id or event.run_id == run.id],
                more_events_after=event_id(entries[-1].position) if more_events else None,
            ),
        )

    async def resume(self, principal: Principal, run_id: str, request: Continuation) -> Continued:
        """The root's row is locked here and when the run pauses, so no decision slips between the two."""
        owner, inputs = principal.owner, self.inputs.with_deps(request.deps)
        check_text(inputs.settings, "decisions", request.decisions)
        if request.key:
            async with self.database.read() as db:
                if earlier := await idempotency.recall(db, owner, request.key):
                    return await _continued_earlier(db, owner, run_id, earlier)
        given, guarded = await self._guarded(principal, run_id, request, inputs)
        program = request.agent and request.agent.program(inputs.services)
        async with (
            self.files.attached(owner, [given.message] if given.message else []) as said,
            self.database.transaction() as db,
        ):
            if earlier := await idempotency.reserve(db, owner, request.key, "0"):
                return await _continued_earlier(db, owner, run_id, earlier)
            await self.quotas.lock(db, owner)
            stored = await runs.get_root(db, owner, run_id, lock=True)
            decided, undecided = await decisions.accept(
                db, stored, guarded, principal.id, is_trusted=request.is_trusted
            )
            if stored.run.status == "paused":
                # It has not counted while paused. If its budget is spent, it stays paused and does not fail.
                await self.quotas.check_runs(db, owner)
                await self.quotas.check_tokens(db, owner)
                self.feed.forget(stored.root_id)
            await attachments.hold(
                db, owner, stored.thread_uid, [file.id for each in said for file in each.attachments]
            )
            items: list[InboxItem] = [*filter(None, [given.change]), *decided, *said]
            await inbox.post(db, stored.root_id, stored.inbox_count, items)
            # A Python caller carries the run on, unless its agent differs from the run's and a server has that one.
            is_ours = program and (
                stored.definition == program.definition or stored.definition not in await leases.served(db)
            )
            await runs.continue_(db, stored, undecided, self.worker.id if is_ours else None)
            cursor = (await events.heads(db, [stored.root_id]))[stored.root_id].position
            await idempotency.redirect(db, owner, request.key, str(cursor))
            if request.also_store:
                await request.also_store(db, stored.run, cursor)
        if program:
            self.worker.programs.adopt(stored.root_id, program)
        self.worker.look_for_runs()
        status = "queued" if stored.run.status == "paused" else stored.run.status
        return Continued(stored.run.model_copy(update={"status": status, "pause": None}), cursor)

    async def _guarded(
        self, principal: Principal, run_id: str, request: Continuation, inputs: Inputs
    ) -> tuple[Input, Sequence[Decision]]:
        """A continuation's message and decisions, after they have passed the run's own agent."""
        has_words = request.message or any(each.reason for each in request.decisions)
        if not (has_words or request.state is not None or self.audience.has_allow):
            return Input(None, None), request.decisions
        async with self.database.read() as db:
            root = await runs.get_root(db, principal.owner, run_id)
        served = self.agents.get(root.run.agent)
        # Whoever has lost the use of an agent can still read and cancel its runs.
        if served and not await self.audience.admits(served, principal, past_guards=True):
            raise NotFound("You may no longer use this run's agent. Cancel the run.", code="agent_not_found")
        agent = request.agent or served
        if request.message and (root.state.config.is_workflow or root.run.kind != "turn"):
            raise InvalidRequest("message: this run is a workflow or a task, which reads no messages.")
        if request.message and not agent:
            detail = f"This replica does not serve the agent {root.run.agent!r}, so it cannot check the message."
            raise Unavailable(detail, code="agent_not_found", retry_after=1)
        given = await inputs.for_run(agent, root.state, request.message, thread_state=request.state)
        return given, await inputs.reasons(agent, root.state, request.decisions)

    async def cancel(self, owner: str, run_id: str) -> Run:
        """Cancelling a member's run cancels the run that it works for."""
        async with self.database.transaction() as db:
            asked = await _visible(db, owner, run_id)
            thread = await threads.by_uid(db, asked.thread_uid, lock=True) if asked.place else None
            root = await runs.get(db, owner, asked.root_id, lock=True)
            if asked.run.status not in FINISHED and root.run.status not in FINISHED:
                if thread:
                    await conflicts.pass_on_results(db, thread, root)
                await self._request_cancel(db, root)
        if asked.run.status not in FINISHED:
            await self._see_ended([root])
        async with self.database.read() as db:
            return (await runs.get(db, owner, run_id)).run

    async def _request_cancel(self, db: Session, root: StoredRun) -> None:
        await runs.request_cancel(db, root)
        if root.run.status == "paused":
            self.feed.forget(root.root_id)

    async def _see_ended(self, cancelled: Sequence[StoredRun]) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(CANCEL_SECONDS):
                for root in cancelled:
                    self.worker.heed_cancel(root.root_id)
                for root in cancelled:
                    await self.feed.wait(root.root_id)

    async def make_way(self, owner: str, run_id: str) -> None:
        """Cancel a run for the sake of a new one, unless the user's limits would refuse that one."""
        async with self.database.read() as db:
            if not conflicts.gives_way_to_chat(await runs.get(db, owner, run_id)):
                raise Conflict(f"Run {run_id} has the thread, and waits.", code="run_waiting", active_run_id=run_id)
            await self.quotas.check_tokens(db, owner)
            await self.quotas.check_runs(db, owner, replacing=run_id)
        await self.cancel(owner, run_id)

    async def delete_thread(self, owner: str, thread_id: str) -> None:
        """Cancel its runs, so that their usage is counted. Then remove it, its versions, and what only they hold."""
        async with self.database.transaction() as db:
            doomed = await threads.lock_with_versions(db, owner, thread_id)
            unfinished = [
                root for stored in doomed for root in await runs.lock_unfinished(db, stored.uid, "turn", "task")
            ]
            for root in unfinished:
                await self._request_cancel(db, root)
        await self._see_ended(unfinished)
        async with self.database.transaction() as db:
            condemned = await _delete(db, owner, await threads.lock_with_versions(db, owner, thread_id))
        await self.files.remove(condemned)

    async def delete_thread_if_idle(self, owner: str, thread_id: str, since: datetime) -> None:
        """A turn that its user has left paused does not keep it. Anything that will go on by itself does."""
        async with self.database.transaction() as db:
            if not await threads.find(db, owner, thread_id, lock=True):
                return
            doomed = await threads.lock_with_versions(db, owner, thread_id)
            for stored in doomed:
                unfinished = await runs.lock_unfinished(db, stored.uid, "turn", "task", "system")
                is_paused = any(each.run.kind == "turn" and each.run.status == "paused" for each in unfinished)
                is_busy = any(each.run.kind != "turn" or not is_paused for each in unfinished)
                if is_busy or stored.thread.updated_at >= since:
                    return
            condemned = await _delete(db, owner, doomed)
        await self.files.remove(condemned)


async def _delete(db: Session, owner: str, doomed: Sequence[StoredThread]) -> list[str]:
    """Remove locked threads. Returns the files that no other holds, now condemned."""
    held = {file_id for stored in doomed for file_id in await attachments.held_by(db, stored.uid)}
    for stored in doomed:
        await threads.delete(db, stored)
    return await attachments.let_go(db, owner, held)


async def _own_messages(
    db: Session, stored: StoredRun, max_bytes: int | None
) -> tuple[list[Message], str | None, str | None]:
    """A run's first messages, its answer, and the cursor of the messages that did not fit."""
    progress, run_id, transcript = stored.state.progress, stored.run.id, stored.transcript
    first, last, answer = progress.first_sequence, progress.last_sequence, progress.content_sequence
    if max_bytes and last - first > 1:  # a question and its answer are always sent
        own = await messages.page(db, transcript, first, last, messages.LAST, run_id=run_id, max_bytes=max_bytes)
    else:
        own = await messages.between(db, transcript, first, last, run_id=run_id)
    end = own[-1].sequence if own else last
    later = await messages.between(db, transcript, answer, answer, run_id=run_id) if answer and answer > end else []
    content = next((each.content for each in own + later if each.sequence == answer), progress.content)
    return own, content, str(end) if end < last else None


async def _continued_earlier(db: Session, owner: str, run_id: str, cursor: str) -> Continued:
    """A repeated request joins the first, whose key holds the cursor."""
    return Continued((await runs.get_root(db, owner, run_id)).run, int(cursor))


async def _visible(db: Session, owner: str, run_id: str) -> StoredRun:
    stored = await runs.get(db, owner, run_id)
    if stored.state.config.hidden:
        raise NotFound.of("run", run_id)
    return stored
