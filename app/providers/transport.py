"""Connections to providers. They hold no key, so all the models of an event loop share them."""

import asyncio
from collections.abc import AsyncGenerator, Mapping
from functools import cache, lru_cache, partial
from ssl import SSLContext
from typing import Any, ClassVar
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

_CONNECT_SECONDS = 10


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


async def post(url: str, headers: Mapping[str, str], content: bytes) -> aiohttp.ClientResponse:
    """The answer, whatever its status, with its body still to be read."""
    send = partial(
        (await Pool.current()).session.post,
        URL(url, encoded=True),  # a signature covers the address exactly as it is written
        data=content,
        headers=headers,
        **_way_to(url),
    )
    try:
        return await send()
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError):
        # The server closed a kept connection just as we used it, as llama.cpp does after every stream.
        return await send()


async def get(url: str) -> bytes:
    async with (await Pool.current()).session.get(url, raise_for_status=True, **_way_to(url)) as answer:
        return await answer.read()


def _way_to(url: str) -> dict[str, Any]:
    scheme, _, server = url.split("/", 3)[:3]
    tls = ssl_context() if scheme == "https:" else True
    return {"allow_redirects": False, "proxy": _proxy_for(f"{scheme}//{server}"), "ssl": tls}


@cache
def ssl_context() -> SSLContext:
    """It trusts the certificates that the vendors' SDKs do."""
    import httpx2

    return httpx2.create_ssl_context()


@lru_cache(maxsize=256)
def _proxy_for(url: str) -> str | None:
    """Read once: aiohttp's `trust_env` would look in a thread on every request."""
    parts = urlsplit(url)
    if parts.hostname in ("localhost", "127.0.0.1", "::1") or proxy_bypass(parts.netloc):
        return None
    proxy = getproxies().get(parts.scheme)
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy
