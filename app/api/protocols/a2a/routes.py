"""The endpoints. They are left out of our OpenAPI document, since A2A's specification describes them."""

from functools import cache
from importlib.util import find_spec

from fastapi import Response

from ....core.errors import NotFound
from ....service.agents import choose_agent, only_agent
from ...deps import Key, Me, guarded_router

CARD = "/.well-known/agent-card.json"

router = guarded_router("a2a")
router.include_in_schema = False


@cache
def _require_sdk() -> None:
    if not find_spec("a2a"):
        raise NotFound('A2A needs an extra on the server: pip install "treadle[a2a]".', code="extra_missing")


@router.post("/agents/{agent}/a2a")
@router.post("/agents/{agent}/a2a/")  # as clients that take the address for a base write it
async def serve_a2a(agent: str, me: Me, _key: Key = None) -> Response:
    """A message's own id does the work of an `Idempotency-Key`."""
    _require_sdk()
    from .handler import respond

    return await respond(me, await choose_agent(me.runtime, me.principal, agent))


@router.get("/agents/{agent}/a2a" + CARD)
async def get_agent_card(agent: str, me: Me) -> Response:
    _require_sdk()
    from .card import card_response

    return card_response(me, await choose_agent(me.runtime, me.principal, agent))


@router.get(CARD)
async def get_only_agent_card(me: Me) -> Response:
    if not (agent := await only_agent(me.runtime, me.principal)):
        raise NotFound(f"Each agent has its own card, at /agents/NAME/a2a{CARD}.", code="agent_not_found")
    return await get_agent_card(agent.name, me)
