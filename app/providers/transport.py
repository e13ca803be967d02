"""Carries the SDKs' requests over aiohttp.

Their own aiohttp transport passes every read through five generators. This one hands over aiohttp's response, in the
extension "answer", so that a delta costs one `await`.
"""

from functools import cache, partial
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import httpx2

_CONNECT_SECONDS = 10
_MAX_ERROR_BYTES = 64 * 1024

_ssl_context = cache(httpx2.create_ssl_context)


class Transport(httpx2.AsyncBaseTransport):
    def __init__(self, url: str, timeout: float) -> None:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=_ssl_context() if url.lower().startswith("https") else True),
            timeout=aiohttp.ClientTimeout(sock_connect=min(_CONNECT_SECONDS, timeout), sock_read=timeout),
            cookie_jar=aiohttp.DummyCookieJar(),
            proxy=_proxy_for(url),
        )

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        headers = dict(request.headers.items())
        del headers["accept-encoding"]  # aiohttp does the decoding, so it says what it can decode
        url = request.url.copy_with(userinfo=b"") if request.url.userinfo else request.url
        try:
            answer = await self._post(str(url), headers, request.content)
            if answer.status < 300:
                return httpx2.Response(answer.status, stream=httpx2.ByteStream(b""), extensions={"answer": answer})
            async with answer:
                body = b""
                while len(body) < _MAX_ERROR_BYTES and (chunk := await answer.content.readany()):
                    body += chunk
        except (aiohttp.ClientError, OSError) as error:
            raise httpx2.TransportError(type(error).__name__) from error
        waits = [(name, value) for name, value in answer.raw_headers if name.lower().startswith(b"retry-after")]
        return httpx2.Response(answer.status, headers=waits, content=body)

    async def _post(self, url: str, headers: dict[str, str], body: bytes) -> aiohttp.ClientResponse:
        post = partial(self._session.post, url, data=body, headers=headers, allow_redirects=False)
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
