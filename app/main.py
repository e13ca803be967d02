"""`create_app`: agents in, an ASGI app out."""

from collections.abc import Iterable

from fastapi import FastAPI

from .agent.spec import AgentSpec
from .api.app import TreadleApp
from .api.auth import Access, Authenticate
from .api.service import Service
from .core.errors import ConfigurationError
from .settings import Settings
from .tools.builtin import calculator, current_time


def create_app(
    agents: Iterable[AgentSpec] | None = None,
    *,
    settings: Settings | None = None,
    authenticate: Authenticate | None = None,
) -> FastAPI:
    """The service, to run or to mount in another app.

    Args:
        agents: By default, a built-in assistant.
        settings: By default, read from the environment and `.env`.
        authenticate: Your own authentication: from a request to its user's id, or `None`.
    """
    if not isinstance(settings := settings or Settings(), Settings):
        raise ConfigurationError(f"create_app takes settings=Settings(...), not a {type(settings).__name__}.")
    served = _by_name([built_in_assistant()] if agents is None else agents)
    return TreadleApp(Service(settings, served, Access(settings, authenticate)))


def built_in_assistant() -> AgentSpec:
    return AgentSpec(
        description="Answers questions, reads attachments, calculates and tells the time.",
        instructions="You are a helpful assistant.",
        tools=[calculator, current_time],
    )


def _by_name(agents: Iterable[AgentSpec]) -> dict[str, AgentSpec]:
    if isinstance(agents, AgentSpec | str):
        raise ConfigurationError(f"create_app takes a list of Agent objects, not {agents!r}.")
    served: dict[str, AgentSpec] = {}
    for agent in agents:
        if not isinstance(agent, AgentSpec):
            raise ConfigurationError(f"create_app takes a list of Agent objects, and {agent!r} is not one.")
        if agent.mode != "member" and served.setdefault(agent.name, agent) is not agent:
            raise ConfigurationError(f"Two agents are named {agent.name!r}. Give each its own name=.")
    if not served:
        raise ConfigurationError('There is no agent to serve. Define an Agent whose mode is not "member".')
    return served
