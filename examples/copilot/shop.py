"""Stands in for the backend that you already have: it signs users in, keeps orders in memory and takes webhooks."""

import asyncio
import os
import secrets
import sys
import time
from pathlib import Path
from typing import Annotated, Any

import jwt
from fastapi import Body, Depends, FastAPI, Header, HTTPException, Request, Response
from standardwebhooks import Webhook, WebhookVerificationError

from treadle import Principal


def secret(name: str) -> str:
    """Made on first use and kept, so that tokens outlast a restart."""
    if not (path := Path(".treadle", name)).exists():
        path.parent.mkdir(0o700, exist_ok=True)
        path.write_text(secrets.token_hex(32))
    return path.read_text()


SERVER = f"http://127.0.0.1:{os.environ.get('PORT', '8000')}"  # the copilot's, which serves this app too
URL = f"{SERVER}/shop"
TOKEN_SECRET, WEBHOOK_SECRET = secret("shop-tokens"), secret("shop-webhooks")
USERS = {
    "ann": Principal("ann", "acme"),
    "max": Principal("max", "acme", ["manager"]),
    "gil": Principal("gil", "globex"),
}
ORDERS: dict[str, dict[int, dict[str, Any]]] = {
    "acme": {7: {"item": "Teapot", "dollars": 24}, 8: {"item": "Stove", "dollars": 480, "email": "cook@example.com"}},
    "globex": {9: {"item": "Lamp", "dollars": 60}},
}
app = FastAPI()


def token_for(user: Principal, audience: str = "copilot", seconds: int = 86_400) -> str:
    claims = {"sub": user.id, "org": user.tenant, "roles": list(user.roles)}
    return jwt.encode(claims | {"aud": audience, "exp": time.time() + seconds}, TOKEN_SECRET, "HS256")


def signed_in(authorization: Annotated[str, Header()] = "") -> dict[str, Any]:
    try:
        return jwt.decode(authorization.removeprefix("Bearer "), TOKEN_SECRET, ["HS256"], audience="shop")
    except jwt.InvalidTokenError:
        raise HTTPException(401) from None


User = Annotated[dict[str, Any], Depends(signed_in)]


@app.get("/orders/{order_id}")
async def find_order(order_id: int, user: User) -> dict[str, Any]:
    if order_id not in ORDERS[user["org"]]:
        raise HTTPException(404, f"There is no order {order_id}.")
    return ORDERS[user["org"]][order_id]


@app.post("/orders/{order_id}/refund")
async def refund(
    order_id: int, dollars: Annotated[float, Body()], user: User, idempotency_key: Annotated[str, Header()]
) -> str:
    """An order has one refund, so a large one cannot be split to get past the manager."""
    order, asked = await find_order(order_id, user), {"dollars": dollars, "by": user["sub"], "key": idempotency_key}
    if not 0 < dollars <= order["dollars"] or order.setdefault("refund", asked) != asked:
        raise HTTPException(409, "An order can be refunded once, by no more than its price.")
    return f"Refunded ${dollars:.2f}."


@app.get("/export")
async def export(user: User) -> Response:
    await asyncio.sleep(2)  # a real one takes minutes
    rows = [f"{number},{order['item']},{order['dollars']}\n" for number, order in ORDERS[user["org"]].items()]
    return Response("".join(["order,item,dollars\n", *rows]), media_type="text/csv")


@app.post("/events")
async def receive(request: Request) -> None:
    try:
        event = Webhook(WEBHOOK_SECRET).verify(await request.body(), dict(request.headers))
    except WebhookVerificationError:
        raise HTTPException(400) from None
    print(f"The shop was told: {event['type']}", flush=True)


if __name__ == "__main__":
    user = USERS.get(sys.argv[-1]) or sys.exit(f"Name a user: {', '.join(USERS)}.")
    print(token_for(user))
