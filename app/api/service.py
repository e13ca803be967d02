"""The runtime's life inside an ASGI app."""

import asyncio
import contextvars
import inspect
import signal
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from dataclasses import replace
from typing import Any

from ..service.runtime import Runtime, Setup, open_runtime
from ..settings import Settings
from .auth import Access
from .links import Signer

SIGNAL_POLL_SECONDS = 0.1

Lifespan = Callable[..., Any]
"""As FastAPI takes one: from the app to an async context manager. What that yields is `ctx.deps`."""


def _server_is_stopping() -> bool:
    """uvicorn ends the lifespan only after its last request, and requests wait for runs. So we go by its signal."""
    server = getattr(signal.getsignal(signal.SIGTERM), "__self__", None)
    return bool(getattr(server, "should_exit", False))


class Service:
    """Starts with the app's lifespan; or with its first request, since a mounted app is given no lifespan."""

    runtime: Runtime
    signer: Signer

    def __init__(self, settings: Settings, setup: Setup, access: Access, lifespan: Lifespan | None = None) -> None:
        self.settings, self.setup, self.agents, self.access = settings, setup, setup.agents, access
        self.users_lifespan = lifespan
        self.app: object = None
        self._life: asyncio.Task[None] | None = None

    async def start(self) -> None:
        if not self._life or self._life.done():
            self._started, self._stop = asyncio.Event(), asyncio.Event()
            self._life = asyncio.create_task(self._live(), context=contextvars.Context())
        if not self._started.is_set():
            life = self._life
            await self._started.wait()
            if life.done():
                life.result()

    async def _live(self) -> None:
        try:
            async with (
                self.open_deps() as deps,
                open_runtime(self.settings, replace(self.setup, deps=deps)) as self.runtime,
            ):
                self.signer = Signer(self.runtime.link_secret, self.settings.link_seconds)
                self._started.set()
                await self._until_stopping()
                await self.runtime.drain()
                await self._stop.wait()
        finally:
            self._started.set()

    def open_deps(self) -> AbstractAsyncContextManager[Any]:
        """The user's lifespan. It opens before any run is taken up, and closes after the last is handed over."""
        if not (lifespan := self.users_lifespan):
            return nullcontext()
        opener = asynccontextmanager(lifespan) if inspect.isasyncgenfunction(lifespan) else lifespan
        return opener(self.app) if inspect.signature(lifespan).parameters else opener()

    async def _until_stopping(self) -> None:
        while not (_server_is_stopping() or self._stop.is_set()):
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stop.wait(), SIGNAL_POLL_SECONDS)

    @asynccontextmanager
    async def lifespan(self, _app: object) -> AsyncIterator[None]:
        await self.start()
        try:
            yield
        finally:
            self._stop.set()
            if self._life:
                await self._life
