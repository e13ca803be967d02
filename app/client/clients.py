"""The two clients, which differ only in how they do I/O."""

import time
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterator
from typing import Any, Self, TypeVar

import anyio
import httpx2

from .api import Api
from .plans import Awaiting, Blocking, Emit, Emitting, NextEvent, Send, Sleep
from .requests import Requests

T = TypeVar("T")

URL = "http://127.0.0.1:8000"
TIMEOUT = 60  # seconds of silence; a stream has a ping every 15
RETRIES = 8  # which take about 35 seconds, enough for a restart
_UNLIMITED = httpx2.Limits(max_connections=None, max_keepalive_connections=20)  # each run that is waited for holds one


def _headers(
    api_key: str | None, user_id: str | None, tenant: str | None, more: dict[str, str] | None
) -> dict[str, str]:
    named = {"Authorization": api_key and f"Bearer {api_key}", "X-User-Id": user_id, "X-Tenant-Id": tenant}
    return {name: value for name, value in named.items() if value is not None} | (more or {})


def _has_events(response: httpx2.Response) -> bool:
    return response.is_success and response.headers.get("content-type", "").startswith("text/event-stream")


class Client(Api, Blocking):
    """A Treadle server's client. `api_key` is a service key or a user's token; a key may act for `user_id`.

    `http` is an httpx2 client of your own, for a proxy or certificates. It keeps its timeout, and is yours to close.
    """

    def __init__(
        self,
        url: str = URL,
        *,
        api_key: str | None = None,
        user_id: str | None = None,
        tenant: str | None = None,
        headers: dict[str, str] | None = None,
        timeout: float = TIMEOUT,
        max_retries: int = RETRIES,
        http: httpx2.Client | None = None,
    ) -> None:
        self._http, self._is_ours = http or httpx2.Client(timeout=timeout, limits=_UNLIMITED), not http
        self._requests = Requests(self._http, url, _headers(api_key, user_id, tenant, headers), max_retries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._is_ours:
            self._http.close()

    def carry_out(self, plan: Emitting[T]) -> Generator[T, None, None]:
        response: httpx2.Response | None = None
        events: Iterator[httpx2.ServerSentEvent] | None = None
        outcome: Any = None
        try:
            while effect := _next_effect(plan, outcome):
                outcome = None
                try:
                    match effect:
                        case NextEvent() if events:
                            outcome = next(events, None)
                        case Emit(value):
                            yield value
                        case Sleep(seconds):
                            time.sleep(seconds)
                        case Send(request):
                            if response:
                                response.close()
                            outcome = response = self._http.send(request, stream=True)
                            events = iter(httpx2.EventSource(response, max_event_size=None))
                            if not _has_events(response):
                                response.read()
                except httpx2.TransportError as error:
                    outcome = error
        finally:
            if response:
                response.close()


class AsyncClient(Api, Awaiting):
    """`Client`, for `await` and `async for`."""

    def __init__(
        self,
        url: str = URL,
        *,
        api_key: str | None = None,
        user_id: str | None = None,
        tenant: str | None = None,
        headers: dict[str, str] | None = None,
        timeout: float = TIMEOUT,
        max_retries: int = RETRIES,
        http: httpx2.AsyncClient | None = None,
    ) -> None:
        self._http, self._is_ours = http or httpx2.AsyncClient(timeout=timeout, limits=_UNLIMITED), not http
        self._requests = Requests(self._http, url, _headers(api_key, user_id, tenant, headers), max_retries)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        if self._is_ours:
            await self._http.aclose()

    async def carry_out(self, plan: Emitting[T]) -> AsyncGenerator[T, None]:
        response: httpx2.Response | None = None
        events: AsyncIterator[httpx2.ServerSentEvent] | None = None
        outcome: Any = None
        try:
            while effect := _next_effect(plan, outcome):
                outcome = None
                try:
                    match effect:
                        case NextEvent() if events:
                            outcome = await anext(events, None)
                        case Emit(value):
                            yield value
                        case Sleep(seconds):
                            await anyio.sleep(seconds)
                        case Send(request):
                            if response:
                                await response.aclose()
                            outcome = response = await self._http.send(request, stream=True)
                            events = aiter(httpx2.EventSource(response, max_event_size=None))
                            if not _has_events(response):
                                await response.aread()
                except httpx2.TransportError as error:
                    outcome = error
        finally:
            if response:
                await response.aclose()


def _next_effect(plan: Emitting[T], outcome: Any) -> Send | NextEvent | Sleep | Emit[T] | None:
    try:
        return plan.throw(outcome) if isinstance(outcome, Exception) else plan.send(outcome)
    except StopIteration:
        return None
