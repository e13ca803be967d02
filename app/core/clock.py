"""The time that timers go by. It is the real time, unless a test has moved it on with `treadle.testing`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from .records import now


@dataclass
class Clock:
    ahead: timedelta = timedelta()
    skips_sleeps: bool = False
    listeners: set[Callable[[], None]] = field(default_factory=set)  # called from any thread when it jumps

    def now(self) -> datetime:
        return now() + self.ahead

    def advance(self, by: timedelta | float) -> None:
        self.ahead += by if isinstance(by, timedelta) else timedelta(seconds=by)
        for listener in list(self.listeners):
            listener()


clock = Clock()
