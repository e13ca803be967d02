"""Calling users' functions, which may be sync or async. A sync one never runs on the event loop."""

import asyncio
import contextvars
import inspect
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

from .daemons import DaemonCall


def is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def is_being_cancelled() -> bool:
    """False if a `CancelledError` has only come from something that this task awaited."""
    task = asyncio.current_task()
    return bool(task and task.cancelling())


async def call_function(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    result = function(*args, **kwargs) if is_async(function) else await _in_thread(partial(function, *args, **kwargs))
    return await result if inspect.isawaitable(result) else result


async def call_wrapper(wrapper: Callable[..., Any], call_next: Callable[[Any], Awaitable[Any]]) -> Any:
    """`wrapper(call_next)`. A sync wrapper gets a `call_next` that blocks, and whose work ends when this task does."""
    if is_async(wrapper):
        return await wrapper(call_next)
    loop, context, started = asyncio.get_running_loop(), contextvars.copy_context(), set[asyncio.Task[None]]()
    is_over = False

    async def relay(value: Any, answer: Future[Any]) -> None:
        try:
            if is_over:
                raise asyncio.CancelledError
            answer.set_result(await call_next(value))
        except BaseException as error:
            answer.set_exception(error)

    def blocking(value: Any) -> Any:
        answer: Future[Any] = Future()
        loop.call_soon_threadsafe(lambda: started.add(loop.create_task(relay(value, answer))), context=context)
        return answer.result()

    try:
        return await call_function(wrapper, blocking)
    finally:
        is_over = True
        await asyncio.sleep(0)  # a task that is cancelled before it starts would leave its thread waiting
        if unfinished := [task for task in started if task.cancel()]:
            await asyncio.wait(unfinished)


async def _in_thread(work: Callable[[], Any]) -> Any:
    call = DaemonCall(partial(contextvars.copy_context().run, work), "treadle function")
    call.start()
    return await call.result()
