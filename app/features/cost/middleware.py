"""Holding each model call to the limits on cost."""

from functools import partial

from ...agent.execution import AgentExecution
from ...agent.middleware import CallModel
from ...agent.model_call import estimate
from ...agent.pipeline import Builtin
from ...core.encoding import to_json
from ...core.errors import ConfigurationError
from ...core.messages import Usage
from ...core.models import ModelRequest, Reply
from ...core.records import new_id
from ...providers import resolve_model
from ...tools import RunContext
from .budgets import Budgets, release

PROMPT_MARGIN = 2  # tokens are estimated from characters, and few texts have twice as many as that
TOKENS_A_FILE = 4000


class Budgeted(Builtin):
    """Sets money aside before each attempt at a call, and frees it in the commit that stores what the call cost."""

    wraps_any_request = True

    def __init__(self, execution: AgentExecution, budgets: Budgets) -> None:
        super().__init__(execution)
        self._budgets = budgets

    async def wrap_model(self, ctx: RunContext, request: ModelRequest, call_next: CallModel) -> Reply:
        journal, model = self.execution.journal, resolve_model(request.model or self.execution.model)
        pricing = self.execution.pricing(model)
        await pricing.ready()
        if not pricing.price():
            detail = f"The price of {model.name} is not known, so no limit on cost could hold. Give it in prices=."
            raise ConfigurationError(detail, code="price_unknown")
        if not self._budgets.of(journal.claim.owner):
            return await call_next(request)
        reservation, usd = new_id("hold"), pricing.priced(self._at_most(request)).cost_usd or 0.0
        try:
            await self._budgets.reserve(reservation, journal.claim, usd)
            return await call_next(request)
        finally:
            journal.also_store(partial(release, reservation))

    def _at_most(self, request: ModelRequest) -> Usage:
        arguments = to_json([call.arguments for message in request.messages for call in message.tool_calls]).decode()
        files = sum(map(len, request.media.values()))
        prompt = estimate(request, arguments).total_tokens * PROMPT_MARGIN + files * TOKENS_A_FILE
        return Usage(prompt_tokens=prompt, completion_tokens=self._budgets.reserve_tokens)
