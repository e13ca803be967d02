"""The HTTP client under the SDKs: httpx2's interface, straight on aiohttp.

The SDKs' own aiohttp client passes every read through five generators, and every request through layers for cookies,
redirects and logging. This one hands over aiohttp's response, in the extension "answer", so a delta costs one `await`.
"""

import asyncio
from collections.abc import AsyncGenerator
from functools import cache, partial
from typing import Any, ClassVar
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import httpx2

_CONNECT_SECONDS = 10
_MAX_ERROR_BYTES = 64 * 1024

_ssl_context = cache(httpx2.create_ssl_context)


class Pool:
    """The connections of one event loop, which all models share."""

    _of_loop: ClassVar[dict[asyncio.AbstractEventLoop, "Pool"]] = {}

    def __init__(self) -> None:
        self.calls = 0  # in progress
        self.session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        self._life = self._live(asyncio.get_running_loop())

    @classmethod
    async def current(cls) -> "Pool":
        if not (pool := cls._of_loop.get(asyncio.get_running_loop())):
            for closed in [loop for loop in list(cls._of_loop) if loop.is_closed()]:  # by hand, with no clean-up
                cls._of_loop.pop(closed, None)
            pool = cls()
            await anext(pool._life)
        return pool

    @classmethod
    async def close_if_idle(cls) -> None:
        if (pool := cls._of_loop.get(asyncio.get_running_loop())) and not pool.calls:
            await pool._life.aclose()

    async def _live(self, loop: asyncio.AbstractEventLoop) -> AsyncGenerator[None]:
        """A loop closes its open generators as it ends, so no pool outlives its loop."""
        self._of_loop[loop] = self
        try:
            yield
        finally:
            del self._of_loop[loop]
            await self.session.close()


class HttpClient(httpx2.AsyncClient):
    """It holds no connections of its own, so it may be used from any event loop."""

    def __init__(self, base_url: str) -> None:
        super().__init__(transport=httpx2.AsyncBaseTransport(), trust_env=False)
        self._parsed = cache(httpx2.URL)
        self._route: dict[str, Any] = {"proxy": _proxy_for(base_url), "allow_redirects": False}
        if base_url.startswith("https"):
            self._route["ssl"] = _ssl_context()

    def build_request(self, method: str, url: httpx2.URL | str, **parts: Any) -> httpx2.Request:
        body = httpx2.ByteStream(parts["content"])  # as a stream it gets no Host or length, which aiohttp adds
        return httpx2.Request(
            method, self._parsed(url), params=parts.get("params"), headers=parts["headers"], stream=body
        )

    async def send(self, request: httpx2.Request, **_: Any) -> httpx2.Response:
        try:
            answer = await self._post(request)
            if answer.status < 300:
                return httpx2.Response(
                    answer.status, stream=httpx2.ByteStream(b""), request=request, extensions={"answer": answer}
                )
            async with answer:
                body = b""
                while len(body) < _MAX_ERROR_BYTES and (chunk := await answer.content.readany()):
                    body += chunk
        except (aiohttp.ClientError, OSError) as error:
            raise httpx2.TransportError(type(error).__name__) from error
        waits = [(name, value) for name, value in answer.raw_headers if name.lower().startswith(b"retry-after")]
        return httpx2.Response(answer.status, headers=waits, content=body, request=request)

    async def _post(self, request: httpx2.Request) -> aiohttp.ClientResponse:
        session, headers = (await Pool.current()).session, request.headers.multi_items()
        post = partial(session.post, str(request.url), data=request.read(), headers=headers, **self._route)
        try:
            return await post()
        except aiohttp.ClientConnectorError:
            raise
        except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError):
            # The server closed a kept connection just as we used it, as llama.cpp does after every stream.
            return await post()


def _proxy_for(url: str) -> str | None:
    """Read once: aiohttp's `trust_env` would look in a thread on every request."""
    parts = urlsplit(url)
    if parts.hostname in ("localhost", "127.0.0.1", "::1") or proxy_bypass(parts.netloc):
        return None
    proxy = getproxies().get(parts.scheme)
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy
