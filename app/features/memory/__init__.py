"""`Agent(memory=True)`: a notebook for each user, and a search of their other threads."""

from collections.abc import Sequence

from ...agent.execution import AgentExecution
from ...agent.middleware import Middleware
from ...service.feature import Feature
from ..search import Search
from .notebook import Notebook
from .remembering import Remembering


class Memories(Feature):
    def outer_middleware(self, execution: AgentExecution) -> Sequence[Middleware]:
        if not execution.agent.memory:
            return ()
        notebook = Notebook(self.runtime.database, execution.journal.claim.owner)
        return [Remembering(execution, notebook, self.runtime.feature(Search).messages)]
