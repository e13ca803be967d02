"""A bound on the memory that waits for clients who do not read their streams."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from ..settings import MIB

MAX_BYTES = 64 * MIB
STALL_SECONDS = 0.5


@dataclass(eq=False)
class _Hold:
    parts: Sequence[bytes]
    drop: Callable[[], None]


class Backlog:
    """Past `MAX_BYTES` in all, the streams that have stood still longest are dropped. Their clients can resume."""

    def __init__(self) -> None:
        self._last_progress: dict[_Hold, float] = {}  # oldest first
        self._holders: Counter[int] = Counter()  # by a part's identity, so that one that is shared counts once
        self._bytes = 0

    @contextmanager
    def holding(self, parts: Sequence[bytes], drop: Callable[[], None]) -> Iterator[Callable[[], None]]:
        """Count these as waiting to be sent. Gives the function to call whenever the client has taken some."""
        hold = _Hold(parts, drop)

        def note_progress() -> None:
            if self._last_progress.pop(hold, None) is not None:
                self._last_progress[hold] = time.monotonic()

        for part in parts:
            self._bytes += 0 if self._holders[id(part)] else len(part)
            self._holders[id(part)] += 1
        self._last_progress[hold] = time.monotonic()
        self._make_room()
        try:
            yield note_progress
        finally:
            self._release(hold)

    def _make_room(self) -> None:
        while self._bytes > MAX_BYTES:
            hold, since = next(iter(self._last_progress.items()))
            if time.monotonic() - since < STALL_SECONDS:
                return
            self._release(hold)
            hold.drop()

    def _release(self, hold: _Hold) -> None:
        if self._last_progress.pop(hold, None) is None:
            return
        for part in hold.parts:
            self._holders[id(part)] -= 1
            if not self._holders[id(part)]:
                del self._holders[id(part)]
                self._bytes -= len(part)
