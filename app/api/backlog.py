"""A bound on the memory that waits for clients who do not read their streams."""

import time
from collections import Counter
from collections.abc import Callable

from ..settings import MIB

MAX_BYTES = 64 * MIB
STALL_SECONDS = 0.5

Drop = Callable[[], None]
"""Ends a stream, and stands for it here."""


class Backlog:
    """Past `MAX_BYTES` in all, the streams that have stood still longest are dropped. Their clients can resume."""

    def __init__(self) -> None:
        self._held: dict[Drop, list[tuple[object, int]]] = {}
        self._last_progress: dict[Drop, float] = {}  # oldest first
        self._holders: Counter[int] = Counter()  # by identity, so that what streams share counts once
        self._bytes = 0

    def hold(self, stream: Drop, thing: object, size: int) -> None:
        """Count something as waiting to be sent, until `release`."""
        self._held.setdefault(stream, []).append((thing, size))
        self._last_progress.setdefault(stream, time.monotonic())
        self._bytes += 0 if self._holders[id(thing)] else size
        self._holders[id(thing)] += 1
        while self._bytes > MAX_BYTES:
            drop, since = next(iter(self._last_progress.items()))
            if time.monotonic() - since < STALL_SECONDS:
                return
            self.release(drop)
            drop()

    def note_progress(self, stream: Drop) -> None:
        if self._last_progress.pop(stream, None) is not None:
            self._last_progress[stream] = time.monotonic()

    def release(self, stream: Drop) -> None:
        self._last_progress.pop(stream, None)
        for thing, size in self._held.pop(stream, ()):
            self._holders[id(thing)] -= 1
            if not self._holders[id(thing)]:
                del self._holders[id(thing)]
                self._bytes -= size
