"""Where a model's requests go, and with which key."""

import logging
import os
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from ..core.errors import ConfigurationError, ModelError
from .functions import result_of
from .vendors import Vendor, vendor_at

log = logging.getLogger(__name__)

ApiKey = str | Callable[[], str | Awaitable[str]]

_HEADER_VARIABLES = {
    "openai": {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"},
    "anthropic": {"anthropic-workspace-id": "ANTHROPIC_WORKSPACE_ID"},
}


@dataclass(frozen=True)
class Access:
    """The environment is read at each use, since `.env` may be loaded after a model is made."""

    model_name: str
    vendor: Vendor
    base_url: str | None = field(repr=False)
    api_key: ApiKey | None = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)

    @property
    def url(self) -> str:
        """Empty where a cloud's SDK works it out."""
        if self.base_url or self.vendor.is_cloud:
            return self.base_url or ""
        return variable(self.vendor.url_variable) or self.vendor.base_url

    @property
    def fixed_key(self) -> str:
        """A key from the environment goes to its vendor's server, or to the URL that is set beside it."""
        if self.api_key is not None:
            return "" if callable(self.api_key) else self.api_key.strip()
        payer = self._payer
        return variable(payer.key_variable, payer.second_key_variable) if payer else ""

    @property
    def needs_sdk(self) -> bool:
        """Whether there is more to it than sending a key: signing, or logging in to Anthropic."""
        if self.vendor.is_cloud:
            return True
        is_anthropic = self.vendor.name == "anthropic" and not self.base_url and self.api_key is None
        return is_anthropic and not self.fixed_key and (has_anthropic_login() or self.url == self.vendor.base_url)

    @property
    def _payer(self) -> Vendor | None:
        return None if self.vendor.is_cloud else vendor_at(self.base_url) if self.base_url else self.vendor

    def check(self) -> None:
        if (url := self.url) and not _is_http(url):
            source = "base_url" if self.base_url else self.vendor.url_variable
            raise ConfigurationError(f"{source} of {self.model_name} must be a URL such as http://localhost:8080/v1.")
        if self.vendor.is_cloud and isinstance(self.api_key, str) and not self.fixed_key:
            # The SDK would go on with the machine's own credentials.
            raise ConfigurationError(f"The api_key of {self.model_name} is empty.")
        if self._checked(self.fixed_key) or self.api_key is not None or self.needs_sdk:
            return
        if (payer := self._payer) and (owner := vendor_at(url)) and owner.needs_key:
            raise missing_key(self.model_name, payer)

    async def key(self) -> str:
        if not callable(self.api_key):
            return self.fixed_key
        try:
            key = await result_of(self.api_key)
        except Exception as error:
            log.exception("The api_key function of %s failed", self.model_name)
            detail = f"The api_key function of {self.model_name} raised {type(error).__name__}."
            passing = isinstance(error, ConnectionError | TimeoutError)
            raise ModelError(detail, "provider_unavailable" if passing else "provider_auth") from None
        if not isinstance(key, str) or not key.strip():
            raise ConfigurationError(f"The api_key function of {self.model_name} must return the key, as text.")
        return self._checked(key.strip())

    def extra_headers(self) -> dict[str, str]:
        """Ours, and those that the vendor's SDK would take from the environment, which no other server may see."""
        headers: dict[str, str] = {}
        if self.vendor.name in _HEADER_VARIABLES and not self.base_url:
            headers = custom_headers(self.vendor.name)
            if self.api_key is None:  # the variables name the account of the key beside them, not that of another
                named = _HEADER_VARIABLES[self.vendor.name].items()
                headers = {header: value for header, name in named if (value := variable(name))} | headers
            if self.api_key is not None or self.fixed_key:
                headers.pop("authorization", None)
        return headers | {name.lower(): value for name, value in self.headers.items()}

    def _checked(self, key: str) -> str:
        if not (key.isascii() and key.isprintable()):
            raise ConfigurationError(f"The key of {self.model_name} holds a character that no key has. Copy it again.")
        return key


def variable(*names: str) -> str:
    """The first of these environment variables that is set."""
    for name in names:
        if name and (value := os.environ.get(name, "").strip()):
            return value
    return ""


def custom_headers(sdk: str) -> dict[str, str]:
    lines = (line.partition(":") for line in variable(f"{sdk.upper()}_CUSTOM_HEADERS").splitlines())
    return {name.strip().lower(): value.strip() for name, colon, value in lines if colon}


def has_anthropic_login() -> bool:
    return bool(variable("ANTHROPIC_PROFILE", "ANTHROPIC_FEDERATION_RULE_ID"))


def missing_key(model_name: str, vendor: Vendor) -> ConfigurationError:
    return ConfigurationError(f"{model_name} needs a key: set {vendor.key_variable}, or put it in .env.")


def _is_http(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
