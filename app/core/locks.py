"""Taking turns among the event loops of one process."""

import asyncio
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

POLL_SECONDS = 0.01


@asynccontextmanager
async def holding(lock: threading.Lock) -> AsyncIterator[None]:
    """Waits by polling, which blocks no loop and can be cancelled."""
    while not lock.acquire(blocking=False):
        await asyncio.sleep(POLL_SECONDS)
    try:
        yield
    finally:
        lock.release()
