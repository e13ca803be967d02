"""Taking turns: users at a few places, and long computations with the streams."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")

SLICE_SECONDS = 0.001


async def in_slices(work: Iterable[T]) -> list[T]:
    """Go through a generator that computes, and give the event loop a turn after each millisecond.

    A thread would be worse. The loop gives up the interpreter at every read and write, and waits 5 ms to get it back.
    """
    results, until = [], time.monotonic() + SLICE_SECONDS
    for result in work:
        results.append(result)
        if time.monotonic() > until:
            await asyncio.sleep(0)
            until = time.monotonic() + SLICE_SECONDS
    return results


@dataclass
class _Share:
    places: asyncio.Semaphore
    next_in_line: asyncio.Lock


class FairSemaphore:
    """Users take turns at `total` places, and none has more than `each` at once."""

    def __init__(self, total: int, each: int) -> None:
        self._places, self._each = asyncio.Semaphore(total), each
        self._shares: WeakValueDictionary[str, _Share] = WeakValueDictionary()

    @asynccontextmanager
    async def place(self, user: str) -> AsyncIterator[None]:
        share = self._shares.setdefault(user, _Share(asyncio.Semaphore(self._each), asyncio.Lock()))
        async with share.places:
            async with share.next_in_line:  # a user stands in the common line once, however much they have waiting
                await self._places.acquire()
            try:
                yield
            finally:
                self._places.release()
