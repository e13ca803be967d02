"""How long to wait before trying again."""

import random
from dataclasses import dataclass


@dataclass(frozen=True)
class Backoff:
    """A wait in seconds that doubles with each failure, from `first` up to `longest`."""

    first: float
    longest: float
    jitter: float = 0  # up to this share is taken off at random, so that callers do not all come back together

    def after(self, failures: int) -> float:
        doublings = min(failures - 1, 32)  # or a long outage would overflow the float
        return min(self.first * 2.0**doublings, self.longest) * random.uniform(1 - self.jitter, 1)
