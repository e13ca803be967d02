"""Timing a piece of work, and setting out the figures."""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from statistics import median
from typing import NamedTuple

import psutil

from ..load import cpu_clock

Work = Callable[[], object]

SECONDS, FEWEST, MOST = 0.15, 3, 15  # the tries of one measurement
SETTLE_SECONDS = 0.002  # work that is left when the answer has come counts too


class Cost(NamedTuple):
    cpu_ms: float
    wall_ms: float

    def __str__(self) -> str:
        return f"{_rounded(self.cpu_ms)} ({_rounded(self.wall_ms)})"


def _rounded(ms: float) -> str:
    return f"{ms:.{2 if ms < 1 else 1 if ms < 10 else 0}f}"


def _cpu_clocks(process: psutil.Process) -> list[int]:
    """Its own, and those of its readers of attachments."""
    clocks = []
    for member in (process, *process.children()):
        with suppress(psutil.NoSuchProcess):
            if member == process or "treadle.attachments.child" in member.cmdline():
                clocks.append(cpu_clock(member))
    return clocks


def _readings(clocks: Iterable[int]) -> dict[int, float]:
    seconds = {}
    for clock in clocks:
        with suppress(OSError):  # an idle reader has ended
            seconds[clock] = time.clock_gettime(clock)
    return seconds


def measure(process: psutil.Process, prepare: Callable[[], Work]) -> Cost:
    """`prepare` gives the work for one try, and is not timed. Nor is the first try."""
    prepare()()
    tries: list[Cost] = []
    deadline = time.monotonic() + SECONDS
    while len(tries) < FEWEST or (len(tries) < MOST and time.monotonic() < deadline):
        work, clocks = prepare(), _cpu_clocks(process)
        time.sleep(SETTLE_SECONDS)
        cpu, began = _readings(clocks), time.monotonic()
        work()
        wall = time.monotonic() - began
        time.sleep(SETTLE_SECONDS)
        spent = sum(seconds - cpu[clock] for clock, seconds in _readings(clocks).items())
        tries.append(Cost(spent * 1000, wall * 1000))
    return Cost(*map(median, zip(*tries, strict=True)))


def expect(found: object, wanted: object) -> None:
    """Work counts only if its result is right."""
    if found != wanted:
        raise RuntimeError(f"Expected {str(wanted)[:200]}, and got {str(found)[:200]}")


def table(title: str, columns: Iterable[str], rows: Iterable[Sequence[object]]) -> str:
    head = [title, *columns]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (head, ["---"] * len(head), *rows))
