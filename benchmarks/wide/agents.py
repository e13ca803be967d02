"""The agents of the wide benchmark, each in every wire format."""

from typing import Any

from pydantic import BaseModel

from tests.support.mock_provider import MODEL_NAMES
from treadle import Agent, Knowledge, RunContext, WorkflowContext, tool, workflow
from treadle.middleware import Redact
from treadle.providers import OpenAIChat

OFFERED = 20, 200
TENANT_KEYS = {f"tenant-{number}": f"key-{number}" for number in range(1000)}


@tool(risk="read_only")
async def look(number: int, chars: int = 100) -> str:
    """Look something up."""
    return f"{number} " + "Some text.\n" * (chars // 11)


@tool(risk="destructive")
async def refund(number: int) -> str:
    """Refund an order."""
    return f"{number} is refunded."


@tool(background=True)
async def export(number: int) -> str:
    """Export an order."""
    return "do chat 0"  # which the model reads as its next task


async def search(query: str, tags: list[str], limit: int = 10) -> str:
    """Search one of many collections."""
    return query


class Item(BaseModel):
    name: str
    price: int


class Order(BaseModel):
    items: list[Item]


def agents(format: str, **options: Any) -> dict[str, Agent]:
    model = MODEL_NAMES[format]
    kinds: dict[str, dict[str, Any]] = {
        "plain": {},
        "windowed": {"max_history_messages": 100},
        "unwindowed": {"max_history_messages": 10_000},
        "lead": {"mode": "orchestration", "members": {"clerk": Agent(name="clerk", mode="member", model=model)}},
        "structured": {"response_type": Order},
        "guarded": {"middleware": [Redact()]},
        "researcher": {"autoresearch": True},
        **{f"with{count}": {"tools": [tool(search, name=f"search{n}") for n in range(count)]} for count in OFFERED},
    }
    common = {"model": model, "tools": [look, refund], "max_iterations": 1000, **options}
    return {kind: Agent(name=f"{kind}-{format}", **common | own) for kind, own in kinds.items()}


def tenants_model(ctx: RunContext) -> OpenAIChat:
    return OpenAIChat("mock", api_key=TENANT_KEYS[ctx.principal.tenant or ""])


async def tenants_model_async(ctx: RunContext) -> OpenAIChat:
    return tenants_model(ctx)


@workflow
async def counting(ctx: WorkflowContext, steps: int) -> int:
    return sum([await ctx.step(f"step {number}", abs, number) for number in range(steps)])


tasking = Agent(name="tasking", model=MODEL_NAMES["chat"], tools=[export])
remembering = Agent(name="remembering", model=MODEL_NAMES["chat"], memory=True)
knowing = Agent(name="knowing", model=MODEL_NAMES["chat"], knowledge=[Knowledge("handbook")])
by_sync = Agent(name="tenants-sync", model=tenants_model, tools=[look, refund])
by_async = Agent(name="tenants-async", model=tenants_model_async, tools=[look, refund])
globals().update({agent.name: agent for format in MODEL_NAMES for agent in agents(format).values()})  # to be served
