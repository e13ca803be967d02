"""The ways to reach an MCP server. Importing this module imports `mcp`."""

import asyncio
import inspect
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from functools import partial
from typing import Any, Literal, NamedTuple
from urllib.parse import urlsplit

import anyio
import httpx2
from mcp import StdioServerParameters, stdio_client
from mcp.client.oauth import BearerAuth
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from .options import Address, Stdio

log = logging.getLogger("treadle.tools")

CONNECT_SECONDS = 10
MAX_EVENT_BYTES = 64 * 2**20

OnClosed = Callable[[], None]  # called by a transport that sees the server go away


class Transport(NamedTuple):
    open: Callable[[OnClosed], AbstractAsyncContextManager[Any]]
    mode: Literal["auto", "legacy"] = "auto"


class WrongTransport(Exception):
    """The server's answer is one that the protocol names as a sign to try its other HTTP transport."""


def transports_to(target: Address | Stdio) -> list[Transport]:
    """In the order in which to try them."""
    if isinstance(target, Stdio):
        return [Transport(partial(_over_stdio, target))]
    both = [Transport(partial(_over_http, target)), Transport(partial(_over_sse, target), "legacy")]
    return both[::-1] if urlsplit(target.url).path.rstrip("/").endswith("/sse") else both


@asynccontextmanager
async def _over_stdio(stdio: Stdio, on_closed: OnClosed) -> AsyncIterator[Any]:
    process = StdioServerParameters(command=stdio.command, args=list(stdio.args), env=dict(stdio.env), cwd=stdio.cwd)
    async with stdio_client(process) as streams, _watched(streams, on_closed) as watched:
        yield watched


@asynccontextmanager
async def _over_http(address: Address, on_closed: OnClosed) -> AsyncIterator[Any]:
    async with (
        _http_client(address) as http,
        http,
        streamable_http_client(
            address.url, http_client=http, max_sse_event_size=MAX_EVENT_BYTES, keep_open_on_network_error=True
        ) as streams,
    ):
        yield streams


@asynccontextmanager
async def _over_sse(address: Address, on_closed: OnClosed) -> AsyncIterator[Any]:
    async with (
        _http_client(address) as http,
        asyncio.timeout(CONNECT_SECONDS) as opening,  # some other stream would never name an endpoint
        sse_client(address.url, httpx_client_factory=lambda *_, **__: http, max_sse_event_size=MAX_EVENT_BYTES) as raw,
        _watched(raw, on_closed) as streams,
    ):
        opening.reschedule(None)
        yield streams


@asynccontextmanager
async def _http_client(address: Address) -> AsyncIterator[httpx2.AsyncClient]:
    """One that is not yet open. A failure is told by its status: the SDK's errors have none, or the whole URL."""
    status = 0

    async def note(response: httpx2.Response) -> None:
        nonlocal status
        if response.url.netloc == httpx2.URL(address.url).netloc:
            status = response.status_code
        if response.status_code in (401, 403) and not address.auth:
            log.warning("The MCP server at %s answers %d. Check its headers, or give it auth=.", address.label, status)

    timeout = httpx2.Timeout(None, connect=CONNECT_SECONDS)  # each tool has its own
    try:
        yield httpx2.AsyncClient(
            headers=dict(address.headers), auth=_auth(address.auth), timeout=timeout, event_hooks={"response": [note]}
        )
    except Exception as error:
        if status in (400, 404, 405):
            raise WrongTransport(f"it answers {status}. Check the url's path.") from error
        if isinstance(first_cause(error), httpx2.HTTPStatusError):
            raise ConnectionError(f"it answers {status}.") from None
        raise


def _auth(auth: Any) -> httpx2.Auth | None:
    if auth is None or isinstance(auth, httpx2.Auth):
        return auth

    async def token() -> Any:
        value = auth() if inspect.iscoroutinefunction(auth) else await asyncio.to_thread(auth)
        return await value if inspect.isawaitable(value) else value

    return BearerAuth(token, allow_insecure_http=True)  # as with headers, the url is its author's choice


@asynccontextmanager
async def _watched(streams: Any, on_closed: OnClosed) -> AsyncIterator[Any]:
    """The client does not say when its server's stream ends, so messages pass through here, where that shows."""
    from_server, to_server = streams
    relayed, incoming = anyio.create_memory_object_stream[Any]()

    async def relay() -> None:
        with relayed, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            async for message in from_server:
                await relayed.send(message)
            on_closed()

    with relayed, incoming:
        async with anyio.create_task_group() as group:
            group.start_soon(relay)
            yield incoming, to_server
            group.cancel_scope.cancel()


def first_cause(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
