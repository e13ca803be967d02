"""Providers that users write."""

import asyncio
import threading

import pytest

from tests.providers.talk import ask, failure
from treadle.core.errors import ConfigurationError, ModelError
from treadle.core.messages import ToolCall, Usage
from treadle.core.models import Capabilities, Reply
from treadle.providers import CustomModel, Reasoning

CALL = ToolCall(name="add", arguments='{"a": 1}')
ITEMS = [Reasoning("Hmm."), "One ", "", "\ud83d", "\ude00", Reply(tool_calls=[CALL], usage=Usage(total_tokens=3))]


def custom(**members):
    return type("Mine", (CustomModel,), members)()


def complete(self, request):
    return f"{request.messages[-1].content} \ud800"


async def complete_async(self, request):
    return Reply(complete(self, request))


def stream(self, request):
    yield from ITEMS


async def stream_async(self, request):
    for item in ITEMS:
        yield item


@pytest.mark.parametrize("method", [complete, complete_async])
async def test_complete_sends_no_deltas(method):
    model, seen = custom(complete=method, capabilities=Capabilities(tools=False)), []
    assert ((await ask(model, seen=seen)).text, seen) == ("Hi �", [])
    assert (model.name, model.capabilities) == ("custom:Mine", Capabilities(tools=False, streaming=False))


@pytest.mark.parametrize("method", [stream, stream_async])
async def test_stream_sends_deltas_and_its_last_reply_adds_the_rest(method):
    seen = []
    reply = await ask(custom(stream=method), seen=seen)
    assert (seen, reply.reasoning, reply.finish, reply.usage.total_tokens) == (["One ", "😀"], "Hmm.", "tool_calls", 3)
    assert reply.tool_calls[0].arguments == {"a": 1} and reply.tool_calls[0].id != CALL.id


async def test_blocking_calls_all_run_at_once_and_leave_the_loop_free():
    everyone = threading.Barrier(50, timeout=60)
    model = custom(complete=lambda self, request: str(everyone.wait()))
    assert len({reply.text for reply in await asyncio.gather(*(ask(model) for _ in range(50)))}) == 50


async def test_a_cancel_closes_a_blocking_stream():
    closed, seen = threading.Event(), []

    def endless(self, request):
        try:
            while not closed.wait(0.005):
                yield "more"
        finally:
            closed.set()

    task = asyncio.create_task(ask(custom(stream=endless), seen=seen))
    while not seen:
        await asyncio.sleep(0.005)
    task.cancel()
    assert await asyncio.to_thread(closed.wait, 60)


@pytest.mark.parametrize(
    ("error", "detail", "retryable"),
    [
        (KeyError("secret"), "custom:Mine raised KeyError.", False),
        (ConnectionError("secret"), "custom:Mine raised ConnectionError.", True),
        (ModelError("Slow down.", "provider_rate_limited"), "Slow down.", True),
    ],
)
async def test_an_exception_shows_only_its_class(caplog, error, detail, retryable):
    def fail(self, request):
        raise error

    caught = await failure(custom(complete=fail))
    assert (caught.detail, caught.retryable) == (detail, retryable)
    assert ("secret" in caplog.text) is not isinstance(error, ModelError)


async def test_mistakes_are_explained():
    with pytest.raises(ConfigurationError, match="complete"):
        custom()
    assert "not dict" in (await failure(custom(complete=lambda self, request: {}))).detail
