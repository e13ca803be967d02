"""The threads of sync tools.

A thread cannot be stopped, so a call that hangs keeps its thread after its timeout. Each tool has a share of the
process's bound, so that one such tool cannot starve the rest.
"""

import asyncio
import contextvars
import threading
from collections import Counter
from collections.abc import Callable
from typing import Any

from ..core.daemons import DaemonCall
from ..telemetry import metrics

MAX_THREADS = 400
MAX_THREADS_OF_A_TOOL = 100

_lock = threading.Lock()
_running: Counter[str] = Counter()
_waiting: dict[str, dict["ThreadedCall", None]] = {}  # by tool, in order of arrival


class ThreadedCall:
    """One call of a sync function, which waits its turn for a thread."""

    def __init__(self, tool_name: str, function: Callable[[], Any]) -> None:
        self.started = False
        self._tool_name, self._function = tool_name, function
        self._context = contextvars.copy_context()
        self._call = DaemonCall(self._work, f"tool {tool_name}")
        self._is_over = self._is_hung = False

    async def run(self) -> Any:
        with _lock:
            _waiting.setdefault(self._tool_name, {})[self] = None
            metrics.waiting_tool_calls.inc()
            _start_those_with_room()
        try:
            return await self._call.result()
        except asyncio.CancelledError:
            self._abandon()
            raise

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
            self._call.start()
        except RuntimeError as error:  # the system has no thread to give
            self._call.finish(None, error)
            return
        self.started = True
        _running[self._tool_name] += 1
        metrics.tool_threads.inc()

    def _work(self) -> Any:
        try:
            return self._context.run(self._function)
        finally:
            with _lock:
                self._is_over = True
                _running[self._tool_name] -= 1
                if not _running[self._tool_name]:
                    del _running[self._tool_name]
                metrics.tool_threads.dec()
                metrics.hung_tool_threads.dec(self._is_hung)
                _start_those_with_room()


def _start_those_with_room() -> None:
    for name in sorted(_waiting, key=lambda name: _running[name]):
        while name in _waiting and _running[name] < MAX_THREADS_OF_A_TOOL and _running.total() < MAX_THREADS:
            next(iter(_waiting[name])).start()
