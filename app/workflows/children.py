"""`ctx.run`: an agent or another workflow as a step."""

import asyncio
from typing import Any

from ..agent.children import run_child
from ..agent.runnable import Runnable
from ..agent.services import Services
from ..agent.validation import check_input
from ..core.conversation import AgentResult, Thread
from ..core.errors import StepError, TreadleError
from ..core.messages import Message
from ..core.records import JsonObject
from ..core.results import ExecutionDetails, summarize_calls
from ..core.runs import Run, RunOptions
from ..durable.execution import Execution
from ..durable.program import Suspend
from ..tools import RunContext, Tool
from . import values
from .ledger import Ledger
from .scheduler import Scheduler

MAX_DEPTH = 20


class Children:
    def __init__(self, execution: Execution, services: Services, ledger: Ledger, scheduler: Scheduler) -> None:
        self._execution, self._services, self._ledger, self._scheduler = execution, services, ledger, scheduler

    async def run(self, ctx: RunContext, name: str, runnable: Runnable, asked: Any) -> AgentResult:
        if not isinstance(runnable, Runnable):
            raise StepError(
                f"Step {name!r}: ctx.run takes an Agent or a workflow, not {runnable!r}.", code="step_invalid"
            )
        record = await self._ledger.open(name, "run")
        if "error" in record:
            raise values.load_error(record)
        if "order" in record:
            with self._scheduler.working():
                return _result(runnable, record, await self._services.read_transcript(record["run"]["id"]))

        try:
            if record:
                await self._scheduler.catch_up()
            else:
                self._ledger.begin(name, "run", is_started=True)
            if record.get("is_closed"):
                raise StepError(f"Step {name!r} was cancelled earlier, and is not run again.", code="step_changed")
            child = await self._until_over(ctx, name, runnable, asked)
        except TreadleError as error:
            raise self._ledger.fail(name, "run", error) from None
        except asyncio.CancelledError:
            if not (self._scheduler.is_stopping or record.get("is_closed")):
                self._give_up(name)
            raise
        run = child.ending(child.status_after(None)).run.model_dump(mode="json", exclude={"input"})
        self._execution.end_child(name, "")
        progress = child.progress
        content = (
            {"content_sequence": progress.content_sequence}
            if progress.content_sequence
            else {"content": progress.content}
        )
        record = self._ledger.end(name, "run", run=run, structured_data=progress.structured_data, **content)
        return _result(runnable, record, [message.model_copy(deep=True) for message in child.messages])

    def _give_up(self, name: str) -> None:
        """The code has cancelled its branch, so a signal or a decision for this child would reach nobody."""
        self._execution.store_state()  # or the child's end would undo what the code has changed
        self._execution.end_child(name, "The workflow gave this run up")
        self._ledger.note(name, "run", is_closed=True)

    async def _until_over(self, ctx: RunContext, name: str, runnable: Runnable, asked: Any) -> Execution:
        execution, journal = self._execution, self._execution.journal
        if len(list(execution.lineage())) > MAX_DEPTH:
            raise StepError(f"Step {name!r}: runs may nest {MAX_DEPTH} deep.", code="step_invalid")
        asked = values.as_data(runnable.default_input if asked is None else asked, name)
        check_input(runnable, asked)
        # What a workflow is given goes to code, and not to a model.
        guards = () if isinstance(runnable, Tool) else self._services.middleware
        while True:
            seen = journal.inbox_count
            try:
                with self._scheduler.working():
                    config = await runnable.configure(RunOptions(), self._services)
                    return await run_child(execution, self._services, ctx, name, runnable, config, asked, guards)
            except Suspend as suspension:
                await self._scheduler.block(suspension, lambda seen=seen: journal.inbox_count > seen)  # type: ignore[misc]


def _result(runnable: Runnable, record: JsonObject, messages: list[Message]) -> AgentResult:
    run, data = Run.model_validate(record["run"]), record["structured_data"]
    content = next((m.content for m in messages if m.sequence == record.get("content_sequence")), record.get("content"))
    return AgentResult(
        thread=Thread(id=run.thread_id, messages=messages),
        new_messages=messages[1:],
        content=content,
        structured_data=runnable.output.load(data) if runnable.output and data is not None else data,
        execution=ExecutionDetails(total_tokens=run.usage.total_tokens, tool_calls=summarize_calls(messages)),
        run=run,
    )
