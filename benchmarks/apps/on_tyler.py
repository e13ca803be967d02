"""Tyler with its own thread store."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import tyler
from common import DATABASE_URL, MODEL, add
from one_route import serve

parameters = {"type": "object", "properties": dict.fromkeys("ab", {"type": "integer"}), "required": ["a", "b"]}  # noqa: RUF024
function = {"name": "add", "description": add.__doc__, "parameters": parameters}
tools = [{"definition": {"type": "function", "function": function}, "implementation": add}]


@asynccontextmanager
async def lifespan(app: Any) -> AsyncIterator[None]:
    app.state.store = await tyler.ThreadStore.create(DATABASE_URL.replace("://", "+asyncpg://"))
    yield


async def history(thread: str) -> Any:
    return [message.content for message in (await app.state.store.get(thread)).messages]


async def deltas(thread_id: str, message: str) -> AsyncIterator[str]:
    thread = await app.state.store.get(thread_id) or tyler.Thread(id=thread_id)
    thread.add_message(tyler.Message(role="user", content=message))
    # An agent for each run, because it keeps its step count on itself.
    agent = tyler.Agent(
        model_name=MODEL, api_base=os.environ["OPENAI_BASE_URL"], tools=tools, thread_store=app.state.store
    )
    async for event in agent.stream(thread):
        if event.type == tyler.EventType.LLM_STREAM_CHUNK:
            yield event.data["content_chunk"]


app = serve(lifespan, deltas, history)
