"""Each cloud's client in each SDK. They read their own variables, and fetch, keep and refresh their own credentials."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

from ...core.errors import ConfigurationError
from ..access import custom_headers, missing_key, variable
from ..vendors import VENDORS


@dataclass(frozen=True)
class Account:
    """All that we choose about a client."""

    model_name: str
    cloud: str
    sdk: str
    base_url: str | None = field(repr=False)
    key: str | None = field(repr=False)
    key_is_token: bool  # it came from a function


def make_client(account: Account, **options: Any) -> Any:
    sdk = import_module(account.sdk)
    if VENDORS[account.cloud].is_cloud:  # what is set for the SDK's own vendor is not for a cloud to see
        foreign = ["OpenAI-Organization", "OpenAI-Project", *custom_headers(account.sdk)]
        options["default_headers"] = dict.fromkeys(foreign, sdk.omit)
    if account.sdk == "anthropic":
        options["open_telemetry"] = False
    if not (make := _MAKERS.get((account.cloud, account.sdk))):
        raise ConfigurationError(f"{account.cloud} does not serve {account.model_name} by this API.")
    return make(sdk, account, options)


def address_of(path: str, model: str, client: Any, account: Account) -> str:
    """Vertex serves open models, whose names start with their publisher's, apart from OpenAI's own."""
    if (account.cloud, account.sdk) == ("vertex", "openai") and "/" in model:
        return str(client.base_url).rstrip("/").replace("/publishers/openai/v1", "/endpoints/openapi") + path
    return path


def _anthropic(sdk: Any, account: Account, options: dict[str, Any]) -> Any:
    client = sdk.AsyncAnthropic(**options)
    if client.credentials is None:
        raise missing_key(account.model_name, VENDORS["anthropic"])
    return client


def _azure_openai(sdk: Any, account: Account, options: dict[str, Any]) -> Any:
    if not (url := account.base_url or variable("AZURE_OPENAI_ENDPOINT")):
        raise ConfigurationError(f"{account.model_name} needs AZURE_OPENAI_ENDPOINT, the address of its resource.")
    # The portal shows the address with and without a path. The v1 API needs no dated version.
    root = url.rstrip("/") + "/"
    base_url = root.partition("/openai/")[0].rstrip("/") + "/openai/v1"
    login = _azure_login(account, "AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN")
    return sdk.AsyncAzureOpenAI(base_url=base_url, api_version="v1", **login, **options)


def _azure_anthropic(sdk: Any, account: Account, options: dict[str, Any]) -> Any:
    if not (account.base_url or variable("ANTHROPIC_FOUNDRY_RESOURCE", "ANTHROPIC_FOUNDRY_BASE_URL")):
        raise ConfigurationError(f"{account.model_name} needs ANTHROPIC_FOUNDRY_RESOURCE, the name of its resource.")
    login = _azure_login(account, "ANTHROPIC_FOUNDRY_API_KEY")
    return sdk.AsyncAnthropicFoundry(base_url=account.base_url, **login, **options)


def _azure_login(account: Account, *key_variables: str) -> dict[str, Any]:
    if account.key:
        return {"azure_ad_token_provider": lambda: account.key} if account.key_is_token else {"api_key": account.key}
    return {} if variable(*key_variables) else {"azure_ad_token_provider": _entra_tokens(account, key_variables[0])}


def _entra_tokens(account: Account, key_variable: str) -> Callable[[], Awaitable[str]]:
    identity = _extra("azure.identity", account, f"set {key_variable}")
    scope = "https://ai.azure.com" if account.sdk == "anthropic" else "https://cognitiveservices.azure.com"
    token = identity.get_bearer_token_provider(identity.DefaultAzureCredential(), f"{scope}/.default")
    return lambda: asyncio.to_thread(token)


def _bedrock_anthropic(sdk: Any, account: Account, options: dict[str, Any]) -> Any:
    import_module(".event_stream", __package__)  # here, since this is off the event loop
    return sdk.AsyncAnthropicBedrock(base_url=account.base_url, api_key=account.key, **options)


def _bedrock_openai(sdk: Any, account: Account, options: dict[str, Any]) -> Any:
    # Bedrock has two endpoints. Only the older knows ids with a region or a version, as in "us.openai..." or "...-1:0".
    model = account.model_name.partition(":")[2]
    is_runtime = not model.startswith("openai.") or ":" in model
    given = {"base_url": account.base_url, "api_key": account.key}
    if not (account.base_url or variable("AWS_BEDROCK_BASE_URL")):
        given["endpoint"] = "runtime" if is_runtime else "mantle"
    provider = import_module("openai.providers").bedrock(**{name: value for name, value in given.items() if value})
    return sdk.AsyncOpenAI(provider=provider, **options)


def _vertex_anthropic(sdk: Any, account: Account, options: dict[str, Any]) -> Any:
    project, region = _vertex_place(account, "ANTHROPIC_VERTEX_PROJECT_ID", "CLOUD_ML_REGION")
    return sdk.AsyncAnthropicVertex(
        project_id=project, region=region, base_url=account.base_url, access_token=account.key, **options
    )


def _vertex_openai(sdk: Any, account: Account, options: dict[str, Any]) -> Any:
    project, location = _vertex_place(account)
    key = account.key
    token = (lambda: key) if key else None
    vertex = import_module("openai.providers").vertex
    provider = vertex(project=project, location=location, base_url=account.base_url, token_provider=token)
    return sdk.AsyncOpenAI(provider=provider, **options)


def _vertex_place(account: Account, project_variable: str = "", region_variable: str = "") -> tuple[str, str]:
    if not account.key:
        _extra("google.auth", account, "pass an access token as api_key")
    project = variable(project_variable, "GOOGLE_CLOUD_PROJECT")
    region = variable(region_variable, "GOOGLE_CLOUD_LOCATION")
    if not (project and region):
        raise ConfigurationError(f"{account.model_name} needs GOOGLE_CLOUD_PROJECT and GOOGLE_CLOUD_LOCATION.")
    return project, region


def _extra(module: str, account: Account, otherwise: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise ConfigurationError(
            f"To log in, {account.model_name} needs the extra '{account.cloud}': "
            f"run pip install 'treadle[{account.cloud}]'. Or {otherwise}."
        ) from None


_MAKERS = {
    ("anthropic", "anthropic"): _anthropic,
    ("azure", "openai"): _azure_openai,
    ("azure", "anthropic"): _azure_anthropic,
    ("bedrock", "openai"): _bedrock_openai,
    ("bedrock", "anthropic"): _bedrock_anthropic,
    ("vertex", "openai"): _vertex_openai,
    ("vertex", "anthropic"): _vertex_anthropic,
}
