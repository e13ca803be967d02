"""Settings, from the environment or `.env`. `.env.example` says what each one does."""

import logging
import os
import re
from collections.abc import Collection
from difflib import get_close_matches
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, Literal

from dotenv import dotenv_values
from pydantic import (
    AfterValidator,
    AnyHttpUrl,
    AnyUrl,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
)
from pydantic_settings import BaseSettings, NoDecode, PydanticBaseSettingsSource, SettingsConfigDict

from .core.errors import ConfigurationError

log = logging.getLogger("treadle")

KIB, MIB, GIB = 2**10, 2**20, 2**30

_PREFIX = "treadle_"
_FILE, _ENCODING = ".env", "utf-8-sig"
# Our tests' variables, and those that Kubernetes sets for a Service whose name begins with ours.
_NOT_SETTINGS = re.compile(r"test_.*|(.*_)?(service_(host|port).*|port_\d+_.*)|.+_port")


def _split(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    parts = [part.strip() for part in value.split(",") if part.strip()]
    if not parts or parts[0].startswith('["'):
        raise ValueError("give one or more values with commas between them, or leave it unset")
    return parts


def _key(key: str) -> str:
    if not re.fullmatch(r"[!#-&(-~]+", key):
        raise ValueError("a key must be ASCII, with no spaces or quotes")
    if len(key) < 16:  # nothing limits the rate of guesses, and a key acts for every user
        raise ValueError("a key must have at least 16 characters. `openssl rand -hex 32` makes one")
    return key


def _signing_secret(secret: SecretStr) -> SecretStr:
    if len(secret.get_secret_value().encode()) < 32:  # or anyone who holds a token can guess it offline
        raise ValueError("it must have at least 32 bytes. `openssl rand -hex 32` makes one")
    if "-----BEGIN" in secret.get_secret_value():
        raise ValueError("this is for a shared HS256 secret. For public keys, set TREADLE_JWKS_URL")
    return secret


def _untampered(url: AnyHttpUrl) -> AnyHttpUrl:
    host = (url.host or "").strip("[]")
    try:
        is_internal = not ip_address(host).is_global
    except ValueError:
        is_internal = "." not in host or host.endswith((".localhost", ".local", ".internal", ".svc"))
    if url.scheme == "http" and not is_internal:
        raise ValueError("keys that cross the internet need https")
    return url


def _origin(typed: str) -> str:
    """As a browser would send it: in lower case, with no path and no default port."""
    if typed == "*":
        return typed
    scheme = "http" if re.match(r"(localhost|127\.0\.0\.1|\[::1\])(:|/|$)", typed, re.IGNORECASE) else "https"
    url = AnyUrl(typed if "://" in typed else f"{scheme}://{typed}")
    if not url.host or "*" in typed or typed == "null":
        raise ValueError(f"{typed!r} is not an origin. List each in full, such as https://app.example.com")
    is_default = (url.scheme, url.port) in (("http", 80), ("https", 443))
    return f"{url.scheme}://{url.host}" + (f":{url.port}" if url.port and not is_default else "")


Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]

_COMMAS = BeforeValidator(_split)
_ANY_CASE = BeforeValidator(lambda value: str(value).lower())


def _for_system(text: str) -> str:
    """Text for a path or a variable. What the locale cannot encode goes as UTF-8, as a shell would pass it on."""
    try:
        os.fsencode(text)
    except UnicodeEncodeError:
        return os.fsdecode(text.encode())
    return text


