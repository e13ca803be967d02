"""Gives a run its transcript's summary, and orders the next one before it is needed."""

import asyncio
from contextlib import suppress
from contextvars import copy_context

from ...agent.builtin.window import MAX_MESSAGES, NEAR, RECENT, Summary, View
from ...agent.execution import AgentExecution
from ...agent.inputs import checked_input, input_guards
from ...agent.middleware import CallModel
from ...agent.pipeline import Builtin
from ...core.errors import Refuse, Unavailable
from ...core.messages import Message
from ...core.models import ModelRequest, Reply
from ...core.runs import Run
from ...service.runtime import Runtime
from ...store import threads
from ...store.database import Session
from ...store.runs import StoredRun
from ...tools import RunContext
from . import tables
from .job import NAME, Order, SummaryJob, cancel, is_under_way, last_job
from .originals import history_of
from .tables import OF_THREAD, StoredSummary
from .tools import ReadHistory, SearchHistory

# A summary would save nothing on less than this.
LEAST_MESSAGES, LEAST_TOKENS = 20, 250
LEAST_ROOM = 1000  # tokens that a model is taken to accept, until it rejects them
LONGEST_BACKOFF = 64  # messages
CATCH_UP_SECONDS = 60


class Summarizing(Builtin):
    """Until a transcript nears a limit, this only looks at the size of each request."""

    def __init__(self, execution: AgentExecution, runtime: Runtime) -> None:
        super().__init__(execution)
        self.tools = [SearchHistory(execution), ReadHistory(execution)]
        self._runtime, self._uid = runtime, execution.journal.claim.thread_uid
        self._run_id = OF_THREAD if execution.journal.transcript_of(execution.state) == self._uid else execution.run.id
        # Any replica can serve the job of an agent that is served. Any other agent is known to this process alone.
        self._is_served = runtime.agents.get(self.agent.name) is self.agent
        self._job_name = f"{NAME}.{self.agent.name}" if self._is_served else f"{NAME}@{runtime.worker.id}"
        found = execution.checkpoint.extras.get(NAME)
        self._found = found if isinstance(found, StoredSummary) else None
        self._used: StoredSummary | None = None
        self._expects_newer = bool(execution.parent and self.progress.history_floor)

    async def wrap_model(self, ctx: RunContext, request: ModelRequest, call_next: CallModel) -> Reply:
        history = history_of(self.execution)
        history.recall_tools = [tool.spec for tool in self.tools]
        if self._expects_newer:
            await self._look_again()
        await self._use(ctx)
        if self.execution.journal.claim.windows and not self._runtime.is_server:
            await self._catch_up(ctx, request)
        reply = await call_next(request)
        if history.sent and (order := self._order_for(*history.sent)):
            self._expects_newer = True
            await self._place(order)
        return reply

    async def _look_again(self) -> None:
        with suppress(Unavailable):
            async with self._runtime.database.read() as db:
                self._found = await tables.latest(db, self._uid, self._run_id, self.progress.last_sequence)

    async def _use(self, ctx: RunContext) -> None:
        history, found = history_of(self.execution), self._found
        if found and found.holds_refused(self.execution.messages):
            found = self._found = history.summary = None
        if not found or found == self._used:
            return
        self._used, self._expects_newer, text = found, False, found.text
        if found.agent != self.agent.name and input_guards(self.agent.middleware):
            try:
                text = (await checked_input(self.agent.middleware, ctx, Message(role="user", content=text))).content
            except Refuse:
                return
        history.summary = Summary(found.through, text, found.is_hidden)

    def _order_for(self, view: View, limit: int | None) -> Order | None:
        done, last = view.summarized, self.progress.last_sequence
        is_near = last - done >= NEAR * MAX_MESSAGES or (limit and view.size > NEAR * limit)
        if not (is_near or view.start > done + 1):
            return None
        through = view.start_of_last(RECENT * (limit or view.size * MAX_MESSAGES), RECENT * MAX_MESSAGES) - 1
        size = sum(view.size_of(each) for each in view.stored if done < each.sequence <= through)
        if through - done < LEAST_MESSAGES and size < max(LEAST_TOKENS, (limit or 0) // 20):
            return None
        run = self.execution.run
        return Order(
            run=Run(**{name: run[name] for name in ("id", "thread_id", "agent", "user_id", "tenant", "metadata")}),
            config=self.execution.config.model_copy(update={"client_tools": [], "output_schema": None}),
            run_id=self._run_id,
            through=through,
            room=int(NEAR * limit) if limit else max(view.size, LEAST_ROOM),
            last_sequence=last,
        )

    async def _place(self, order: Order) -> None:
        """Enqueue the job in the run's next commit, which holds the thread's lock."""
        context, worker, claim = copy_context(), self._runtime.worker, self.execution.journal.claim
        job = SummaryJob(self._job_name, self.agent, self.execution.services)

        async def enqueue(db: Session) -> None:
            if before := await last_job(db, self._uid):
                if self._is_left(before):
                    await cancel(db, before)
                elif is_under_way(before) or not _may_follow(order, before):
                    return
            job_id = await job.enqueue(db, claim.owner, order.model_dump(mode="json"), thread_uid=self._uid)
            if not self._is_served:
                context.run(worker.programs.adopt, job_id, job)
            if not self._run_id:
                await threads.set_windows(db, self._uid, self.progress.windows)

        self.execution.journal.also_store(enqueue)
        await self.execution.journal.commit()
        worker.look_for_runs()

    def _is_left(self, job: StoredRun) -> bool:
        """Whether it is for a process or an agent that may be gone."""
        served = job.run.agent.removeprefix(f"{NAME}.") in self._runtime.agents
        return is_under_way(job) and not served and job.run.id not in self._runtime.worker.programs.adopted

    async def _catch_up(self, ctx: RunContext, request: ModelRequest) -> None:
        """A program that ends after each turn never gives a job time. So once messages would be lost, it waits."""
        view, limit = await history_of(self.execution).plan(request)
        if not (view.left_out and (order := self._order_for(view, limit))):
            return
        with suppress(Unavailable, TimeoutError):
            if not ((job := await self._last_job()) and self._is_left(job)):
                return
            await self._place(order)
            async with asyncio.timeout(CATCH_UP_SECONDS):
                if job := await self._last_job():
                    await self._runtime.runs.wait(job.run.id)
        await self._look_again()
        await self._use(ctx)

    async def _last_job(self) -> StoredRun | None:
        async with self._runtime.database.read() as db:
            return await last_job(db, self._uid)


def _may_follow(order: Order, before: StoredRun) -> bool:
    """After a failure the transcript must grow first, by more each time, and the order counts that failure."""
    if not before.run.error or (failed := Order.model_validate(before.run.input)).run_id != order.run_id:
        return True
    order.failures = failed.failures + 1
    return abs(order.last_sequence - failed.last_sequence) >= min(2**order.failures, LONGEST_BACKOFF)
