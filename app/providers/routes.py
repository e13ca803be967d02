"""The way to a provider that wants only a key. No SDK is needed for that, and each takes tens of megabytes."""

from base64 import b64encode
from collections.abc import Mapping
from typing import Protocol
from urllib.parse import parse_qsl, unquote, urlsplit, urlunsplit

import aiohttp
from yarl import URL

from ..core.records import JsonObject
from .access import Access
from .transport import post
from .writing import to_wire

_HEADERS = {"content-type": "application/json", "accept": "application/json", "user-agent": "treadle"}


class Route(Protocol):
    """Made for one call."""

    server: str  # as errors name it
    secrets: list[str]  # that it has sent, and that no error may quote
    renews: bool  # whether a second try may have fresher credentials

    async def prepare(self) -> None:
        """Raise `ConfigurationError` for what can be seen to be missing without a request."""

    async def open(self, path: str, body: JsonObject) -> aiohttp.ClientResponse:
        """Post the request. The answer may have any status."""


class KeyedRoute:
    def __init__(self, access: Access, api_headers: Mapping[str, str]) -> None:
        self._access, self._api_headers = access, api_headers
        self._parts = urlsplit(access.url)
        self._login, _, self.server = self._parts.netloc.rpartition("@")
        self.secrets = [unquote(self._parts.password or ""), *(value for _, value in parse_qsl(self._parts.query))]
        self.renews = callable(access.api_key)

    async def prepare(self) -> None:
        pass

    async def open(self, path: str, body: JsonObject) -> aiohttp.ClientResponse:
        key, headers = await self._access.key(), self._access.extra_headers()
        if self._login:
            headers.setdefault("authorization", f"Basic {b64encode(unquote(self._login).encode()).decode()}")
        elif key:
            headers.setdefault("authorization", f"Bearer {key}")
        self.secrets += [key, *headers.values()]
        url = urlunsplit((self._parts.scheme, self.server, self._parts.path.rstrip("/") + path, self._parts.query, ""))
        return await post(str(URL(url)), {**_HEADERS, **self._api_headers, **headers}, to_wire(body))
