"""What the models behind an HTTP API share: their address, their key, and their client."""

import asyncio
import os
import re
import threading
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar
from urllib.parse import urlsplit

from ..core.encoding import to_json
from ..core.errors import ConfigurationError, ModelError
from ..core.models import Capabilities, Deltas, Model, ModelRequest, Reply
from ..core.records import JsonObject
from .failures import StaleReplay
from .vendors import VENDORS, vendor_at

if TYPE_CHECKING:
    from .client import Client

_importing = threading.Lock()


class RemoteModel(Model):
    """`options` are extra fields of the request body, where `None` removes a field.

    `timeout` is the longest silence, in seconds. `vendor` takes the address and key of a short name such as "groq".
    """

    _prefix: ClassVar[str]
    _sdk: ClassVar[str]  # also the name of the vendor that is meant when none is named
    _no_tool: ClassVar[str | JsonObject] = "none"  # the `tool_choice` that forbids calls

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        options: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float = 300,
        capabilities: Capabilities | None = None,
        vendor: str | None = None,
    ) -> None:
        if vendor is not None and vendor not in VENDORS:
            raise ConfigurationError(f"There is no vendor {vendor!r}. Pass base_url=, or one of {', '.join(VENDORS)}.")
        self.name = f"{vendor or self._prefix}:{name}"
        self._model = name
        self._vendor = VENDORS[vendor or self._sdk]
        self._base_url, self._api_key, self._timeout = base_url, api_key, timeout
        self._options, self._headers = dict(options or {}), dict(headers or {})
        self._clients: dict[tuple[str, str], Client] = {}  # by address and key; only the latest is kept
        try:
            to_json(self._options)
        except ValueError as error:
            raise ConfigurationError(f"The options of {self.name} must be JSON: {error}") from None
        for header, value in self._headers.items():
            if not isinstance(value, str) or not re.fullmatch(r"[\w.-]+:[ -~]*", f"{header}:{value}", re.ASCII):
                raise ConfigurationError(f"The header {header!r} of {self.name} must be one line of ASCII text.")
        self.capabilities = capabilities or self._usual_capabilities()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    def _usual_capabilities(self) -> Capabilities:
        return Capabilities(media=frozenset({"image", "pdf"}))

    @abstractmethod
    async def _ask(self, client: "Client", request: ModelRequest, deltas: Deltas) -> Reply:
        """Write the request in this wire format, and read the answer."""

    async def respond(self, request: ModelRequest, deltas: Deltas) -> Reply:
        try:
            client = await self._client()
        except ConfigurationError as error:
            raise ModelError(error.detail, "provider_auth") from None
        try:
            return await self._ask(client, request, deltas)
        except StaleReplay:
            # Reasoning that was sealed for another account, say, must not block its thread for good.
            if not any(message.backstage and message.backstage.replay for message in request.messages):
                raise
            plain = [message.model_copy(update={"backstage": None}) for message in request.messages]
            return await self._ask(client, replace(request, messages=plain), deltas)

    async def prepare(self) -> None:
        await self._client()

    async def aclose(self) -> None:
        for client in self._clients.values():
            await client.aclose()

    def _body(self, request: ModelRequest, fields: JsonObject) -> JsonObject:
        """The request body. Tools among the options, such as a vendor's web search, join the agent's."""
        body = {"model": self._model, "stream": self.capabilities.streaming, **fields, **self._options}
        body["tools"] = [*fields["tools"], *(self._options.get("tools") or ())]
        if not body["tools"]:
            body.update(tools=None, tool_choice=None, parallel_tool_calls=None)
        elif not request.allow_tool_calls:
            body["tool_choice"] = self._no_tool
        return {field: value for field, value in body.items() if value is not None}

    def _address(self) -> str:
        return self._base_url or os.environ.get(self._vendor.url_variable, "").strip() or self._vendor.base_url

    def _key(self, url: str) -> str:
        """A key from the environment goes to its vendor's server, or to the URL that is set beside it."""
        owner = vendor_at(url)
        payer = (owner if self._base_url else self._vendor) if self._api_key is None else None
        key = (os.environ.get(payer.key_variable, "") if payer else self._api_key or "").strip()
        if not key and payer and owner and owner.needs_key:
            raise ConfigurationError(f"{self.name} needs a key: set {payer.key_variable}, or put it in .env.")
        if not (key.isascii() and key.isprintable()):
            raise ConfigurationError(f"The key of {self.name} holds a character that no key has. Copy it again.")
        return key

    async def _client(self) -> "Client":
        url = self._address()
        key = self._key(url)
        if (url, key) not in self._clients:
            if not _is_http(url):
                source = "base_url" if self._base_url else self._vendor.url_variable
                raise ConfigurationError(f"{source} of {self.name} must be a URL such as http://localhost:8080/v1.")
            self._clients = {(url, key): await asyncio.to_thread(self._make_client, url, key)}
        return self._clients[url, key]

    def _make_client(self, url: str, key: str) -> "Client":
        with _importing:  # the SDKs share dependencies, and two threads could each get one half imported
            from .client import Client

            sdk = import_module(self._sdk)
        family = re.sub(r"-(latest|\d{8}|\d{4}-\d\d-\d\d)$", "", self._model)
        return Client(
            sdk,
            url,
            key,
            self._headers,
            self._timeout,
            model_name=self.name,
            origin=f"{self._prefix} {urlsplit(url).hostname} {family}",
            sdk_environment=self._vendor.name == self._sdk and not self._base_url,
        )


def _is_http(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
