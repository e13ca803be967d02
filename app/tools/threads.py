"""The threads of sync tools.

A thread cannot be stopped, so a call that hangs keeps its thread after its timeout. A shared pool would let one such
tool starve the rest, and the interpreter would wait for it at exit. So each call has a daemon thread of its own, and
each tool a share of the process's bound.
"""

import asyncio
import contextvars
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ..telemetry import metrics

MAX_THREADS = 400
MAX_THREADS_OF_A_TOOL = 100

_lock = threading.Lock()
_running: Counter[str] = Counter()
_waiting: dict[str, dict["Job", None]] = {}  # by tool, in order of arrival


class Job:
    """One call of a sync function, which waits its turn for a thread."""

    def __init__(self, tool_name: str, function: Callable[[], Any]) -> None:
        self.started = False
        self._tool_name, self._function = tool_name, function
        self._context = contextvars.copy_context()
        self._finished: asyncio.Future[tuple[Any, BaseException | None]] = asyncio.get_running_loop().create_future()
        self._is_over = self._is_hung = False

    async def run(self) -> Any:
        with _lock:
            _waiting.setdefault(self._tool_name, {})[self] = None
            metrics.waiting_tool_calls.inc()
            _start_those_with_room()
        try:
            result, error = await self._finished
        except asyncio.CancelledError:
            self._abandon()
            raise
        if error is not None:
            raise error
        return result

    def _abandon(self) -> None:
        with _lock:
            if self in _waiting.get(self._tool_name, ()):
                self._leave_queue()
            elif self.started and not self._is_over:
                self._is_hung = True
                metrics.hung_tool_threads.inc()

    def _leave_queue(self) -> None:
        del _waiting[self._tool_name][self]
        if not _waiting[self._tool_name]:
            del _waiting[self._tool_name]
        metrics.waiting_tool_calls.dec()

    def start(self) -> None:
        """Call with the lock held."""
        self._leave_queue()
        try:
            threading.Thread(target=self._work, name=f"tool {self._tool_name}", daemon=True).start()
        except RuntimeError as error:  # the system has no thread to give
            self._report(None, error)
            return
        self.started = True
        _running[self._tool_name] += 1
        metrics.tool_threads.inc()

    def _work(self) -> None:
        result, error = None, None
        try:
            result = self._context.run(self._function)
        except BaseException as raised:
            error = raised
        with _lock:
            self._is_over = True
            _running[self._tool_name] -= 1
            if not _running[self._tool_name]:
                del _running[self._tool_name]
            metrics.tool_threads.dec()
            metrics.hung_tool_threads.dec(self._is_hung)
            _start_those_with_room()
        self._report(result, error)

    def _report(self, result: Any, error: BaseException | None) -> None:
        def finish() -> None:
            if not self._finished.done():
                self._finished.set_result((result, error))

        with suppress(RuntimeError):  # a hung tool can outlive the loop
            self._finished.get_loop().call_soon_threadsafe(finish)


def _start_those_with_room() -> None:
    for name in sorted(_waiting, key=lambda name: _running[name]):
        while name in _waiting and _running[name] < MAX_THREADS_OF_A_TOOL and _running.total() < MAX_THREADS:
            next(iter(_waiting[name])).start()
