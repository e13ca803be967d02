"""Sharing a few places among users."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from weakref import WeakValueDictionary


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
