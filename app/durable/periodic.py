"""A job that runs now and then, or at once when asked, and outlasts its own failures."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress

from ..core.errors import Unavailable

log = logging.getLogger("treadle.durable")

RETRY_SECONDS = 0.5
LEAST_GAP_SECONDS = 0.01  # a burst of wake-ups makes one pass


async def cancel_all(tasks: Collection[asyncio.Task[None]]) -> None:
    """And wait for them. On Python 3.11 a driver's `wait_for` can swallow a cancel, so it is repeated."""
    while pending := [task for task in tasks if task.cancel()]:
        await asyncio.wait(pending, timeout=RETRY_SECONDS)


class PeriodicTask:
    def __init__(self, job: Callable[[], Awaitable[float | None]], *, retry_seconds: float = RETRY_SECONDS) -> None:
        """The job returns the seconds until its next pass, or `None` to wait until it is woken."""
        self._job, self._retry_seconds = job, retry_seconds
        self._woken = asyncio.Event()

    def wake(self) -> None:
        self._woken.set()

    async def run(self) -> None:
        failing = False
        while True:
            self._woken.clear()
            try:
                pause, failing = await self._job(), False
            except Exception as error:
                if not failing:
                    trace = None if isinstance(error, Unavailable) else error
                    log.warning("%s failed, and will be tried again: %s", self._job.__qualname__, error, exc_info=trace)
                pause, failing = self._retry_seconds, True
            await asyncio.sleep(LEAST_GAP_SECONDS)
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await self._woken.wait()
