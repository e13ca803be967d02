"""One connection to an MCP server, kept up by a task of its own. Importing this module imports `mcp`."""

import asyncio
import contextvars
import logging
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
from mcp import Client, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from ..core.errors import ToolError
from ..core.records import JsonObject
from .context import ToolContext
from .outcome import OUTCOME_UNKNOWN

log = logging.getLogger("treadle.tools")

FIRST_WAIT = 10  # seconds for which model calls wait for the first listing
LISTING_LIFE = 5
FIRST_BACKOFF, MAX_BACKOFF = 0.25, 15
MAX_PAGES = 1_000
MAX_EVENT_BYTES = 64 * 2**20

# A transport is given a function to call if it sees the server go away.
Transport = Callable[[Callable[[], None]], AbstractAsyncContextManager[Any]]


@asynccontextmanager
async def over_http(url: str, headers: Mapping[str, str], on_closed: Callable[[], None]) -> AsyncIterator[Any]:
    async def explain_refusal(response: httpx2.Response) -> None:
        if response.status_code in (401, 403):  # the client's own error leaves the status out
            log.warning("The MCP server at %s answers %d. Check its headers.", response.url.host, response.status_code)

    timeout = httpx2.Timeout(None, connect=10)  # each tool has its own
    async with (
        httpx2.AsyncClient(headers=headers, timeout=timeout, event_hooks={"response": [explain_refusal]}) as http,
        streamable_http_client(
            url, http_client=http, max_sse_event_size=MAX_EVENT_BYTES, keep_open_on_network_error=True
        ) as streams,
    ):
        yield streams


@asynccontextmanager
async def over_stdio(process: JsonObject, on_closed: Callable[[], None]) -> AsyncIterator[Any]:
    """The client does not say when its child exits, so messages pass through here, where their end shows."""
    relayed, incoming = anyio.create_memory_object_stream[Any]()

    async def relay() -> None:
        with relayed, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            async for message in from_child:
                await relayed.send(message)
            on_closed()

    with relayed, incoming:
        async with (
            stdio_client(StdioServerParameters(**process)) as (from_child, to_child),
            anyio.create_task_group() as group,
        ):
            group.start_soon(relay)
            yield incoming, to_child
            group.cancel_scope.cancel()


class Connection:
    """Connects, lists, and reconnects with backoff until it is closed. Only tool calls ever wait for a reconnect."""

    def __init__(
        self, label: str, transport: Transport, timeout: float, on_listing: Callable[[list[types.Tool]], None]
    ) -> None:
        self._label = label
        self._transport = transport
        self._timeout = timeout
        self._on_listing = on_listing
        self._client: Client | None = None  # set while the server is believed to be there
        self._calls = 0
        self._started = self._listed = time.monotonic()
        self._wake = asyncio.Event()
        self._first_verdict = self._verdict = asyncio.Event()  # set, then replaced, at each success or failure
        # An empty context, or the task would carry the ids of whichever run came first.
        self.task = asyncio.create_task(self._keep_up(), name=f"MCP {label}", context=contextvars.Context())

    async def freshen(self) -> None:
        """Wait for the very first listing. Later ones are made in the background."""
        if not self._first_verdict.is_set():
            await _wait(self._first_verdict, self._started + FIRST_WAIT - time.monotonic())
        elif self._client and time.monotonic() - self._listed > LISTING_LIFE:
            self._listed = time.monotonic()
            self._wake.set()

    async def call(
        self, name: str, arguments: JsonObject, context: ToolContext, *, repeatable: bool, vet: Callable[[], None]
    ) -> types.CallToolResult:
        """Call a tool. `vet` may refuse before each send, since a reconnect can bring a new listing."""

        async def on_progress(progress: float, total: float | None, message: str | None) -> None:
            context.progress(progress, total, message)

        may_resend = True
        while True:
            client = await self._reach()
            vet()
            self._calls += 1
            try:
                return await client.call_tool(name, arguments, progress_callback=on_progress)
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
                self._calls -= 1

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
        backoff = FIRST_BACKOFF
        try:
            while not self.task.cancelling():
                began = time.monotonic()
                try:
                    await self._serve()
                except Exception as error:
                    if self.task.cancelling():
                        return
                    if time.monotonic() - began > MAX_BACKOFF and self._listed > began:
                        backoff = FIRST_BACKOFF  # it had been working
                    level = logging.WARNING if backoff == FIRST_BACKOFF else logging.DEBUG
                    log.log(level, "The MCP server %s is unavailable: %s", self._label, _cause(error))
                self._wake.clear()
                self._decide(None)
                await _wait(self._wake, backoff)
                backoff = min(backoff * 2, MAX_BACKOFF)
        finally:
            self._decide(None)

    async def _serve(self) -> None:
        """Hold one session, listing again whenever woken, until the server fails."""
        async with Client(
            self._transport(self._doubt),
            read_timeout_seconds=self._timeout,
            cache=None,
            validate_tool_results=False,  # a write that happened is no error, whatever the shape of its result
        ) as client:
            while True:
                self._wake.clear()
                try:
                    self._on_listing(await _list_tools(client))
                except Exception:
                    # A routine listing that fails is no reason to cut off calls that are running.
                    if not (self._client and self._calls):
                        self._client = None
                        raise
                self._listed = time.monotonic()
                self._decide(client)
                await self._wake.wait()


async def _list_tools(client: Client) -> list[types.Tool]:
    tools, cursor, asked = [], None, set[str | None]()
    for _ in range(MAX_PAGES):
        asked.add(cursor)
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        # Only `None` is the end. A server that means its empty cursor as one leads back to a page that was read.
        if (cursor := page.next_cursor) in asked:
            return tools
    raise ValueError(f"its list of tools does not end after {MAX_PAGES:,} pages")


def _never_arrived(error: MCPError) -> bool:
    cause = error.__cause__
    # A failed GET is an attempt to resume the answer to a call that did arrive.
    unsent = isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout) and cause.request.method == "POST"
    return unsent or isinstance(error, SessionNotFoundError)


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return f"{type(error).__name__}: {error}"


async def _wait(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
