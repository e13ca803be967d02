"""Callers, and an agent that does as they say."""

import asyncio
import io
import time

import jwt
from PIL import Image

from tests.support.service import Client, ok
from treadle import Agent, Approval, Knowledge, tool
from treadle.testing import ScriptedModel, call

KEY = "a-service-key-for-these-tests"
SECRET = "a-signing-secret-of-32-bytes-or-more"


def token(key=SECRET, algorithm="HS256", headers=None, **claims):
    """A claim that is `None` is left out."""
    claims = {"sub": "ann", "exp": int(time.time()) + 600, **claims}
    return jwt.encode({name: value for name, value in claims.items() if value is not None}, key, algorithm, headers)


def bearer(credentials):
    return {"Authorization": f"Bearer {credentials}"}


def acting_as(api, user, tenant=None):
    return Client(api.url, headers=bearer(KEY) | {"X-User-Id": user} | ({"X-Tenant-Id": tenant} if tenant else {}))


def upload(client, data, name="file.txt"):
    return client.post("/attachments", files={"file": (name, data)})


def upload_picture(client):
    Image.new("RGB", (8, 8)).save(picture := io.BytesIO(), "PNG")
    return ok(upload(client, picture.getvalue(), "picture.png"), 201)


@tool(risk="destructive")
async def refund() -> str:
    """Needs approval, and then takes until it is cancelled."""
    await asyncio.sleep(60)
    return "Refunded."


@tool(risk="read_only")
async def look() -> str:
    """Returns at once."""
    return "Nothing."


@tool(approval=Approval(by="manager"))
async def pay() -> str:
    """Waits for a manager, as a task."""
    return "Paid."


async def _obey(request):
    said = next(message.content.rpartition("\n")[2] for message in reversed(request.messages) if message.role == "user")
    if said == "wait":
        await asyncio.sleep(60)
    if said == "pay" and request.messages[-1].role == "user":
        return call(said)
    return call(said) if said in ("refund", "look") else "Hello there."


def desk(*more_tools):
    """To `wait` it never answers, and to a tool's name it calls that tool again and again."""
    return Agent(
        name="desk",
        model=ScriptedModel.answering(_obey),
        tools=[refund, look, *more_tools],
        knowledge=[Knowledge("desk", scope="user")],
    )
