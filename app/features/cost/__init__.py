"""Budgets in dollars, and what was spent by whom. Each call is priced where it is made, by `providers.pricing`."""

from collections.abc import Sequence

from ...agent.builtin.limits import has_cost_limit
from ...agent.execution import AgentExecution
from ...agent.middleware import Middleware
from ...service.feature import Feature
from ...service.runtime import Runtime
from .budgets import Budgets
from .crashes import CountLostCall, was_calling_model
from .middleware import Budgeted


class Cost(Feature):
    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self._budgets = Budgets(runtime.settings, runtime.database)
        runtime.quotas.budgets.append(self._budgets.check)

    def inner_middleware(self, execution: AgentExecution) -> Sequence[Middleware]:
        middleware: list[Middleware] = [CountLostCall(execution)] if was_calling_model(execution) else []
        if self._budgets.of(execution.journal.claim.owner) or has_cost_limit(execution):
            middleware.append(Budgeted(execution, self._budgets))
        return middleware
