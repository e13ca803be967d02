"""An SDK client that posts a request, and pours the raw answer into a reader."""

import asyncio
import os
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from types import ModuleType
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import aiohttp
import httpx2

from ..core.records import JsonObject
from .failures import Refused, classify, retry_after
from .reader import MALFORMED, Reader
from .transport import HttpClient, Pool
from .writing import to_wire

_MAX_ANSWER_BYTES = 256 * 2**20
_LINGER_SECONDS = 0.25
_OPENING_BYTES = 1024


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
        self.origin = origin
        self._sdk, self._model_name, self._timeout = sdk, model_name, timeout
        parts = urlsplit(url)
        login, _, self._server = parts.netloc.rpartition("@")
        self._base_url = f"{parts.scheme}://{self._server}{parts.path.rstrip('/')}"
        query = dict(parse_qsl(parts.query))
        authorization = f"Basic {b64encode(unquote(login).encode()).decode()}" if login else key and f"Bearer {key}"
        self._secrets = [authorization, key, unquote(parts.password or ""), *query.values(), *headers.values()]

        omitted = [] if sdk_environment else _headers_from_environment(sdk.__name__)
        self._headers: dict[str, Any] = {name.lower(): sdk.omit for name in omitted}
        self._headers["authorization"] = authorization or sdk.omit
        self._headers.update({name.lower(): value for name, value in headers.items()})

        options = {
            "base_url": self._base_url,
            "default_query": query,
            "api_key": key or "none",  # given nothing, the SDK would look for a key of its own
            "max_retries": 0,
            "timeout": timeout,
            "http_client": HttpClient(self._base_url),
        }
        is_openai = sdk.__name__ == "openai"
        self._api = sdk.AsyncOpenAI(**options) if is_openai else sdk.AsyncAnthropic(**options, open_telemetry=False)

    async def aclose(self) -> None:
        await Pool.close_if_idle()

    async def stream(self, path: str, body: JsonObject, reader: Reader) -> None:
        """Return when `reader` has had a whole answer, or raise `ModelError`."""
        who, content, wait = self._model_name, to_wire(body), None
        pool = await Pool.current()
        pool.calls += 1
        try:
            return await self._exchange(self._base_url + path, content, reader)
        except self._sdk.APIStatusError as error:
            refusal, wait = Refused(error.response.text, error.status_code), retry_after(error.response.headers)
            who = f"{who} answered {error.status_code}"
        except Refused as error:
            refusal = error
        except TimeoutError:
            refusal = Refused(f"{self._server} sent nothing for {self._timeout:g} s.", 504)
        except (self._sdk.APIConnectionError, aiohttp.ClientError, OSError) as error:
            refusal = Refused(f"The connection to {self._server} failed ({_cause(error)}).", 503)
        except MALFORMED as error:
            refusal = Refused(f"The answer is not in this API's format ({type(error).__name__}).", 502)
        finally:
            pool.calls -= 1
        raise classify(who, refusal, wait=wait, has_media=bool(reader.request.media), secrets=self._secrets)

    async def _exchange(self, url: str, content: bytes, reader: Reader) -> None:
        async with asyncio.timeout(self._timeout) as deadline:
            response = await self._api.post(
                url, cast_to=httpx2.Response, content=content, stream=True, options={"headers": self._headers}
            )
            answer: aiohttp.ClientResponse = response.extensions["answer"]
            try:
                await self._pour(answer, reader, deadline)
            finally:
                answer.release()

    async def _pour(self, answer: aiohttp.ClientResponse, reader: Reader, deadline: asyncio.Timeout) -> None:
        if answer.content_type == "text/html":
            raise Refused("The answer is a web page, not an API's. Check the base URL.", 404)
        read, clock = answer.content.readany, asyncio.get_running_loop().time
        size, renew_at = 0, 0.0
        while not reader.ended and (chunk := await read()):
            if not size and len(chunk) > _OPENING_BYTES:  # in a burst, the first words go out before the rest is parsed
                reader.feed(chunk[:_OPENING_BYTES])
                chunk = chunk[_OPENING_BYTES:]
                await asyncio.sleep(0)
            if (size := size + len(chunk)) > _MAX_ANSWER_BYTES:
                raise Refused("The answer does not end.", 400)
            reader.feed(chunk)
            if clock() > renew_at:  # a new timer for every read would cost as much as parsing it
                renew_at = clock() + self._timeout / 20
                deadline.reschedule(renew_at + self._timeout)
        reader.close()
        deadline.reschedule(None)
        if not answer.content.is_eof():
            # Only a connection that was read to its end can be used again.
            with suppress(aiohttp.ClientError, OSError):
                async with asyncio.timeout(_LINGER_SECONDS):
                    await answer.content.wait_eof()


def _headers_from_environment(sdk: str) -> list[str]:
    """The headers that an SDK fills from its vendor's variables, and that no other server may see."""
    lines = os.environ.get(f"{sdk.upper()}_CUSTOM_HEADERS", "").splitlines()
    return ["OpenAI-Organization", "OpenAI-Project", *(line.partition(":")[0].strip() for line in lines if ":" in line)]


def _cause(error: BaseException) -> str:
    """The class at the bottom of the chain, such as ConnectionRefusedError. An exception's text may hold the URL."""
    while error.__cause__:
        error = error.__cause__
    return type(error).__name__
