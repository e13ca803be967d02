"""What the models behind an HTTP API share. Making one does no I/O and opens nothing, so each run may have its own."""

import asyncio
import hashlib
import re
import threading
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module
from types import EllipsisType
from typing import TYPE_CHECKING, Any, ClassVar
from urllib.parse import urlsplit

from ..core.encoding import to_json
from ..core.errors import ConfigurationError, ModelError
from ..core.models import Capabilities, Deltas, Modality, Model, ModelRequest, Reply
from ..core.records import JsonObject
from .access import Access, ApiKey
from .draft import value_at
from .failures import StaleReplay
from .listings import known_window
from .schemas import strict_form
from .vendors import VENDORS, Profile, profile_of, vendor_at

if TYPE_CHECKING:
    from .client import Client
    from .routes import Route

_START_SECONDS = 120
_PAUSE_SECONDS = 300

_importing = threading.Lock()  # the libraries share dependencies, and two threads could each get one half imported
_loaded: set[tuple[bool, str | None]] = set()


class RemoteModel(Model):
    """`options` are extra fields of the request body, where `None` removes a field.

    `timeout` is the longest silence, in seconds. `vendor` takes the address and key of a short name such as "groq".
    `api_key` may be a function, which is called for each request. Left out, it comes from the environment.
    """

    _prefix: ClassVar[str]
    _home: ClassVar[str]  # whose API this is: the vendor that is meant when none is named, and the name of its SDK
    _api_headers: ClassVar[Mapping[str, str]] = {}
    _usual_media: ClassVar[tuple[Modality, ...]] = ("image", "pdf")
    _no_tool: ClassVar[str | JsonObject] = "none"  # the `tool_choice` that forbids calls
    _format_option: ClassVar[tuple[str, ...]]  # where in the body an answer's schema goes

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: ApiKey | EllipsisType | None = ...,
        options: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float | None = None,
        capabilities: Capabilities | None = None,
        vendor: str | None = None,
    ) -> None:
        if vendor is not None and vendor not in VENDORS:
            raise ConfigurationError(f"There is no vendor {vendor!r}. Pass base_url=, or one of {', '.join(VENDORS)}.")
        self.name = f"{vendor or self._prefix}:{name}"
        self._model, self._timeout, self._options = name, timeout, dict(options or {})
        self._family = re.sub(r"-(latest|\d{8}|\d{4}-\d\d-\d\d)$", "", name)
        self.has_blank_key = api_key is None or (isinstance(api_key, str) and not api_key.strip())
        api_key = None if isinstance(api_key, EllipsisType) else api_key
        self._access = Access(self.name, VENDORS[vendor or self._home], base_url, api_key, dict(headers or {}))
        if not (api_key is None or isinstance(api_key, str) or callable(api_key)):
            raise ConfigurationError(f"The api_key of {self.name} must be text, or a function that returns it.")
        try:
            to_json(self._options)
        except ValueError as error:
            raise ConfigurationError(f"The options of {self.name} must be JSON: {error}") from None
        for header, value in self._access.headers.items():
            if not isinstance(value, str) or not re.fullmatch(r"[\w.-]+:[ -~]*", f"{header}:{value}", re.ASCII):
                raise ConfigurationError(f"The header {header!r} of {self.name} must be one line of ASCII text.")
        profile = self._profile
        self.capabilities = capabilities or Capabilities(
            media=frozenset(profile.media or self._usual_media), max_images=profile.max_images
        )

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    @abstractmethod
    async def _ask(self, client: "Client", request: ModelRequest, deltas: Deltas) -> Reply:
        """Write the request in this wire format, and read the answer."""

    @abstractmethod
    def _output_format(self, schema: JsonObject) -> JsonObject:
        """How this wire format asks for an answer that fits the schema."""

    @property
    def _profile(self) -> Profile:
        """OPENAI_BASE_URL and ANTHROPIC_BASE_URL may well point at another vendor."""
        named = self._access.vendor
        vendor = vendor_at(self._access.url) if named.name == self._home else named
        return profile_of(vendor.name if vendor else "", self._model)

    @property
    def endpoint(self) -> object:
        """Providers count by account and model."""
        access = self._access
        account = access.api_key if callable(access.api_key) else None
        secrets = ascii([access.url, access.fixed_key, access.headers])
        return access.vendor.name, self._model, account, hashlib.sha256(secrets.encode()).digest()

    @property
    def priced_as(self) -> tuple[str, str] | None:
        return (provider, self._model) if (provider := self._profile.prices) else None

    async def context_window(self) -> int | None:
        return known_window(*listed) if (listed := self.priced_as) else None

    def enforces(self, schema: JsonObject, *, with_tools: bool) -> bool:
        support = self._profile.structured_output
        # A vendor's own tools cite their sources, which does not go with a schema.
        if self._options.get("tools") or value_at(self._options, *self._format_option):
            return False
        return (support == "yes" or (support == "without_tools" and not with_tools)) and bool(strict_form(schema))

    async def respond(self, request: ModelRequest, deltas: Deltas) -> Reply:
        try:
            return await self._respond(await self._client(), request, deltas)
        except ConfigurationError as error:
            raise ModelError(error.detail, "provider_auth") from None

    async def _respond(self, client: "Client", request: ModelRequest, deltas: Deltas) -> Reply:
        try:
            return await self._ask(client, request, deltas)
        except StaleReplay:
            # Reasoning that was sealed for another account, say, must not block its thread for good.
            if not any(message.backstage and message.backstage.replay for message in request.messages):
                raise
            plain = [message.model_copy(update={"backstage": None}) for message in request.messages]
            return await self._ask(client, replace(request, messages=plain), deltas)

    async def prepare(self) -> None:
        await (await self._route()).prepare()

    async def aclose(self) -> None:
        if _loaded:
            from .transport import Pool

            await Pool.close_if_idle()

    def _body(self, request: ModelRequest, fields: JsonObject) -> JsonObject:
        """The request body. Tools among the options, such as a vendor's web search, join the agent's."""
        body = {"model": self._model, "stream": self.capabilities.streaming, **fields, **self._options}
        body["tools"] = [*fields["tools"], *(self._options.get("tools") or ())]
        if not body["tools"]:
            body.update(tools=None, tool_choice=None, parallel_tool_calls=None)
        elif not request.allow_tool_calls:
            body["tool_choice"] = self._no_tool
        if schema := request.output_schema:
            field, *inner = self._format_option
            form = self._output_format(strict_form(schema) or schema)
            body[field] = {**(body.get(field) or {}), inner[0]: form} if inner else form
        return {field: value for field, value in body.items() if value is not None}

    async def _route(self) -> "Route":
        access = self._access
        access.check()
        sdk = self._home if access.needs_sdk else None
        needs = (not access.url.lower().startswith("http:"), sdk)
        if needs not in _loaded:
            await asyncio.to_thread(_load, *needs)
        if sdk:
            from .clouds.route import SignedRoute

            return SignedRoute(access, self._home, self._model)
        from .routes import KeyedRoute

        return KeyedRoute(access, self._api_headers)

    async def _client(self) -> "Client":
        route = await self._route()
        from .client import Client

        host = urlsplit(self._access.url).hostname or self._access.vendor.name
        start = _START_SECONDS if self._shows_life_early() else _PAUSE_SECONDS
        origin = f"{self._prefix} {host} {self._family}"
        return Client(route, self.name, origin, self._timeout or start, self._timeout or _PAUSE_SECONDS)

    def _shows_life_early(self) -> bool:
        return self.capabilities.streaming and not self._profile.loads_slowly


def _load(tls: bool, sdk: str | None) -> None:
    """What is too slow for start-up or for the event loop."""
    with _importing:
        from . import client, transport  # noqa: F401

        if tls:
            transport.ssl_context()
        if sdk:
            import_module(sdk)
            import_module(".clouds.route", __package__)
    _loaded.add((tls, sdk))
