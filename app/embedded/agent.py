"""The agent that users define."""

from dataclasses import dataclass

from ..engine.agent import AgentSpec


@dataclass(kw_only=True, eq=False, repr=False)
class Agent(AgentSpec):
    """A model, its instructions and its tools."""
