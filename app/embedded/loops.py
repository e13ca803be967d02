"""Event loops: work that lasts as long as its loop does, and a loop for callers that have none."""

import asyncio
import atexit
import contextvars
import os
import threading
from collections.abc import AsyncGenerator, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar, cast

T = TypeVar("T")
Loop = asyncio.AbstractEventLoop

EXIT_SECONDS = 5

_background_tasks: dict[Loop, set[asyncio.Task[None]]] = {}
_helpers: list[Loop] = []  # each serves the callers that block the one before it
_starting = threading.Lock()


def start_background_task(work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
    """Start a task that runs until its loop ends.

    `asyncio.run` cancels it and lets it clean up. If the loop is driven by hand and left open, that happens at exit.
    """
    if any(loop.is_closed() for loop in list(_background_tasks)):
        # In another thread, so that the old tasks' clean-up code cannot find this loop and use it.
        (cleaner := threading.Thread(target=_discard_closed_loops)).start()
        cleaner.join()
    loop = asyncio.get_running_loop()
    task = loop.create_task(work, context=contextvars.Context())
    tasks = _background_tasks.setdefault(loop, set())
    tasks.add(task)
    task.add_done_callback(tasks.discard)
    return task


def _discard_closed_loops() -> None:
    """Free the connections of tasks whose loop was closed under them, and which therefore can never run again."""
    for loop in list(_background_tasks):
        if loop.is_closed() and _background_tasks.pop(loop, set()):
            loop.set_exception_handler(lambda *_: None)  # or each task is logged as "destroyed but pending"
            for task in asyncio.all_tasks(loop):
                with suppress(Exception, asyncio.CancelledError):  # clean-up that needs the loop fails
                    cast(Coroutine[Any, Any, Any], task.get_coro()).close()


def _cancel_background_tasks(loop: Loop) -> None:
    async def cancel() -> None:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await loop.shutdown_asyncgens()  # as `asyncio.run` does: providers hold their connections in them

    if not (tasks := list(_background_tasks.pop(loop, ()))):
        return
    if loop.is_running():
        with suppress(TimeoutError):
            asyncio.run_coroutine_threadsafe(cancel(), loop).result(EXIT_SECONDS)
    else:
        loop.run_until_complete(cancel())


@atexit.register
def close_all() -> None:
    _discard_closed_loops()
    for loop in list(_background_tasks):
        _cancel_background_tasks(loop)


def _running() -> Loop | None:
    with suppress(RuntimeError):
        return asyncio.get_running_loop()
    return None


def _helper() -> Loop:
    blocked = _running()
    index = _helpers.index(blocked) + 1 if blocked in _helpers else 0
    with _starting:
        if index == len(_helpers):
            _helpers.append(asyncio.new_event_loop())
            threading.Thread(target=_helpers[index].run_forever, name="treadle", daemon=True).start()
    return _helpers[index]


def wait_for(work: Coroutine[Any, Any, T], on: Loop | None = None) -> T:
    """Block until the work is done. Ctrl-C cancels it, and is raised once it has cleaned up."""
    loop, done = on or _helper(), threading.Event()
    started: Future[asyncio.Task[T]] = Future()

    def start() -> None:
        task = loop.create_task(work)
        task.add_done_callback(lambda _: done.set())
        started.set_result(task)

    loop.call_soon_threadsafe(start)
    try:
        done.wait()
    except BaseException:
        loop.call_soon_threadsafe(started.result().cancel)
        done.wait()
        raise
    return started.result().result()


def iterate(items: AsyncGenerator[T, None]) -> Iterator[T]:
    async def step() -> list[T]:
        async for item in items:
            return [item]
        return []

    async def close() -> None:
        await items.aclose()

    loop = _helper()
    try:
        while found := wait_for(step(), loop):
            yield found[0]
    finally:
        if loop in _background_tasks and loop is not _running():  # otherwise the loop closes it, or has at exit
            wait_for(close(), loop)


_inherited: list[object] = []


def _after_fork() -> None:
    """The parent's loops have no threads here. They are kept, since collecting them would close its connections."""
    _inherited.append((_background_tasks.copy(), _helpers.copy()))
    _background_tasks.clear()
    _helpers.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
