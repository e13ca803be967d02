"""The operator's view: every run, what its model was sent, what waits, and figures over time."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ...agent.execution import AgentExecution
from ...agent.middleware import Middleware
from ...durable.periodic import PeriodicTask
from ...service.feature import Feature
from .recorder import Recorder
from .runs import audit, members_of, overseen_run
from .tally import QUIET_SECONDS, Tally

if TYPE_CHECKING:
    from ...service.runtime import Runtime

__all__ = ["Admin", "audit", "members_of", "overseen_run"]


class Admin(Feature):
    """Its middleware is the innermost, so that it sees each request as the model does."""

    def __init__(self, runtime: "Runtime") -> None:
        super().__init__(runtime)
        self.tally = Tally(runtime.database)
        self._stored_texts: set[str] = set()
        if runtime.is_server:
            self.periodic = [PeriodicTask(self.tally.keep_up, retry_seconds=QUIET_SECONDS)]

    def inner_middleware(self, execution: AgentExecution) -> Sequence[Middleware]:
        is_job = execution.journal.claim.root.run.kind == "system"  # which no operator is shown
        return () if is_job else [Recorder(execution, self._stored_texts)]
