"""Counting the model call that a crash cut short. Its provider bills it, but the dead process stored nothing of it."""

from ...agent.execution import AgentExecution
from ...agent.middleware import CallModel
from ...agent.model_call import estimate
from ...agent.pipeline import Builtin
from ...core.models import ModelRequest, Reply
from ...providers import resolve_model
from ...tools import RunContext


def was_calling_model(execution: AgentExecution) -> bool:
    """A run commits just before each model call. So one that was lost with nothing else to do was in that call."""
    if not (execution.journal.claim.was_lost and execution.run.started_at):
        return False
    progress = execution.progress
    return not (execution.is_over or execution.open_calls() or progress.retry_at or progress.pause_reason is not None)


class CountLostCall(Builtin):
    """The run's next request is the lost one again, so its prompt is charged twice. What came back is not known."""

    wraps_any_request = True
    _is_counted = False

    async def wrap_model(self, ctx: RunContext, request: ModelRequest, call_next: CallModel) -> Reply:
        if not self._is_counted:
            self._is_counted, model = True, resolve_model(request.model or self.execution.model)
            await (pricing := self.execution.pricing(model)).ready()
            self.execution.spend(model.name, pricing.priced(estimate(request, "")))
            await self.execution.journal.commit()  # so that a budget sees it
        return await call_next(request)
