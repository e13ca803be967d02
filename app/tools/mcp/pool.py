"""What equal `MCPServer`s share: their tools, and one connection on each event loop."""

import asyncio
import contextvars
import threading
from importlib import import_module
from typing import TYPE_CHECKING
from weakref import WeakSet, WeakValueDictionary

from .catalog import Catalog
from .options import Options

if TYPE_CHECKING:
    from .connection import Connection

MIN_ANSWER_TIME = 60  # seconds for a handshake or a listing, however short the tools' timeout

_lock = threading.Lock()
_servers: "WeakValueDictionary[Options, SharedServer]" = WeakValueDictionary()  # an open connection keeps its own


def shared_server(options: Options) -> "SharedServer":
    with _lock:
        return _servers.get(options) or _servers.setdefault(options, SharedServer(options))


async def close_connections() -> None:
    """Close every MCP connection of the running loop. For a runtime that is closing."""
    with _lock:
        servers = list(_servers.values())
    await asyncio.gather(*(server.close() for server in servers))


class SharedServer:
    def __init__(self, options: Options) -> None:
        self._options = options
        self.catalog = Catalog(options, self.connection)
        self._kept: dict[asyncio.AbstractEventLoop, _KeptConnection] = {}

    async def connection(self, holder: object | None = None) -> "Connection":
        """It stays open while a `holder` lives and has not let go, and after that until it is idle."""
        loop = asyncio.get_running_loop()
        if loop not in self._kept:
            # This takes over a second, in which other runs should go on.
            await asyncio.to_thread(import_module, ".connection", __package__)
        while (kept := self._kept.get(loop)) and kept.is_closing:
            await kept.close()
            self._forget(loop, kept)
        if not kept:
            from .connection import Connection

            options = self._options
            connection = Connection(options.target, options.timeout + MIN_ANSWER_TIME, self.catalog.adopt)
            made = kept = self._kept[loop] = _KeptConnection(connection, options.idle_timeout)
            connection.task.add_done_callback(lambda _: self._forget(loop, made))
        if holder is not None:
            kept.holders.add(holder)
        return kept.connection

    def _forget(self, loop: asyncio.AbstractEventLoop, kept: "_KeptConnection") -> None:
        if self._kept.get(loop) is kept:
            del self._kept[loop]

    async def release(self, holder: object) -> None:
        """The last holder closes the connection, unless a call is under way."""
        if kept := self._kept.get(asyncio.get_running_loop()):
            kept.holders.discard(holder)
            if not (kept.holders or kept.connection.calls):
                await kept.close()

    async def close(self) -> None:
        if kept := self._kept.get(asyncio.get_running_loop()):
            await kept.close()


class _KeptConnection:
    """A connection, and what keeps it open."""

    def __init__(self, connection: "Connection", idle_timeout: float) -> None:
        self.connection = connection
        self.holders: WeakSet[object] = WeakSet()
        self._idle_timeout = idle_timeout
        self._look_again_in(idle_timeout)
        connection.task.add_done_callback(lambda _: self._timer.cancel())

    @property
    def is_closing(self) -> bool:
        return self.connection.task.done() or bool(self.connection.task.cancelling())

    async def close(self) -> None:
        self._stop()
        await asyncio.wait([self.connection.task])

    def _stop(self) -> None:
        if not self.is_closing:  # a second cancel would interrupt the stopping of its child
            self.connection.task.cancel()

    def _look_again_in(self, seconds: float) -> None:
        self._timer = asyncio.get_running_loop().call_later(seconds, self._stop_if_idle, context=contextvars.Context())

    def _stop_if_idle(self) -> None:
        idle = 0 if self.holders else self.connection.idle_seconds
        if idle < self._idle_timeout:
            self._look_again_in(self._idle_timeout - idle)
        else:
            self._stop()
