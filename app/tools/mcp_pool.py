"""What equal `MCPServer`s share: their tools, and one connection on each event loop."""

import asyncio
import contextvars
import threading
from importlib import import_module
from typing import TYPE_CHECKING
from weakref import WeakSet, WeakValueDictionary

from .mcp_catalog import Catalog
from .mcp_options import Options

if TYPE_CHECKING:
    from .mcp_connection import Connection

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
        self._leases: dict[asyncio.AbstractEventLoop, _Lease] = {}

    async def connection(self, holder: object | None = None) -> "Connection":
        """It stays open while a `holder` lives and has not let go, and after that until it is idle."""
        loop = asyncio.get_running_loop()
        if loop not in self._leases:
            # This takes over a second, in which other runs should go on.
            await asyncio.to_thread(import_module, ".mcp_connection", __package__)
        while (lease := self._leases.get(loop)) and lease.is_closing:
            await lease.close()
            self._forget(loop, lease)
        if not lease:
            from .mcp_connection import Connection

            options = self._options
            connection = Connection(options.target, options.timeout + MIN_ANSWER_TIME, self.catalog.adopt)
            made = lease = self._leases[loop] = _Lease(connection, options.idle_timeout)
            connection.task.add_done_callback(lambda _: self._forget(loop, made))
        if holder is not None:
            lease.holders.add(holder)
        return lease.connection

    def _forget(self, loop: asyncio.AbstractEventLoop, lease: "_Lease") -> None:
        if self._leases.get(loop) is lease:
            del self._leases[loop]

    async def release(self, holder: object) -> None:
        """The last holder closes the connection, unless a call is under way."""
        if lease := self._leases.get(asyncio.get_running_loop()):
            lease.holders.discard(holder)
            if not (lease.holders or lease.connection.calls):
                await lease.close()

    async def close(self) -> None:
        if lease := self._leases.get(asyncio.get_running_loop()):
            await lease.close()


class _Lease:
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
