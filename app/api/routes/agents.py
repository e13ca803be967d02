"""The agents that are served."""

from typing import Any, Literal

from pydantic import Field

from ...agent.runnable import Runnable
from ...agent.spec import AgentSpec
from ...core.errors import InvalidRequest, NotFound
from ...core.models import Capabilities, Modality
from ...core.pages import Page, read_cursor
from ...core.records import JsonObject, Record
from ...providers import resolve_model
from ...service.runtime import Runtime
from ...tools import Risk
from ..deps import Cursor, Limit, Me, guarded_router

router = guarded_router("agents")


class AgentTool(Record):
    name: str
    description: str
    parameters: JsonObject
    risk: Risk


class Agent(Record):
    name: str
    kind: Literal["agent", "workflow"] = "agent"
    description: str | None
    model: str | None = Field(description="Null for a workflow, and where a function chooses it for each run.")
    allowed_models: list[str]
    tools: list[AgentTool]
    members: list[str]
    input_schema: JsonObject | None
    output_schema: JsonObject | None
    accepted_media: list[Modality]


def only_agent(runtime: Runtime) -> Runnable | None:
    """The one that a request need not name. An agent that only stands as another's member does not count."""
    members = {member for each in runtime.agents.values() for member in each.team() if member is not each}
    leads = [agent for agent in runtime.agents.values() if agent not in members]
    return leads[0] if len(leads) == 1 else None


def choose_agent(runtime: Runtime, name: str | None) -> Runnable:
    if name is None:
        if agent := only_agent(runtime):
            return agent
        raise InvalidRequest(f"agent: name one of {list(runtime.agents)}.", code="agent_required")
    if name not in runtime.agents:
        raise NotFound(
            f"There is no agent {name[:80]!r}. The agents are {list(runtime.agents)}.", code="agent_not_found"
        )
    return runtime.agents[name]


async def _describe(runtime: Runtime, agent: Runnable) -> Agent:
    schemas = {"input_schema": agent.input and agent.input.json, "output_schema": agent.output and agent.output.json}
    if not isinstance(agent, AgentSpec):
        none: dict[str, list[Any]] = {name: [] for name in ("allowed_models", "tools", "members", "accepted_media")}
        return Agent(name=agent.name, kind="workflow", description=agent.description, model=None, **none, **schemas)
    model = agent.model_for(None, runtime.default_model)
    tools = (await agent.runner.available()).values()
    return Agent(
        name=agent.name,
        description=agent.description or agent.purpose,
        model=model.name if model else None,
        allowed_models=[resolve_model(allowed).name for allowed in agent.allowed_models],
        tools=[
            AgentTool(name=t.name, description=t.spec.description, parameters=t.spec.parameters, risk=t.risk)
            for t in tools
        ],
        members=list(agent.members),
        accepted_media=sorted((model.capabilities if model else Capabilities()).media)
        if agent.send_media_to_model
        else [],
        **schemas,
    )


@router.get("/agents")
async def list_agents(me: Me, limit: Limit = 50, cursor: Cursor = None) -> Page[Agent]:
    """In the order that they were defined."""
    agents = list(me.runtime.agents.values())
    start = int(seen[0]) if (seen := read_cursor(cursor, r"[0-9]{1,9}")) else 0
    end = start + limit
    described = [await _describe(me.runtime, agent) for agent in agents[start:end]]
    return Page[Agent](data=described, next_cursor=str(end) if end < len(agents) else None)


@router.get("/agents/{agent}")
async def get_agent(agent: str, me: Me) -> Agent:
    return await _describe(me.runtime, choose_agent(me.runtime, agent))
