"""The base for a provider of your own."""

import asyncio
import contextvars
import inspect
import logging
import threading
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from ..core.encoding import clean_text
from ..core.errors import ConfigurationError, ModelError
from ..core.messages import ToolCall, Usage
from ..core.models import Deltas, Model, ModelRequest, Reply
from .draft import Text, as_json_text, read_arguments, storable

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reasoning:
    """Yield this from `CustomModel.stream` for a piece of reasoning."""

    text: str


class CustomModel(Model):
    """Write `complete` or `stream`, with `def` or `async def`.

    `complete(request)` returns a string or a `Reply`. `stream(request)` yields strings and `Reasoning`, and may end
    with a `Reply` that carries tool calls and usage. Raise `ModelError` to say whether a retry could help.
    """

    def __new__(cls, *_: Any, **__: Any) -> Self:
        # Not in `__init__`, which a subclass need not call.
        if not hasattr(cls, "stream") and not hasattr(cls, "complete"):
            raise ConfigurationError(f"{cls.__name__} needs a method complete(request) or stream(request).")
        model = super().__new__(cls)
        if not hasattr(cls, "name"):
            model.name = f"custom:{cls.__name__}"
        model.capabilities = cls.capabilities
        return model

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "capabilities" and not hasattr(self, "stream"):
            value = replace(value, streaming=False)
        super().__setattr__(name, value)

    async def respond(self, request: ModelRequest, deltas: Deltas) -> Reply:
        try:
            if stream := getattr(self, "stream", None):
                return await _collect(stream, request, deltas)
            complete = getattr(self, "complete")  # noqa: B009
            async with aclosing(_results(complete, request, streamed=False)) as results:
                return checked_reply(await anext(results))
        except ModelError:
            raise
        except Exception as error:
            log.exception("The model %s failed", self.name)
            detail, passing = f"{self.name} raised {type(error).__name__}.", (ConnectionError, TimeoutError)
            raise ModelError(
                detail, "provider_unavailable" if isinstance(error, passing) else "provider_rejected"
            ) from error


async def _collect(stream: Callable[..., Any], request: ModelRequest, deltas: Deltas) -> Reply:
    text, reasoning, reply = Text(deltas.text), Text(deltas.reasoning), Reply()
    async with aclosing(_results(stream, request, streamed=True)) as items:
        async for item in items:
            if isinstance(item, str):
                text.add(item)
            elif isinstance(item, Reasoning):
                reasoning.add(item.text)
            else:
                reply = checked_reply(item)
    for streamed, whole in ((reasoning, reply.reasoning), (text, reply.text)):
        if not streamed.parts:
            streamed.add(whole)
    return replace(reply, text=text.finish(), reasoning=reasoning.finish())


async def _results(method: Callable[..., Any], request: ModelRequest, *, streamed: bool) -> AsyncGenerator[Any]:
    """What a method of any of the four kinds returns or yields."""
    if inspect.isasyncgenfunction(method):
        async with aclosing(method(request)) as items:
            async for item in items:
                yield item
    elif inspect.iscoroutinefunction(method):
        yield await method(request)
    else:
        async with aclosing(_in_thread(lambda: method(request) if streamed else [method(request)])) as items:
            async for item in items:
                yield await item if inspect.isawaitable(item) else item


async def _in_thread(produce: Callable[[], Iterable[Any]]) -> AsyncGenerator[Any]:
    """A thread of its own: calls last long, so a pool would cap the runs, and one that hangs would block the exit."""
    loop, abandoned, end = asyncio.get_running_loop(), threading.Event(), object()
    queue: asyncio.Queue[Any] = asyncio.Queue()

    def send(item: Any) -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(queue.put_nowait, item)

    def work() -> None:
        try:
            for item in produce():
                if abandoned.is_set():
                    return
                send(item)
        except Exception as error:
            send(error)
        except BaseException as error:
            send(RuntimeError(repr(error)))
        send(end)

    threading.Thread(target=contextvars.copy_context().run, args=[work], daemon=True).start()
    try:
        while (item := await queue.get()) is not end:
            if isinstance(item, Exception):
                raise item
            yield item
    finally:
        abandoned.set()


def checked_reply(result: Any) -> Reply:
    """A copy that keeps the promises of the built-in providers, with call ids of our own."""
    reply = Reply(text=result) if isinstance(result, str) else result
    if not isinstance(reply, Reply):
        raise ModelError(f"A model gives text or a Reply, not {type(result).__name__}.", "provider_rejected")
    calls = [
        ToolCall(name=clean_text(call.name) or "unnamed", arguments=read_arguments(as_json_text(call.arguments)))
        for call in reply.tool_calls
    ]
    return Reply(
        text=clean_text(reply.text or ""),
        tool_calls=calls,
        reasoning=clean_text(reply.reasoning or ""),
        finish="tool_calls" if calls and reply.finish == "stop" else reply.finish,
        usage=Usage.model_validate(reply.usage) if reply.usage else None,
        replay=storable(reply.replay) if reply.replay else None,
    )
