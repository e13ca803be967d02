"""What can be asked of a run, through any process."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from ..core.errors import NotFound, StructuredOutputError, Unavailable
from ..core.log import Entry
from ..core.messages import Message
from ..core.pages import Page, read_cursor
from ..core.results import AgentResult, ExecutionDetails, summarize_calls
from ..core.runs import FINISHED, Decision, Mail, Run
from ..store import attachments, events, mail, messages, runs, threads
from ..store.database import Database, Session
from ..store.runs import StoredRun
from .admission import Admission, RunRequest
from .decisions import still_undecided
from .feed import Feed
from .files import Files
from .quotas import Quotas
from .threads import page_of_messages
from .worker import Worker

CANCEL_SECONDS = 3  # that a cancel waits to see the run end; a dead owner's lease may take longer


class Continued(NamedTuple):
    run: Run
    cursor: int  # the position after which the events of this continuation come


@dataclass
class Runs:
    database: Database
    admission: Admission
    worker: Worker
    feed: Feed
    files: Files
    quotas: Quotas

    async def start(self, owner: str, request: RunRequest) -> Run:
        return await self.admission.start(owner, request)

    async def get(self, owner: str, run_id: str) -> StoredRun:
        async with self.database.read() as db:
            return await _visible(db, owner, run_id)

    async def count_queued(self) -> int:
        async with self.database.read() as db:
            return await runs.count_queued(db)

    async def newest(self, owner: str, thread_id: str, limit: int, cursor: str | None, members: bool) -> Page[Run]:
        before = read_cursor(cursor, r"\w{1,40}")
        async with self.database.read() as db:
            thread = await threads.get(db, owner, thread_id)
            found = await runs.newest(db, thread.uid, limit + 1, before[0] if before else None, members)
        shown = [stored.run for stored in found[:limit] if not stored.state.terms.hidden]
        return Page(data=shown, next_cursor=found[limit - 1].run.id if len(found) > limit else None)

    async def messages(self, owner: str, run_id: str, limit: int, cursor: str | None) -> Page[Message]:
        async with self.database.read() as db:
            stored = await _visible(db, owner, run_id)
            own = stored.state.progress.first_sequence, stored.state.progress.last_sequence
            return await page_of_messages(db, stored.transcript, *own, limit, cursor, backward=False)

    async def lasting_events(self, run_id: str) -> list[Entry]:
        """A root run's stored events, without chunks. The caller has checked its owner."""
        async with self.database.read() as db:
            return await events.lasting(db, run_id)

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
            own = await messages.between(db, stored.transcript, progress.first_sequence, progress.last_sequence)
            told = [entry.event() for entry in await events.lasting(db, stored.root_id)]
        if for_clients:
            own = [shown for message in own if (shown := message.for_clients())]
        gave_up = run.error is not None and run.error.code == StructuredOutputError.code
        return AgentResult(
            run=run,
            thread=thread,
            content=progress.content,
            new_messages=own[1:] if own and own[0].role == "user" and run.input is not None else own,
            structured_data=progress.structured_data,
            validation_retries=len(progress.retry_history) - gave_up,
            retry_history=progress.retry_history or None,
            success=run.status != "failed",
            execution=ExecutionDetails(
                duration_ms=progress.elapsed_ms,
                total_tokens=run.usage.total_tokens,
                tool_calls=summarize_calls(own),
                events=[event for event in told if not run.parent_run_id or event.run_id == run.id],
            ),
        )

    async def resume(
        self, owner: str, run_id: str, decisions: Sequence[Decision], message: Message | None
    ) -> Continued:
        """The root's row is locked here and when the run pauses, so no decision slips between the two."""
        async with self.files.attached(owner, [message] if message else []) as ready, self.database.transaction() as db:
            await self.quotas.lock(db, owner)
            stored = await runs.lock_root(db, owner, run_id)
            earlier = await mail.read(db, stored.root_id) if stored.mail_count else []
            undecided = still_undecided(stored, decisions, {m.tool_call_id for m in earlier if isinstance(m, Decision)})
            if stored.run.status == "paused":  # it has held no place, and a spent budget must not fail it
                await self.quotas.check_runs(db, owner)
                await self.quotas.check_tokens(db, owner)
                self.feed.forget(stored.root_id)
            letters: list[Mail] = [*decisions, *ready]
            await attachments.hold(db, owner, stored.thread_uid, [file.id for m in ready for file in m.attachments])
            await mail.post(db, stored.root_id, stored.mail_count, letters)
            await runs.wake(db, stored, undecided)
            cursor = (await events.heads(db, [stored.root_id]))[stored.root_id].position
        self.worker.surveyor.wake()
        status = "queued" if stored.run.status == "paused" else stored.run.status
        return Continued(stored.run.model_copy(update={"status": status, "pause": None}), cursor)

    async def cancel(self, owner: str, run_id: str) -> Run:
        """Cancelling a member's run cancels the run that it works for."""
        async with self.database.transaction() as db:
            asked = await _visible(db, owner, run_id)
            root = await runs.get(db, owner, asked.root_id, lock=True)
            if asked.run.status not in FINISHED and root.run.status not in FINISHED:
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
            await self.quotas.check_tokens(db, owner)
            await self.quotas.check_runs(db, owner, replacing=run_id)
        await self.cancel(owner, run_id)

    async def delete_thread(self, owner: str, thread_id: str) -> None:
        """Cancel its runs, so that their usage is counted. Then remove it, its versions, and what only they hold."""
        async with self.database.transaction() as db:
            doomed = await threads.lock_with_versions(db, owner, thread_id)
            unfinished = [root for stored in doomed for root in await runs.lock_unfinished(db, stored.uid)]
            for root in unfinished:
                await self._request_cancel(db, root)
        await self._see_ended(unfinished)
        async with self.database.transaction() as db:
            doomed = await threads.lock_with_versions(db, owner, thread_id)
            for stored in doomed:
                await threads.delete(db, stored)
            condemned = await attachments.let_go(db, owner, [stored.uid for stored in doomed])
        await self.files.remove(condemned)


async def _visible(db: Session, owner: str, run_id: str) -> StoredRun:
    stored = await runs.get(db, owner, run_id)
    if stored.state.terms.hidden:
        raise NotFound.of("run", run_id)
    return stored
