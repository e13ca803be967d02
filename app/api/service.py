"""The runtime's life inside an ASGI app."""

import asyncio
import contextvars
import signal
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress

from ..agent.spec import AgentSpec
from ..service.runtime import Runtime, open_runtime
from ..settings import Settings
from ..store import secrets
from .auth import Access
from .links import Signer

SIGNAL_POLL_SECONDS = 0.1


def _server_is_stopping() -> bool:
    """uvicorn ends the lifespan only after its last request, and requests wait for runs. So we go by its signal."""
    server = getattr(signal.getsignal(signal.SIGTERM), "__self__", None)
    return bool(getattr(server, "should_exit", False))


class Service:
    """Starts with the app's lifespan; or with its first request, since a mounted app is given no lifespan."""

    runtime: Runtime
    signer: Signer

    def __init__(self, settings: Settings, agents: Mapping[str, AgentSpec], access: Access) -> None:
        self.settings, self.agents, self.access = settings, agents, access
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
            async with open_runtime(self.settings, self.agents) as self.runtime:
                async with self.runtime.database.transaction() as db:
                    self.signer = Signer(await secrets.get_or_create(db, "links"), self.settings.link_seconds)
                self._started.set()
                await self._until_stopping()
                await self.runtime.drain()
                await self._stop.wait()
        finally:
            self._started.set()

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
