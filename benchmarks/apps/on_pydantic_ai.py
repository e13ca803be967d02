"""Pydantic AI with the least storage: one read before a run, and one write after it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import asyncpg
from common import DATABASE_URL, MODEL, add
from one_route import serve
from pydantic_ai import Agent, AgentRunResultEvent, messages

agent = Agent(f"openai-chat:{MODEL}", tools=[add])


@asynccontextmanager
async def lifespan(app: Any) -> AsyncIterator[None]:
    async with asyncpg.create_pool(DATABASE_URL) as app.state.pool:
        await app.state.pool.execute(
            "CREATE TABLE IF NOT EXISTS runs (thread text, n serial, added bytea, PRIMARY KEY (thread, n))"
        )
        yield


async def history(thread: str) -> Any:
    runs = await app.state.pool.fetch("SELECT added FROM runs WHERE thread = $1 ORDER BY n", thread)
    return [message for (added,) in runs for message in messages.ModelMessagesTypeAdapter.validate_json(added)]


async def deltas(thread: str, message: str) -> AsyncIterator[str]:
    async with agent.run_stream_events(message, message_history=await history(thread)) as events:
        async for event in events:
            match event:
                case messages.PartStartEvent(part=messages.TextPart(content=text)):
                    yield text
                case messages.PartDeltaEvent(delta=messages.TextPartDelta(content_delta=text)):
                    yield text
                case AgentRunResultEvent(result=result):
                    added = result.new_messages_json()
                    await app.state.pool.execute("INSERT INTO runs (thread, added) VALUES ($1, $2)", thread, added)


app = serve(lifespan, deltas, history)
