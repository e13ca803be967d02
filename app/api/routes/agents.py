"""The agents that are served."""

from typing import Any, Literal

from pydantic import Field

from ...agent.runnable import Runnable
from ...agent.spec import AgentSpec
from ...core.models import Capabilities, Modality
from ...core.pages import Page, page_by_offset
from ...core.records import JsonObject, Record
from ...providers import resolve_model
from ...service.agents import choose_agent, visible_agents
from ...tools import Risk
from ..deps import Caller, Cursor, Limit, Me, guarded_router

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


async def _describe(me: Caller, agent: Runnable) -> Agent:
    schemas = {"input_schema": agent.input and agent.input.json, "output_schema": agent.output and agent.output.json}
    if not isinstance(agent, AgentSpec):
        none: dict[str, list[Any]] = {name: [] for name in ("allowed_models", "tools", "members", "accepted_media")}
        return Agent(name=agent.name, kind="workflow", description=agent.description, model=None, **none, **schemas)
    model = agent.model_for(None, me.runtime.default_model)
    tools = (await agent.runner.available()).values()
    return Agent(
        name=agent.name,
        description=agent.description or agent.purpose,
        model=model.name if model else None,
        allowed_models=[resolve_model(allowed).name for allowed in agent.allowed_models],
        tools=[
            AgentTool(name=t.name, description=t.spec.description, parameters=t.spec.parameters, risk=t.risk)
            for t in tools
            if not isinstance(t, Runnable) or await t.allows(me.principal)
        ],
        members=[name for name, member in agent.members.items() if await member.allows(me.principal)],
        accepted_media=sorted((model.capabilities if model else Capabilities()).media)
        if agent.send_media_to_model
        else [],
        **schemas,
    )


@router.get("/agents")
async def list_agents(me: Me, limit: Limit = 50, cursor: Cursor = None) -> Page[Agent]:
    """In the order that they were defined."""
    agents, next_cursor = page_by_offset(await visible_agents(me.runtime, me.principal), limit, cursor)
    return Page[Agent](data=[await _describe(me, agent) for agent in agents], next_cursor=next_cursor)


@router.get("/agents/{agent}")
async def get_agent(agent: str, me: Me) -> Agent:
    return await _describe(me, await choose_agent(me.runtime, me.principal, agent))
