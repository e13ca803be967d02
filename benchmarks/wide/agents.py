"""The agents of the wide benchmark, each in every wire format."""

from typing import Any

from pydantic import BaseModel

from tests.support.mock_provider import MODEL_NAMES
from treadle import Agent, tool

OFFERED = 20, 200


@tool(risk="read_only")
async def look(number: int, chars: int = 100) -> str:
    """Look something up."""
    return f"{number} " + "Some text.\n" * (chars // 11)


@tool(risk="destructive")
async def refund(number: int) -> str:
    """Refund an order."""
    return f"{number} is refunded."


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
        "unwindowed": {"max_history_messages": 10_000},
        "lead": {"mode": "orchestration", "members": {"clerk": Agent(name="clerk", mode="member", model=model)}},
        "structured": {"response_type": Order},
        "researcher": {"autoresearch": True},
        **{f"with{count}": {"tools": [tool(search, name=f"search{n}") for n in range(count)]} for count in OFFERED},
    }
    common = {"model": model, "tools": [look, refund], "max_iterations": 1000, **options}
    return {kind: Agent(name=f"{kind}-{format}", **common | own) for kind, own in kinds.items()}


globals().update({agent.name: agent for format in MODEL_NAMES for agent in agents(format).values()})  # to be served
