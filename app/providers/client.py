"""One SDK client on one event loop: it posts a request, and pours the raw answer into a reader."""

import asyncio
import os
from collections.abc import Mapping
from contextlib import suppress
from types import ModuleType
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import aiohttp
import httpx2

from ..core.encoding import to_json
from ..core.errors import ModelError
from ..core.records import JsonObject
from .failures import Refused, classify, retry_after
from .reader import MALFORMED, Reader
from .transport import Transport

_MAX_ANSWER_BYTES = 256 * 2**20
_LINGER_SECONDS = 0.25


class Client:
    def __init__(
        self,
        sdk: ModuleType,
        url: str,
        key: str,
        headers: Mapping[str, str],
        timeout: float,
        *,
        model_name: str,
        origin: str,
        sdk_environment: bool,
    ) -> None:
        """`origin` names who can read this model's reasoning. `sdk_environment` lets the SDK's variables apply."""
        self.origin, self.calls = origin, 0
        self._sdk, self._model_name, self._timeout = sdk, model_name, timeout
        parts = urlsplit(url)
        self._server = parts.netloc.rpartition("@")[2]
        query = dict(parse_qsl(parts.query))
        self._secrets = [key, parts.password or "", *query.values(), *headers.values()]

        omitted = [] if sdk_environment else _headers_from_environment(sdk.__name__)
        self._headers: dict[str, Any] = {name.lower(): sdk.omit for name in omitted}
        self._headers["authorization"] = f"Bearer {key}" if key else sdk.omit
        self._headers.update({name.lower(): value for name, value in headers.items()})

        make, extra = (sdk.AsyncOpenAI, {}) if sdk.__name__ == "openai" else (sdk.AsyncAnthropic, _NO_TRACING)
        self._api = make(
            base_url=parts._replace(query="").geturl(),
            default_query=query,
            api_key=key or "none",  # given nothing, the SDK would look for a key of its own
            max_retries=0,
            timeout=timeout,
            http_client=httpx2.AsyncClient(transport=Transport(url, timeout), trust_env=False),
            **extra,
        )

    async def aclose(self) -> None:
        await self._api.close()

    async def stream(self, path: str, body: JsonObject, reader: Reader) -> None:
        """Return when `reader` has had a whole answer, or raise `ModelError`."""
        try:
            response = await self._api.post(
                path, cast_to=httpx2.Response, content=to_json(body), stream=True, options={"headers": self._headers}
            )
            answer: aiohttp.ClientResponse = response.extensions["answer"]
            try:
                await _pour(answer, reader)
            finally:
                answer.release()
        except self._sdk.APIStatusError as error:
            response = error.response
            raise self._failure(response.status_code, response.text, reader, retry_after(response.headers)) from None
        except Refused as error:
            raise self._failure(error.status, error.body, reader) from None
        except (self._sdk.APIConnectionError, aiohttp.ClientError, OSError) as error:
            raise self._failure(503, self._describe(error), reader, quiet=True) from None
        except MALFORMED as error:
            problem = f"The answer is not in this API's format ({type(error).__name__})."
            raise self._failure(502, problem, reader, quiet=True) from None

    def _describe(self, error: BaseException) -> str:
        while not isinstance(error, aiohttp.ClientError | OSError) and error.__cause__:
            error = error.__cause__
        if isinstance(error, TimeoutError):
            return f"{self._server} did not answer in time (the timeout is {self._timeout:g} s)."
        return f"The connection to {self._server} failed ({type(error).__name__})."

    def _failure(
        self, status: int | None, body: Any, reader: Reader, wait: float | None = None, *, quiet: bool = False
    ) -> ModelError:
        who = self._model_name if quiet or status is None else f"{self._model_name} answered {status}"
        return classify(who, status, body, wait=wait, has_media=bool(reader.request.media), secrets=self._secrets)


_NO_TRACING = {"open_telemetry": False}


def _headers_from_environment(sdk: str) -> list[str]:
    """The headers that an SDK fills from its vendor's variables, and that no other server may see."""
    lines = os.environ.get(f"{sdk.upper()}_CUSTOM_HEADERS", "").splitlines()
    return ["OpenAI-Organization", "OpenAI-Project", *(line.partition(":")[0].strip() for line in lines if ":" in line)]


async def _pour(answer: aiohttp.ClientResponse, reader: Reader) -> None:
    if answer.content_type == "text/html":
        raise Refused("The answer is a web page, not an API's. Check the base URL.", 404)
    read, size = answer.content.readany, 0
    while not reader.ended and (chunk := await read()):
        if (size := size + len(chunk)) > _MAX_ANSWER_BYTES:
            raise Refused("The answer does not end.", 400)
        reader.feed(chunk)
    reader.close()
    if not answer.content.is_eof():
        # Only a connection that was read to its end can be used again.
        with suppress(aiohttp.ClientError, OSError):
            async with asyncio.timeout(_LINGER_SECONDS):
                await answer.content.wait_eof()
