"""The agent that users define."""

from dataclasses import dataclass

from ..agent.options import require
from ..agent.spec import AgentSpec
from .in_process import InProcess
from .store import ThreadStore


@dataclass(kw_only=True, eq=False, repr=False)
class Agent(InProcess, AgentSpec):
    """A model, its instructions and its tools. Serve it, or run it here."""

    session_store: ThreadStore | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self, isinstance(self.session_store, ThreadStore | None), "session_store must be a ThreadStore(url)")
