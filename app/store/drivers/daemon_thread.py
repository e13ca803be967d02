"""A thread for blocking calls that neither keeps a program from exiting nor stops working as it exits.

`ThreadPoolExecutor` refuses calls once the program begins to exit, which is when a script's store is closed.
"""

import asyncio
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
Job = tuple[Callable[[], Any], asyncio.Future[Any]]


class DaemonThread:
    """Runs calls in order. A call is made even if its caller is cancelled meanwhile."""

    def __init__(self, name: str) -> None:
        self._jobs: SimpleQueue[Job | None] = SimpleQueue()
        self._stop = weakref.finalize(self, self._jobs.put, None)
        self._stop.atexit = False
        threading.Thread(target=_work, args=(self._jobs,), name=name, daemon=True).start()

    def run(self, call: Callable[[], T]) -> asyncio.Future[T]:
        if not self._stop.alive:
            raise RuntimeError("The database has been closed.")
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._jobs.put((call, future))
        return future

    def stop(self) -> None:
        self._stop()


def _work(jobs: SimpleQueue[Job | None]) -> None:
    while job := jobs.get():
        _run(*job)
        del job  # it refers to the thread's owner, which could then never be collected


def _run(call: Callable[[], Any], future: asyncio.Future[Any]) -> None:
    settle: Callable[[Any], None]
    try:
        settle, outcome = future.set_result, call()
    except Exception as error:
        settle, outcome = future.set_exception, error
    with suppress(RuntimeError):  # the loop has been closed
        future.get_loop().call_soon_threadsafe(_deliver, future, settle, outcome)


def _deliver(future: asyncio.Future[Any], settle: Callable[[Any], None], outcome: Any) -> None:
    if not future.cancelled():
        settle(outcome)
