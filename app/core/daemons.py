"""Threads for users' sync code.

A call never waits for a thread, since calls that hang or wait for one another would starve a pool of fixed size. But
starting one is costly, so a thread stays a while for the next call. They are daemons, so none holds up the exit.
"""

import asyncio
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

IDLE_SECONDS = 30


class DaemonCall:
    """One call of a sync function. Make it on the loop that awaits it; any thread may start it."""

    def __init__(self, work: Callable[[], Any], name: str) -> None:
        self.work, self.name = work, name
        self._finished: asyncio.Future[tuple[Any, BaseException | None]] = asyncio.get_running_loop().create_future()

    def start(self) -> None:
        """Raises `RuntimeError` if the system has no thread to give."""
        try:
            inbox, _ = _idle.popitem()  # the latest, so that those that a burst has left over run out
        except KeyError:
            inbox = SimpleQueue()
            threading.Thread(target=_serve, args=(inbox,), daemon=True).start()
        inbox.put(self)

    def finish(self, result: Any, error: BaseException | None) -> None:
        def settle() -> None:
            if not self._finished.done():
                self._finished.set_result((result, error))

        with suppress(RuntimeError):  # a hung call can outlive the loop
            self._finished.get_loop().call_soon_threadsafe(settle)

    async def result(self) -> Any:
        result, error = await self._finished
        if error is not None:
            raise error
        return result


_idle: dict[SimpleQueue[DaemonCall], bool] = {}  # each idle thread's inbox; whoever takes one out has that thread
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def _serve(inbox: SimpleQueue[DaemonCall]) -> None:
    while True:
        try:
            _run(inbox.get(timeout=IDLE_SECONDS), inbox)
        except Empty:
            if _idle.pop(inbox, False):  # or else a call is on its way
                return


def _run(call: DaemonCall, inbox: SimpleQueue[DaemonCall]) -> None:
    thread, result, error = threading.current_thread(), None, None
    thread.name = call.name
    try:
        result = call.work()
    except BaseException as raised:
        error = raised
    thread.name = "treadle idle"
    _idle[inbox] = True  # before the caller hears, so that its next call finds this thread
    call.finish(result, error)
