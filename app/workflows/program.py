"""A workflow as a program of the durable runtime."""

from dataclasses import fields
from functools import partial
from typing import TYPE_CHECKING, Any

from ..agent.context import context_of, tool_context
from ..agent.execution import leads_above
from ..agent.hooks import guard_strings
from ..agent.pipeline import Pipeline, inherited_from, notify
from ..agent.services import Services
from ..core.encoding import clean_text, to_json_text
from ..core.errors import Refuse, ToolError, TreadleError
from ..core.messages import Author, Message
from ..core.runs import Run
from ..durable.execution import Execution
from ..durable.journal import Claim
from ..durable.program import Checkpoint, Program, Scope, Suspend
from ..store import attachments, messages, steps
from ..store.database import Session
from . import values
from .context import Machinery, WorkflowContext
from .ledger import in_step

if TYPE_CHECKING:
    from .spec import WorkflowSpec


class WorkflowProgram(Program):
    def __init__(self, workflow: "WorkflowSpec", services: Services) -> None:
        self._workflow, self._services, self.name = workflow, services, workflow.name

    @property
    def definition(self) -> str:
        return self._workflow.definition

    async def read(self, db: Session, claim: Claim) -> Checkpoint:
        run, progress, uid = claim.root.run, claim.root.progress, claim.thread_uid
        return Checkpoint(
            claim.root,
            await messages.between(db, uid, progress.first_sequence, progress.last_sequence),
            await attachments.in_first_messages(db, uid, progress.first_sequence - 1),
            await steps.read(db, run.id) if run.started_at else {},
        )

    def execution(self, scope: Scope, checkpoint: Checkpoint, parent: Execution | None = None) -> Execution:
        return WorkflowExecution(self._workflow, self._services, scope, checkpoint, parent)


class WorkflowExecution(Execution):
    """Its steps are a workflow's checkpoint: each `advance` runs the function from the top."""

    def __init__(
        self,
        workflow: "WorkflowSpec",
        services: Services,
        scope: Scope,
        checkpoint: Checkpoint,
        parent: Execution | None,
    ) -> None:
        super().__init__(scope, checkpoint, parent)
        self._workflow, self._services = workflow, services
        inherited = inherited_from(leads_above(parent), services.middleware)
        self._ctx, self._pipeline = context_of(self, services), Pipeline([*services.middleware, *inherited], inherited)

    async def advance(self) -> None:
        if self.is_over:
            self.read_inbox()  # a task's result may have come just as it ended
            return
        try:
            result = await self._guarded(await self._result())
        except Suspend:
            self.scope.thread_state.undo()  # what `finally` blocks did as the code was set aside
            raise
        except Refuse as refusal:
            self._answer(clean_text(refusal.detail), None)
            self.run.stop_reason = "refusal"
        else:
            self._answer(*((result, None) if isinstance(result, str) else (None, result)))
        self.store_state()
        self.abandon("The workflow ended")  # children that it did not wait for

    async def _result(self) -> Any:
        """What the function returns, as JSON data."""
        workflow, machinery = self._workflow, Machinery(self, self._services, self._ctx)
        key = self.run.parent_tool_call_id or self.run.id
        as_tool = tool_context(self, self._services, self._ctx, workflow.name, key)
        given = {field.name: getattr(as_tool, field.name) for field in fields(as_tool) if field.init}
        ctx = WorkflowContext(**given, machinery=machinery)
        ctx.on_emit = machinery.ledger.once(ctx.on_emit)
        ctx.begin()
        in_step.set(False)  # a step of another run may have started this one in process
        try:
            call = workflow.signature.bind(workflow.signature.validate(workflow.arguments_in(self.run.input)), ctx)
            result = await machinery.scheduler.run(call(), machinery.ledger.settle_state)
        except ToolError as error:
            raise TreadleError(await self._guarded(clean_text(str(error))), code="workflow_failed") from error
        return values.as_data(result, f"Workflow {workflow.name!r}", values.hints_of(workflow.function).get("return"))

    async def _guarded(self, value: Any) -> Any:
        if not self._pipeline.having("on_output"):
            return value
        return await guard_strings(value, partial(self._pipeline.outward, "on_output", self._ctx))

    def _answer(self, text: str | None, data: Any) -> None:
        """The thread gets the result as a message, so that an agent that answers next knows of it."""
        self.run.stop_reason, self.progress.structured_data = "end_turn", data
        self.set_content(text, self.progress.last_sequence + 1 if text else None)
        if text or data is not None:
            author = Author(type="agent", id=self.run.agent)
            self.add(Message(role="assistant", author=author, content=text or to_json_text(data)))

    async def notify(self, run: Run) -> None:
        await notify(self._pipeline, self._ctx, run)
