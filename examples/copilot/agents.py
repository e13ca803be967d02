"""A support copilot for several customer organisations. docs/tutorial.md builds it step by step.

    treadle serve examples/copilot/agents.py    # for another port, set PORT
    python examples/copilot/shop.py ann         # prints a token to sign in with
    treadle eval examples/copilot/agents.py examples/copilot/cases.jsonl

Ask: "Refund $480 of order 8." It starts with no key, but needs a real model to choose its tools well.
"""

from datetime import timedelta
from pathlib import Path
from typing import Any

import httpx2
import shop

from treadle import (
    Agent,
    Approval,
    File,
    Knowledge,
    RunContext,
    Settings,
    ToolContext,
    ToolError,
    Webhook,
    create_app,
    tool,
)
from treadle.middleware import Redact

handbook = Knowledge("handbook", path=Path(__file__).parent / "handbook", description="Rules for refunds and delivery")


def instructions(ctx: RunContext) -> str:
    return f"You help the support staff of {ctx.principal.tenant}. Take rules from the handbook, and be brief."


def connect_to_shop() -> httpx2.AsyncClient:
    return httpx2.AsyncClient(base_url=shop.URL, timeout=600)


async def ask_shop(ctx: ToolContext, method: str, path: str, body: object = None) -> httpx2.Response:
    """The shop decides what the signed-in user may do. The model has no say in who that is."""
    token = shop.token_for(ctx.principal, audience="shop", seconds=60)
    headers = {"Authorization": f"Bearer {token}", "Idempotency-Key": ctx.idempotency_key}
    response: httpx2.Response = await ctx.deps.request(method, path, json=body, headers=headers)
    if response.is_client_error:
        raise ToolError(response.text)
    return response.raise_for_status()


@tool(risk="read_only")
async def find_order(order_id: int, ctx: ToolContext) -> Any:
    """Look an order up."""
    return (await ask_shop(ctx, "GET", f"/orders/{order_id}")).json()


def over_100(ctx: ToolContext, arguments: dict[str, Any]) -> Approval | None:
    return Approval(by="manager", expires=timedelta(days=3)) if arguments["dollars"] > 100 else None


@tool(approval=over_100, idempotent=True)
async def refund(order_id: int, dollars: float, ctx: ToolContext) -> Any:
    """Refund an order, in full or in part. A manager is asked when that is needed."""
    return (await ask_shop(ctx, "POST", f"/orders/{order_id}/refund", dollars)).json()


@tool(risk="read_only", background=True)
async def export_orders(ctx: ToolContext) -> File:
    """Export all orders as a spreadsheet."""
    return File("orders.csv", (await ask_shop(ctx, "GET", "/export")).content)


copilot = Agent(
    name="copilot",
    instructions=instructions,
    knowledge=[handbook],
    memory=True,
    middleware=[Redact()],
    tools=[find_order, refund, export_orders],
    scheduling=True,
)

settings = Settings(
    jwt_secret=shop.TOKEN_SECRET, jwt_audience=["copilot"], jwt_tenant_claim="org", jwt_roles_claim="roles"
)
webhook = Webhook(f"{shop.URL}/events", shop.WEBHOOK_SECRET, events=["approval.requested", "run.completed"])

app = create_app([copilot], settings=settings, lifespan=connect_to_shop, webhooks=[webhook])
app.mount("/shop", shop.app)
