"""The HTTP client under the SDKs: httpx2's interface, straight on aiohttp.

The SDKs' own aiohttp client passes every read through five generators, and every request through layers for cookies,
redirects and logging. This one hands over aiohttp's response, in the extension "answer", so a delta costs one `await`.
"""

from functools import cache, partial
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import httpx2

_CONNECT_SECONDS = 10
_MAX_ERROR_BYTES = 64 * 1024

_ssl_context = cache(httpx2.create_ssl_context)


class HttpClient(httpx2.AsyncClient):
    def __init__(self, base_url: str) -> None:
        super().__init__(transport=httpx2.AsyncBaseTransport(), trust_env=False)
        self._parsed = cache(httpx2.URL)
        secure = base_url.lower().startswith("https")
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=_ssl_context() if secure else True),
            timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            proxy=_proxy_for(base_url),
        )

    def build_request(self, method: str, url: httpx2.URL | str, **parts: Any) -> httpx2.Request:
        return httpx2.Request(
            method, self._parsed(url), params=parts.get("params"), headers=parts["headers"], content=parts["content"]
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
        headers = request.headers.multi_items()
        post = partial(
            self._session.post, str(request.url), data=request.content, headers=headers, allow_redirects=False
        )
        try:
            return await post()
        except aiohttp.ClientConnectorError:
            raise
        except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError):
            # The server closed a kept connection just as we used it, as llama.cpp does after every stream.
            return await post()

    async def aclose(self) -> None:
        await self._session.close()


def _proxy_for(url: str) -> str | None:
    """Read once: aiohttp's `trust_env` would look in a thread on every request."""
    parts = urlsplit(url)
    if parts.hostname in ("localhost", "127.0.0.1", "::1") or proxy_bypass(parts.netloc):
        return None
    proxy = getproxies().get(parts.scheme)
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy
