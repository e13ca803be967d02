import asyncio
import inspect
import uuid
from contextlib import ExitStack

import httpx2
import pytest

from tests.protocols.agents import KEY, support
from tests.support.service import serving
from treadle import Agent, AsyncClient, Client, Settings, WorkflowContext, create_app, workflow
from treadle.testing import ScriptedModel


@workflow
async def order(ctx: WorkflowContext) -> dict:
    return {"paid": await ctx.wait_for("paid/€")}


@workflow
async def publish(ctx: WorkflowContext) -> str:
    return await ctx.ask("title", "Under what title?", schema=str, by="editor")


@pytest.fixture(scope="package")
def url(tmp_path_factory):
    slow = Agent(name="slow", model=ScriptedModel.answering(lambda _: "at long last", delay=0.3))
    settings = Settings(data_dir=tmp_path_factory.mktemp("client"), api_keys=[KEY], _env_file=None)
    with serving(create_app([support(), slow, order, publish], settings=settings)) as api:
        yield api.url


class Network:
    """Stands between a client and the server. Each of `faults` befalls one request, which the server has handled.

    A fault is a status that a proxy gives in place of the answer, "lost" for no answer, "cut N" after N bytes of a
    stream, or `None`.
    """

    def __init__(self):
        self.faults, self.requests = [], []

    def befall(self, request, response):
        self.requests.append(request)
        fault = self.faults.pop(0) if self.faults else None
        if fault == "lost":
            raise httpx2.ReadError("The connection was reset.")
        if isinstance(fault, int):
            return httpx2.Response(fault, text="<h1>No luck</h1>")
        if fault and response.status_code == 200:
            response.stream = Cut(response.stream, int(fault.removeprefix("cut ")))
        return response


class Cut(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    def __init__(self, stream, left):
        self._stream, self._left = stream, left

    def _passing(self, chunk):
        yield chunk[: self._left]
        self._left -= len(chunk)
        if self._left <= 0:
            raise httpx2.ReadError("The connection was reset.")

    def __iter__(self):
        for chunk in self._stream:
            yield from self._passing(chunk)

    async def __aiter__(self):
        async for chunk in self._stream:
            for piece in self._passing(chunk):
                yield piece


class Awaited:
    """An `AsyncClient` that is called like a `Client`, so that one test covers both."""

    def __init__(self, client, runner):
        self._client, self._wait = client, runner.run

    def __getattr__(self, name):
        def call(*arguments, **keywords):
            begun = getattr(self._client, name)(*arguments, **keywords)
            return self._iterate(begun) if inspect.isasyncgen(begun) else self._wait(begun)

        return call

    def _iterate(self, generator):
        async def step():
            return await anext(generator, None)

        while each := self._wait(step()):
            yield each


@pytest.fixture
def network():
    return Network()


@pytest.fixture(params=["blocking", "async"])
def connect(request, url, network):
    class Transport(httpx2.HTTPTransport):
        def handle_request(self, request):
            return network.befall(request, super().handle_request(request))

    class AsyncTransport(httpx2.AsyncHTTPTransport):
        async def handle_async_request(self, request):
            return network.befall(request, await super().handle_async_request(request))

    defaults = {"url": url, "api_key": KEY, "user_id": f"Zoë {uuid.uuid4()}"}
    with ExitStack() as stack:
        runner = stack.enter_context(asyncio.Runner())

        def connect(timeout=60, **options):
            if request.param == "blocking":
                http = stack.enter_context(httpx2.Client(transport=Transport(verify=False), timeout=timeout))
                return Client(http=http, **defaults | options)
            http = httpx2.AsyncClient(transport=AsyncTransport(verify=False), timeout=timeout)
            stack.callback(lambda: runner.run(http.aclose()))
            return Awaited(AsyncClient(http=http, **defaults | options), runner)

        yield connect


@pytest.fixture
def client(connect):
    return connect()
