"""Which of the served agents a caller may use. To anyone else, an agent is as if it did not exist."""

from collections.abc import Collection

from ..agent.runnable import Runnable
from ..core.errors import InvalidRequest, NotFound
from ..core.identity import Principal
from .runtime import Runtime


async def visible_agents(runtime: Runtime, principal: Principal) -> list[Runnable]:
    return [agent for agent in runtime.agents.values() if await runtime.audience.admits(agent, principal)]


def leads_among(agents: Collection[Runnable]) -> list[Runnable]:
    """Those that are neither another's member nor another's tool."""
    members = {member for each in agents for member in each.team() if member is not each}
    tools = {tool for each in agents for agent in each.team() for tool in agent.runner.tools.values()}
    return [agent for agent in agents if agent not in {*members, *tools}]


async def only_agent(runtime: Runtime, principal: Principal) -> Runnable | None:
    """The one that a request need not name."""
    leads = leads_among(await visible_agents(runtime, principal))
    return leads[0] if len(leads) == 1 else None


async def choose_agent(
    runtime: Runtime, principal: Principal, name: str | None, *, past_guards: bool = False
) -> Runnable:
    agent = await only_agent(runtime, principal) if name is None else runtime.agents.get(name)
    if agent and (name is None or await runtime.audience.admits(agent, principal, past_guards=past_guards)):
        return agent
    names = [each.name for each in await visible_agents(runtime, principal)]
    if name is not None:
        raise NotFound(f"There is no agent {name[:80]!r}. The agents are {names}.", code="agent_not_found")
    if not names:
        raise NotFound("There is no agent that you may use.", code="agent_not_found")
    raise InvalidRequest(f"agent: name one of {names}.", code="agent_required")
