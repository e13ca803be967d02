"""A durable agent on DBOS: each model call, tool call and write is a step. Deltas pass through memory, unstored."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from uuid import uuid4

import asyncpg
from common import DATABASE_URL, MODEL, add
from dbos import DBOS, SetWorkflowID
from one_route import serve
from openai import AsyncOpenAI

DBOS(config={"name": "bench", "system_database_url": DATABASE_URL, "log_level": "WARNING", "enable_otlp": False})
client, add_step = AsyncOpenAI(), DBOS.step()(add)
parameters = {"type": "object", "properties": {name: {"type": "integer"} for name in "ab"}, "required": ["a", "b"]}
tools: Any = [{"type": "function", "function": {"name": "add", "description": add.__doc__, "parameters": parameters}}]
readers: dict[str, asyncio.Queue[str | None]] = {}  # by workflow


@asynccontextmanager
async def lifespan(app: Any) -> AsyncIterator[None]:
    async with asyncpg.create_pool(DATABASE_URL) as app.state.pool:
        await app.state.pool.execute(
            "CREATE TABLE IF NOT EXISTS turns (thread text, n serial, added text, PRIMARY KEY (thread, n))"
        )
        DBOS.launch()
        yield


async def history(thread: str) -> Any:
    turns = await app.state.pool.fetch("SELECT added FROM turns WHERE thread = $1 ORDER BY n", thread)
    return [message for (added,) in turns for message in json.loads(added)]


@DBOS.step()
async def ask_model(thread: str, added: list[Any]) -> dict[str, Any]:
    """It reads the thread itself, so that no checkpoint holds a copy of it."""
    messages, text, calls = await history(thread) + added, [], []
    async for chunk in await client.chat.completions.create(model=MODEL, messages=messages, tools=tools, stream=True):
        for delta in (choice.delta for choice in chunk.choices):
            calls += [call.model_dump(exclude={"index"}) for call in delta.tool_calls or ()]  # each comes whole
            if delta.content:
                text.append(delta.content)
                readers[DBOS.workflow_id].put_nowait(delta.content)
    return {"role": "assistant", "content": "".join(text), **({"tool_calls": calls} if calls else {})}


@DBOS.step()
async def store(thread: str, added: list[Any]) -> None:
    await app.state.pool.execute("INSERT INTO turns (thread, added) VALUES ($1, $2)", thread, json.dumps(added))


@DBOS.workflow()
async def turn(thread: str, message: str) -> None:
    added = [{"role": "user", "content": message}]
    try:
        while added[-1]["role"] != "assistant":
            added.append(reply := await ask_model(thread, added))
            for call in reply.get("tool_calls", ()):
                result = await add_step(**json.loads(call["function"]["arguments"]))
                added.append({"role": "tool", "tool_call_id": call["id"], "content": result})
        await store(thread, added)
    finally:
        readers.pop(DBOS.workflow_id).put_nowait(None)


async def deltas(thread: str, message: str) -> AsyncIterator[str]:
    reader = readers[workflow_id := str(uuid4())] = asyncio.Queue()
    with SetWorkflowID(workflow_id):
        await DBOS.start_workflow_async(turn, thread, message)
    while (delta := await reader.get()) is not None:
        yield delta


app = serve(lifespan, deltas, history)
