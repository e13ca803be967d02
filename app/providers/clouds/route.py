"""The SDK addresses and signs a request. It then goes over our own connections, and we read the answer."""

import asyncio
import logging
import os
import threading
from collections.abc import Iterator
from functools import lru_cache
from importlib import import_module
from typing import Any

import aiohttp
import httpx2

from ...core.encoding import from_json
from ...core.errors import ConfigurationError, ModelError
from ...core.records import JsonObject
from ..access import Access
from ..transport import post
from ..writing import to_wire
from .sdks import Account, address_of, make_client

log = logging.getLogger(__name__)

_VARIABLES = ("ANTHROPIC_", "AWS_", "AZURE_", "CLOUD_ML_", "GOOGLE_", "OPENAI_")
_SECRET_HEADERS = ("authorization", "api-key", "x-api-key", "x-amz-security-token")
_PASSING = ("Connect", "Timeout", "TransportError", "ServiceRequestError")  # each library has classes of its own

_making = threading.Lock()  # so that runs which start together share one client, and log in once


class SignedRoute:
    renews = True

    def __init__(self, access: Access, sdk: str, model: str) -> None:
        self._access, self._sdk, self._model = access, import_module(sdk), model
        self.server = access.vendor.name
        self.secrets = list(access.headers.values())

    async def prepare(self) -> None:
        if not callable(self._access.api_key):
            await asyncio.to_thread(_client_for, self._account(self._access.fixed_key))

    async def open(self, path: str, body: JsonObject) -> aiohttp.ClientResponse:
        account = self._account(await self._access.key())
        client = await asyncio.to_thread(_client_for, account)
        try:
            response = await client.post(
                address_of(path, self._model, client, account),
                cast_to=httpx2.Response,
                body=from_json(to_wire(body)),  # as an object, since the SDK moves fields into the address
                stream=True,
                options={"headers": self._access.headers},
            )
        except self._sdk.APIStatusError as error:
            if "answer" not in (response := error.response).extensions:
                raise self._no_credentials(error) from None
        except Exception as error:
            if isinstance(lost := error.__cause__ or error, _Lost):
                raise lost.error from lost.error.__cause__
            raise self._no_credentials(error) from None
        answer: aiohttp.ClientResponse = response.extensions["answer"]
        self.secrets += [answer.request_info.headers.get(name, "") for name in _SECRET_HEADERS]
        return answer

    def _account(self, key: str) -> Account:
        access = self._access
        sdk, is_token = self._sdk.__name__, callable(access.api_key)
        return Account(access.model_name, access.vendor.name, sdk, access.base_url, key or None, is_token)

    def _no_credentials(self, error: Exception) -> ModelError:
        """An SDK's words may quote a secret, so they go only to the log."""
        name = self._access.model_name
        log.error("%s could not get its credentials", name, exc_info=error)
        passing = any(word in type(each).__name__ for each in _chain(error) for word in _PASSING)
        detail = f"{name} could not get credentials for {self.server} ({type(error).__name__}). The log says why."
        return ModelError(detail, "provider_unavailable" if passing else "provider_auth")


def _client_for(account: Account) -> Any:
    environment = tuple((name, os.environ[name]) for name in os.environ if name.startswith(_VARIABLES))
    with _making:
        return _kept_client(account, environment)


@lru_cache(maxsize=128)
def _kept_client(account: Account, _environment: object) -> Any:
    """A client keeps its tokens and holds no connection, so models and event loops share it, and none closes it."""
    http = httpx2.AsyncClient(transport=_Transport(), trust_env=False)
    try:
        return make_client(account, max_retries=0, http_client=http)
    except ConfigurationError:
        raise
    except Exception as error:
        raise ConfigurationError(f"{account.model_name} is not set up: {error}") from None


class _Lost(httpx2.TransportError):
    """Carries a failure of our connection through the SDK."""

    def __init__(self, error: Exception) -> None:
        super().__init__(type(error).__name__)
        self.error = error


class _Transport(httpx2.AsyncBaseTransport):
    """The SDK sees only the status. The answer itself passes by it, in an extension."""

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        try:
            answer = await post(str(request.url), request.headers, await request.aread())
        except (aiohttp.ClientError, OSError) as error:
            raise _Lost(error) from error
        return httpx2.Response(answer.status, stream=httpx2.ByteStream(b""), extensions={"answer": answer})


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__
