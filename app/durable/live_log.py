"""The recent events of a run that this process has. Readers keep a cursor into it, so a slow one costs nothing."""

import asyncio
from collections import deque

from ..core.log import EPOCH, Entry

KEPT_ENTRIES = 512  # of those already stored; a reader that is further behind reads the store


class LiveLog:
    def __init__(self, epoch: int) -> None:
        self.floor = self.head = epoch * EPOCH  # it holds the positions after `floor`, up to `head`
        self.closed = False
        self.at_rest = False  # it closed on the run's pause or end, so nothing follows
        self._entries: list[Entry] = []
        self._barriers: deque[int] = deque()
        self._waiters: list[asyncio.Future[None]] = []

    def append(self, entry: Entry) -> None:
        self._entries.append(entry)
        self.head = entry.position
        if self._waiters and not self._barriers:
            self.wake()

    def hold(self) -> None:
        """Show nothing that comes after this until the matching `release`."""
        self._barriers.append(self.head)

    def release(self) -> None:
        self._barriers.popleft()
        self.wake()

    def trim(self, stored: int) -> None:
        if (surplus := stored - self.floor - KEPT_ENTRIES) > KEPT_ENTRIES:
            del self._entries[:surplus]
            self.floor += surplus

    def close(self, *, at_rest: bool) -> None:
        if not self.closed:
            self.closed, self.at_rest = True, at_rest
            self.wake()

    def after(self, cursor: int) -> list[Entry]:
        shown = self._barriers[0] if self._barriers else self.head
        return self._entries[cursor - self.floor : shown - self.floor]

    def changed(self) -> asyncio.Future[None]:
        self._waiters.append(waiter := asyncio.get_running_loop().create_future())
        return waiter

    def wake(self) -> None:
        waiters, self._waiters = self._waiters, []
        for waiter in waiters:
            if not waiter.done():
                waiter.set_result(None)
