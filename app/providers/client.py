"""Posts a request, and pours the raw answer into a reader."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import aiohttp

from ..core.errors import ConfigurationError
from ..core.records import JsonObject
from .failures import Refused, classify
from .reader import MALFORMED, Reader
from .routes import Route
from .transport import Pool

_MAX_ANSWER_BYTES = 256 * 2**20
_MAX_ERROR_BYTES = 64 * 1024
_LINGER_SECONDS = 0.25
_OPENING_BYTES = 1024


@dataclass
class Client:
    """Made for one call. It holds no connection, so there is nothing to close."""

    route: Route
    model_name: str
    origin: str  # names who can read this model's reasoning
    start_seconds: float  # the longest wait for the first byte of an answer
    pause_seconds: float  # the longest silence after that

    async def stream(self, path: str, body: JsonObject, reader: Reader) -> None:
        """Return when `reader` has had a whole answer, or raise `ModelError`."""
        who, server = self.model_name, self.route.server
        self._patience = self.start_seconds
        pool = await Pool.current()
        pool.calls += 1
        try:
            return await self._exchange(path, body, reader)
        except _ErrorStatus as error:
            refusal: Refused = error
            who = f"{who} answered {error.status}"
        except Refused as error:
            refusal = error
        except (aiohttp.ClientError, OSError) as error:
            if type(error) is TimeoutError:
                refusal = Refused(f"{server} sent nothing for {self._patience:g} s.", 504)
            else:
                refusal = Refused(f"The connection to {server} failed ({_cause(error)}).", 503)
        except ConfigurationError:  # it is a ValueError too
            raise
        except MALFORMED as error:
            refusal = Refused(f"The answer is not in this API's format ({type(error).__name__}).", 502)
        finally:
            pool.calls -= 1
        raise classify(who, refusal, has_media=bool(reader.request.media), secrets=self.route.secrets)

    async def _exchange(self, path: str, body: JsonObject, reader: Reader) -> None:
        async with asyncio.timeout(self.start_seconds) as deadline:
            answer = await self.route.open(path, body)
            if answer.status == 401 and self.route.renews:  # a token may run out on its way
                answer.release()
                answer = await self.route.open(path, body)
            try:
                if answer.status >= 300:
                    raise _ErrorStatus(await _error_text(answer), answer.status, answer.headers)
                await self._pour(answer, reader, deadline)
            finally:
                answer.release()

    async def _pour(self, answer: aiohttp.ClientResponse, reader: Reader, deadline: asyncio.Timeout) -> None:
        if answer.content_type == "text/html":
            raise Refused("The answer is a web page, not an API's. Check the base URL.", 404)
        read, clock = answer.content.readany, asyncio.get_running_loop().time
        feed: Callable[[bytes], None] = reader.feed
        if answer.content_type == "application/vnd.amazon.eventstream":
            from .clouds.event_stream import unframing

            feed = unframing(reader.feed)
        size, renew_at = 0, 0.0
        while not reader.ended and (chunk := await read()):
            if clock() > renew_at:  # a new timer for every read would cost as much as parsing it
                self._patience = self.pause_seconds
                renew_at = clock() + self.pause_seconds / 20
                deadline.reschedule(renew_at + self.pause_seconds)
            if not size and len(chunk) > _OPENING_BYTES:  # in a burst, the first words go out before the rest is parsed
                feed(chunk[:_OPENING_BYTES])
                chunk = chunk[_OPENING_BYTES:]
                await asyncio.sleep(0)
            if (size := size + len(chunk)) > _MAX_ANSWER_BYTES:
                raise Refused("The answer does not end.", 400)
            feed(chunk)
        reader.close()
        deadline.reschedule(None)
        if not answer.content.is_eof():
            # Only a connection that was read to its end can be used again.
            with suppress(aiohttp.ClientError, OSError):
                async with asyncio.timeout(_LINGER_SECONDS):
                    await answer.content.wait_eof()


class _ErrorStatus(Refused):
    """A refusal whose status is the provider's own."""


async def _error_text(answer: aiohttp.ClientResponse) -> str:
    body = b""
    while len(body) < _MAX_ERROR_BYTES and (chunk := await answer.content.readany()):
        body += chunk
    return body.decode(errors="replace")


def _cause(error: BaseException) -> str:
    """The class at the bottom of the chain, such as ConnectionRefusedError. An exception's text may hold the URL."""
    while error.__cause__:
        error = error.__cause__
    return type(error).__name__
