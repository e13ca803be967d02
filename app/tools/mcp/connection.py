"""One connection to an MCP server, kept up by a task of its own. Importing this module imports `mcp`."""

import asyncio
import contextvars
import logging
import time
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress

import httpx2
from mcp import Client, types
from mcp.client.oauth import OAuthError
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from ...core.backoff import Backoff
from ...core.errors import ToolError
from ...core.records import JsonObject
from ..context import ToolContext
from ..outcome import OUTCOME_UNKNOWN
from .listing import ListingRepair, list_tools
from .options import Address, Stdio
from .transports import Transport, WrongTransport, first_cause, transports_to

log = logging.getLogger("treadle.tools")

FIRST_WAIT = 10  # seconds for which model calls wait for the first listing
LISTING_LIFE = 5
BACKOFF = Backoff(first=0.25, longest=15)


class Connection:
    """Connects, lists, and reconnects with backoff until it is closed. Only tool calls ever wait for a reconnect."""

    def __init__(self, target: Address | Stdio, timeout: float, on_listing: Callable[[list[types.Tool]], None]) -> None:
        self._label = target.label
        self._transports = transports_to(target)
        self._repair = ListingRepair(target.label)
        self._timeout = timeout
        self._on_listing = on_listing
        self._client: Client | None = None  # set while the server is believed to be there
        self.calls = 0  # under way, or waiting for a reconnect
        self._sent = 0
        self._started = self._listed = self._used = time.monotonic()
        self._wake = asyncio.Event()
        self._first_verdict = self._verdict = asyncio.Event()  # set, then replaced, at each success or failure
        # An empty context, or the task would carry the ids of whichever run came first.
        self.task = asyncio.create_task(self._keep_up(), name=f"MCP {target.label}", context=contextvars.Context())

    @property
    def idle_seconds(self) -> float:
        return 0 if self.calls else time.monotonic() - self._used

    async def freshen(self) -> None:
        """Wait for the very first listing. Later ones are made in the background."""
        self._used = time.monotonic()
        if not self._first_verdict.is_set():
            await _wait(self._first_verdict, self._started + FIRST_WAIT - time.monotonic())
        elif self._client and time.monotonic() - self._listed > LISTING_LIFE:
            self._listed = time.monotonic()
            self._wake.set()

    async def call(
        self, name: str, arguments: JsonObject, context: ToolContext, *, repeatable: bool, vet: Callable[[], None]
    ) -> types.CallToolResult:
        """Call a tool. `vet` may refuse before each send, since a reconnect can bring a new listing."""
        self.calls += 1
        try:
            return await self._call(name, arguments, context, repeatable, vet)
        finally:
            self.calls -= 1
            self._used = time.monotonic()

    async def _call(
        self, name: str, arguments: JsonObject, context: ToolContext, repeatable: bool, vet: Callable[[], None]
    ) -> types.CallToolResult:
        async def on_progress(progress: float, total: float | None, message: str | None) -> None:
            context.progress(progress, total, message)

        may_resend = True
        while True:
            client = await self._reach()
            vet()
            self._sent += 1
            try:
                return await client.call_tool(name, arguments, progress_callback=on_progress)
            except OAuthError as error:  # the call was refused, or never sent
                log.warning("The MCP server %s could not be authorized with: %s", self._label, error)
                raise ToolError("The call was not made, because the MCP server needs authorization.") from error
            except MCPError as error:
                if client is self._client:
                    self._doubt()
                lost = isinstance(error, ConnectionClosedError | SessionNotFoundError)
                harmless = repeatable or _never_arrived(error)
                if not (lost and harmless and may_resend):
                    cause = "The connection was lost" if lost else error.message.rstrip(".")
                    refused = error.code in (types.INVALID_PARAMS, types.METHOD_NOT_FOUND)
                    text = f"The call to the MCP server failed: {cause}."
                    raise ToolError(text if harmless or refused else f"{text} {OUTCOME_UNKNOWN}") from error
                may_resend = False
            finally:
                self._sent -= 1

    async def _reach(self) -> Client:
        # An attempt that was already under way may have begun before the server came back.
        for _ in range(2):
            if not self._client and not self.task.done():
                self._wake.set()
                await self._verdict.wait()
        if not self._client:
            raise ToolError("The MCP server cannot be reached. Try again later.")
        return self._client

    def _doubt(self) -> None:
        """Hold calls back until the server has answered a listing."""
        self._client = None
        self._wake.set()

    def _decide(self, client: Client | None) -> None:
        self._client = client
        self._verdict.set()
        self._verdict = asyncio.Event()

    async def _keep_up(self) -> None:
        failures = 0  # in a row
        try:
            while not self.task.cancelling():
                began = time.monotonic()
                try:
                    await self._serve()
                except Exception as error:
                    if self.task.cancelling():
                        return
                    if time.monotonic() - began > BACKOFF.longest and self._listed > began:
                        failures = 0  # it had been working
                    level = logging.DEBUG if failures else logging.WARNING
                    log.log(level, "The MCP server %s is unavailable: %s", self._label, _cause(error))
                self._wake.clear()
                self._decide(None)
                failures += 1
                await _wait(self._wake, BACKOFF.after(failures))
        finally:
            self._decide(None)

    async def _serve(self) -> None:
        """Hold one session, listing again whenever woken, until the server fails."""
        async with AsyncExitStack() as stack:
            client = await self._connect(stack)
            while True:
                self._wake.clear()
                try:
                    self._on_listing(await list_tools(client))
                except Exception:
                    # A routine listing that fails is no reason to cut off calls that are running.
                    if not (self._client and self._sent):
                        self._client = None
                        raise
                self._listed = time.monotonic()
                self._decide(client)
                await self._wake.wait()

    async def _connect(self, stack: AsyncExitStack) -> Client:
        *earlier, last = self._transports
        for transport in earlier:
            with suppress(WrongTransport):
                return await stack.enter_async_context(self._client_over(transport))
        return await stack.enter_async_context(self._client_over(last))

    def _client_over(self, transport: Transport) -> Client:
        return Client(
            transport.open(self._doubt),
            mode=transport.mode,
            read_timeout_seconds=self._timeout,
            cache=None,
            middleware=[self._repair],
            validate_tool_results=False,  # a write that happened is no error, whatever the shape of its result
        )


def _never_arrived(error: MCPError) -> bool:
    cause = error.__cause__
    # A failed GET is an attempt to resume the answer to a call that did arrive.
    unsent = isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout) and cause.request.method == "POST"
    return unsent or isinstance(error, SessionNotFoundError)


def _cause(error: BaseException) -> str:
    error = first_cause(error)
    return f"{type(error).__name__}: {error}"


async def _wait(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
