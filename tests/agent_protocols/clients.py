"""The official clients, as the user of a native client."""

from contextlib import asynccontextmanager
from itertools import count
from uuid import uuid4

import httpx
import httpx2
import mcp
from a2a import types
from a2a.client import ClientConfig, create_client
from google.protobuf.json_format import MessageToDict, ParseDict
from mcp.client.streamable_http import streamable_http_client


def _options(api, headers):
    turns = count()

    async def balance(request):
        ports = getattr(api, "ports", [api.base_url.port])
        request.url = request.url.copy_with(port=ports[next(turns) % len(ports)])

    own = {name: value for name, value in api.headers.items() if name.startswith(("authorization", "x-"))}
    return {"headers": own | (headers or {}), "event_hooks": {"request": [balance]}, "timeout": 60, "verify": False}


@asynccontextmanager
async def mcp_client(api, mode="auto", headers=None, **options):
    async with (
        httpx2.AsyncClient(**_options(api, headers)) as http,
        mcp.Client(streamable_http_client(f"{api.url}/mcp", http_client=http), mode=mode, **options) as client,
    ):
        yield client


@asynccontextmanager
async def a2a_client(api, agent="support", streaming=False, headers=None):
    async with httpx.AsyncClient(**_options(api, headers)) as http:
        yield await create_client(f"{api.url}/agents/{agent}/a2a", ClientConfig(httpx_client=http, streaming=streaming))


def message(*parts, configuration=None, **fields):
    parts = [{"text": part} if isinstance(part, str) else part for part in parts]
    said = {"messageId": uuid4().hex, "role": "ROLE_USER", "parts": parts, **fields}
    return ParseDict({"message": said, "configuration": configuration or {}}, types.SendMessageRequest())


async def gather(responses):
    """The task as JSON, with every update applied as the specification says."""
    task, artifacts, news = {}, {}, []
    async for response in responses:
        [(kind, body)] = MessageToDict(response).items()
        if kind == "task":
            task, artifacts = body, {each["artifactId"]: each["parts"] for each in body.get("artifacts", ())}
        elif kind == "statusUpdate":
            task["status"] = body["status"]
            news += body["status"].get("message", {}).get("parts", ())
        else:
            name = body["artifact"]["artifactId"]
            artifacts[name] = (artifacts[name] if body.get("append") else []) + body["artifact"]["parts"]
    text = "".join(part.get("text", "") for part in artifacts.get("answer", ()))
    state = task["status"]["state"].removeprefix("TASK_STATE_")
    return task | {"artifacts": artifacts, "text": text, "news": news, "state": state}


async def send(client, *parts, **fields):
    return await gather(client.send_message(message(*parts, **fields)))