def share_env_file() -> None:
    """Add the rest of `.env` to the environment, where providers, boto3 and tools look for their keys."""
    try:
        variables = dotenv_values(_FILE, encoding=_ENCODING)
    except UnicodeDecodeError:
        raise ConfigurationError(f"{_FILE}: save it as UTF-8.") from None
    for name, value in variables.items():
        if value and not name.lower().startswith(_PREFIX) and _for_system(name) not in os.environ:
            os.environ[_for_system(name)] = shared = _for_system(value)
            if shared != value:
                log.warning("%s in %s has characters that this locale lacks. Set PYTHONUTF8=1 to read it.", name, _FILE)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=_PREFIX.upper(),
        env_file=_FILE,
        env_file_encoding=_ENCODING,
        env_ignore_empty=True,
        extra="ignore",
        allow_inf_nan=False,
    )

    # Storage
    data_dir: Annotated[Path, AfterValidator(lambda path: Path(_for_system(str(path))))] = Path(".treadle")
    database_url: SecretStr | None = None
    database_pool_size: PositiveInt = 10
    s3_bucket: str | None = None
    s3_endpoint_url: AnyHttpUrl | None = None

    # Access
    api_keys: Annotated[list[Annotated[str, AfterValidator(_key)]], NoDecode, _COMMAS] = Field(default=[], repr=False)
    jwt_secret: Annotated[SecretStr, AfterValidator(_signing_secret)] | None = None
    jwks_url: Annotated[AnyHttpUrl, AfterValidator(_untampered)] | None = None
    jwks_cache_seconds: PositiveFloat = 300
    jwt_issuer: Annotated[list[str], NoDecode, _COMMAS] = Field(default=[])
    jwt_audience: Annotated[list[str], NoDecode, _COMMAS] = Field(default=[])
    jwt_tenant_claim: str | None = None
    jwt_roles_claim: str | None = None
    cors_origins: Annotated[list[Annotated[str, AfterValidator(_origin)]], NoDecode, _COMMAS] = Field(default=[])
    public_url: AnyHttpUrl | None = None
    link_seconds: PositiveInt = 3600

    # Runs
    model: str | None = None
    embedding_model: str | None = None
    lease_seconds: PositiveFloat = 10
    max_recoveries: NonNegativeInt = 5
    max_runs: PositiveInt = 500
    max_queued_runs: NonNegativeInt = 1000
    shutdown_seconds: NonNegativeFloat = 20
    chunk_retention_seconds: PositiveFloat = 86_400
    unused_upload_seconds: PositiveFloat = 86_400
    thread_retention_days: Annotated[float, Field(ge=0, le=36_500)] = 0

    # Webhooks
    webhook_url: SecretStr | None = None
    webhook_secret: SecretStr | None = None

    # Limits for each user: unset is the default for named users and none for the operator, 0 is none for anyone
    user_max_runs: NonNegativeInt | None = None
    user_max_waiting_runs: NonNegativeInt | None = None
    user_max_schedules: NonNegativeInt | None = None
    user_min_schedule_seconds: NonNegativeInt | None = None
    user_max_stored_bytes: NonNegativeInt | None = None
    user_daily_tokens: NonNegativeInt | None = None

    # Limits for each tenant: 0 is none
    tenant_max_runs: NonNegativeInt = 0
    tenant_max_waiting_runs: NonNegativeInt = 0
    tenant_max_stored_bytes: NonNegativeInt = 0
    tenant_daily_tokens: NonNegativeInt = 0

    # Budgets in US dollars, by the UTC day and month: 0 is none
    user_daily_usd: Dollars = 0
    user_monthly_usd: Dollars = 0
    tenant_daily_usd: Dollars = 0
    tenant_monthly_usd: Dollars = 0
    budget_reserve_tokens: PositiveInt = 4096

    # Limits for each request
    max_attachment_bytes: PositiveInt = 50 * MIB
    max_body_bytes: PositiveInt = 75 * MIB
    max_message_bytes: PositiveInt = 2 * MIB
    max_metadata_bytes: PositiveInt = 64 * KIB
    max_json_depth: Annotated[int, Field(gt=0, le=150)] = 64
    max_json_values: PositiveInt = 100_000
    max_attachments_per_message: PositiveInt = 20
    max_image_pixels: PositiveInt = 120_000_000
    extraction_seconds: PositiveFloat = 60
    extraction_memory_bytes: PositiveInt = GIB
    ocr: bool = True

    # Logs
    log_level: Annotated[Literal["debug", "info", "warning", "error"], _ANY_CASE] = "info"
    log_format: Annotated[Literal["auto", "text", "json"], _ANY_CASE] = "auto"

    def __init__(self, **values: Any) -> None:
        if "_env_file" not in values:
            share_env_file()
        try:
            super().__init__(**values)
        except ValidationError as error:
            fault = error.errors()[0]
            cause = fault["msg"].removeprefix("Value error, ")
            raise ConfigurationError(f"{_variable(str(fault['loc'][0]))}: {cause}.") from None
        self._check_together()

    def _check_together(self) -> None:
        if bool(self.webhook_url) != bool(self.webhook_secret):
            raise ConfigurationError("TREADLE_WEBHOOK_URL and TREADLE_WEBHOOK_SECRET need each other. Set both.")
        if self.s3_endpoint_url and not self.s3_bucket:
            raise ConfigurationError("TREADLE_S3_ENDPOINT_URL needs TREADLE_S3_BUCKET, or files go to the local disk.")
        for name in ("jwt_issuer", "jwt_audience", "jwt_tenant_claim", "jwt_roles_claim"):
            if getattr(self, name) and not (self.jwt_secret or self.jwks_url):
                needs = "needs TREADLE_JWT_SECRET or TREADLE_JWKS_URL to check tokens with"
                raise ConfigurationError(f"{_variable(name)} {needs}.")
        if self.jwks_url and not (self.jwt_issuer and self.jwt_audience):
            raise ConfigurationError(
                "TREADLE_JWKS_URL needs TREADLE_JWT_ISSUER and TREADLE_JWT_AUDIENCE: "
                "the same keys may sign the tokens of other tenants and applications."
            )

    @classmethod
    def settings_customise_sources(
        cls, settings_cls: type[BaseSettings], *_: Any, **sources: Any
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        """The usual sources. This is the one place that sees the names in all of them."""
        arguments, environment, file = (sources[f"{name}_settings"] for name in ("init", "env", "dotenv"))
        variables = [name for name in (*environment.env_vars, *file.env_vars) if name.startswith(_PREFIX)]
        _check_names({*arguments.init_kwargs, *(name.removeprefix(_PREFIX) for name in variables)}, cls.model_fields)
        return arguments, environment, file


def _check_names(given: set[str], known: Collection[str]) -> None:
    for name in sorted(given.difference(known)):
        if _NOT_SETTINGS.fullmatch(name):
            continue
        if (meant := get_close_matches(name, known, 1, 0.65)) and meant[0] not in given:
            raise ConfigurationError(f"{_variable(name)} is not a setting. Did you mean {_variable(meant[0])}?")
        log.warning("%s is not a setting, and is ignored.", _variable(name))


def _variable(name: str) -> str:
    return (_PREFIX + name).upper()
