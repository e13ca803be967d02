"""A support agent whose refunds wait for a person's approval.

    treadle serve examples/support.py    # or: treadle chat examples/support.py

Ask: "Order 7 arrived broken. Please refund it."
"""

from dataclasses import dataclass
from decimal import Decimal

from treadle import Agent, ToolContext, ToolError, tool


@dataclass
class Order:
    item: str
    price: Decimal
    refund_key: str | None = None


ORDERS = {7: Order("Teapot", Decimal("24.00")), 8: Order("Kettle", Decimal("59.90"))}


@tool(risk="read_only")
def find_order(order_id: int) -> dict[str, object]:
    """Look an order up.

    Args:
        order_id: The number on the receipt.
    """
    order = _order(order_id)
    return {"item": order.item, "price": order.price, "refunded": order.refund_key is not None}


@tool(risk="destructive", idempotent=True)
def refund(order_id: int, ctx: ToolContext) -> str:
    """Refund an order in full."""
    order = _order(order_id)
    # The key is the same each time that one call is attempted, which makes it safe to repeat after a crash.
    if order.refund_key not in (None, ctx.idempotency_key):
        raise ToolError(f"Order {order_id} is already refunded.")
    order.refund_key = ctx.idempotency_key
    return f"Refunded {order.price}."


def _order(order_id: int) -> Order:
    if order_id not in ORDERS:
        raise ToolError(f"There is no order {order_id}.")
    return ORDERS[order_id]


support = Agent(
    name="support",
    description="Answers questions about orders, and refunds them.",
    instructions="You help a shop's customers. Look an order up before you refund it. Be brief.",
    tools=[find_order, refund],
)
