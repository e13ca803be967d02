"""The least server that a library without one needs."""

import json
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Annotated, Any

from fastapi import Body, FastAPI
from sse_starlette import EventSourceResponse


def serve(
    lifespan: Any, deltas: Callable[[str, str], AsyncIterator[str]], read: Callable[[str], Awaitable[Any]]
) -> FastAPI:
    app = FastAPI(lifespan=lifespan)
    app.get("/threads/{thread}")(read)

    @app.post("/threads/{thread}/runs")
    async def run(thread: str, message: Annotated[str, Body(embed=True)]) -> EventSourceResponse:
        return EventSourceResponse(json.dumps(delta) async for delta in deltas(thread, message))

    return app
