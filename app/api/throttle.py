"""Limits the processor time that the readers of one run can take.

Each reader costs one write for each event, even if it never reads. So when a run has many readers, the later ones get
their events in batches.
"""

import random
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

UNTHROTTLED_READERS = 16  # the first readers of a run get each event at once
SECONDS_PER_READER = 0.001  # about ten times what a write costs
MAX_DELAY_SECONDS = 1


class ReaderThrottle:
    """Counts the readers of each run, and tells each one how long to wait between writes."""

    def __init__(self) -> None:
        self._readers: Counter[str] = Counter()

    @contextmanager
    def reading(self, run_id: str) -> Iterator[Callable[[], float]]:
        """Count one more reader. Gives a function that returns the seconds to wait after a write."""
        self._readers[run_id] += 1
        is_throttled = self._readers[run_id] > UNTHROTTLED_READERS

        def delay() -> float:
            if not is_throttled or (count := self._readers[run_id]) <= UNTHROTTLED_READERS:
                return 0
            jitter = random.uniform(0.5, 1.5)  # keeps the readers from all waking together
            return min(count * SECONDS_PER_READER, MAX_DELAY_SECONDS) * jitter

        try:
            yield delay
        finally:
            self._readers[run_id] -= 1
            if not self._readers[run_id]:
                del self._readers[run_id]
