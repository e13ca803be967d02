"""Large JSON bodies, which take several times their size in memory, wait on disk and are parsed in turn."""

import asyncio
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from typing import cast

from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..core.fairness import FairSemaphore
from ..core.files import setting_aside

LARGE_BYTES = 2**21
AT_ONCE, AT_ONCE_FOR_EACH_USER = 2, 1
_PLACES, _HELD = "treadle.body_places", "treadle.body_held"


class LargeBodies:
    """Keeps the places, and takes a request's place back when its response starts, if not before."""

    def __init__(self, app: ASGIApp) -> None:
        self._app, self._places = app, FairSemaphore(AT_ONCE, AT_ONCE_FOR_EACH_USER)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        def releasing(message: Message) -> Awaitable[None]:
            return release_and_send(message) if held else send(message)

        async def release_and_send(message: Message) -> None:
            await release_body(scope)
            await send(message)

        held: list[AsyncExitStack] = []
        scope[_PLACES], scope[_HELD] = self._places, held
        try:
            await self._app(scope, receive, releasing)
        finally:
            await release_body(scope)


async def read_body(request: Request, user: str) -> bytes:
    """A large body gets its place only once it has all arrived, so that a slow sender keeps nobody waiting."""
    chunks, start = request.stream(), bytearray()
    async for chunk in chunks:
        start += chunk
        if len(start) > LARGE_BYTES:
            break
    else:
        return bytes(start)
    with setting_aside("body"), tempfile.TemporaryFile() as spool:
        await asyncio.to_thread(spool.write, start)
        start.clear()
        async for chunk in chunks:
            await asyncio.to_thread(spool.write, chunk)
        request.scope[_HELD].append(held := AsyncExitStack())
        await held.enter_async_context(request.scope[_PLACES].place(user))
        body = bytearray(spool.tell())  # unlike bytes, it can be emptied while FastAPI still refers to it
        held.callback(body.clear)
        spool.seek(0)
        await asyncio.to_thread(spool.readinto, body)
        return cast(bytes, body)


def on_release(scope: Scope, forget: Callable[[], object]) -> None:
    """If the body is large, call `forget` to drop something that was made from it."""
    for held in scope[_HELD]:
        held.callback(forget)


async def release_body(scope: Scope) -> None:
    """Free a large body's memory, and give its place to the next."""
    while scope[_HELD]:
        await scope[_HELD].pop().aclose()
