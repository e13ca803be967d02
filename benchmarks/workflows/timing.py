"""What both contenders' scripts time, each in a process of its own."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable

SHAPES = (1, 1000), (20, 100), (200, 5)  # workflows at once, and the steps of each


async def report(count_to: Callable[[int], Awaitable[int]]) -> None:
    """Prints the CPU and wall milliseconds of a step, for each shape. A workflow's own start and end count too."""
    await count_to(50)
    for at_once, steps in SHAPES:
        cpu, wall = time.process_time(), time.monotonic()
        results = await asyncio.gather(*(count_to(steps) for _ in range(at_once)))
        spent = time.process_time() - cpu, time.monotonic() - wall
        assert results == [steps] * at_once
        print(json.dumps([seconds * 1000 / (at_once * steps) for seconds in spent]))
