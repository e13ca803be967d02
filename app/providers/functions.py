"""Calls a user's function, whether `def` or `async def`, without blocking the loop."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import aclosing, suppress
from functools import partial
from typing import Any

from ..core.daemons import DaemonCall


async def result_of(function: Callable[[], Any]) -> Any:
    async with aclosing(results_of(function, streamed=False)) as results:
        return await anext(results)


async def results_of(function: Callable[[], Any], *, streamed: bool) -> AsyncGenerator[Any]:
    """What a function of any of the four kinds returns or yields."""
    if inspect.isasyncgenfunction(function):
        async with aclosing(function()) as items:
            async for item in items:
                yield item
    elif inspect.iscoroutinefunction(function):
        yield await function()
    else:
        async with aclosing(_in_thread(lambda: function() if streamed else [function()])) as items:
            async for item in items:
                yield await item if inspect.isawaitable(item) else item


async def _in_thread(produce: Callable[[], Iterable[Any]]) -> AsyncGenerator[Any]:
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

    DaemonCall(partial(contextvars.copy_context().run, work), "treadle model").start()
    try:
        while (item := await queue.get()) is not end:
            if isinstance(item, Exception):
                raise item
            yield item
    finally:
        abandoned.set()
