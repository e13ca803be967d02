"""A bound on the processor time that one run's readers take.

Until the kernel's buffers fill, a client that never reads looks like one that does, and costs a write for each event.
"""

import random
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

FRONT_ROW = 16  # readers of a run who get each event at once
SECONDS_A_READER = 0.001  # about ten times what a write costs
LONGEST_PAUSE = 1


class Crowds:
    def __init__(self) -> None:
        self._sizes: Counter[str] = Counter()

    @contextmanager
    def joining(self, run_id: str) -> Iterator[Callable[[], float]]:
        """Gives the seconds that this reader pauses after a write. What comes meanwhile shares the next one."""
        self._sizes[run_id] += 1
        is_behind = self._sizes[run_id] > FRONT_ROW

        def pause() -> float:
            if not is_behind or (size := self._sizes[run_id]) <= FRONT_ROW:
                return 0
            return min(size * SECONDS_A_READER, LONGEST_PAUSE) * random.uniform(0.5, 1.5)  # or all wake together

        try:
            yield pause
        finally:
            self._sizes[run_id] -= 1
            if not self._sizes[run_id]:
                del self._sizes[run_id]
