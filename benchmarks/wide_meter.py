"""Timing a piece of work, and setting out the figures."""

import ctypes
import time
from collections.abc import Callable, Iterable, Sequence
from statistics import median
from typing import NamedTuple

import psutil

from .load import family

Work = Callable[[], object]

SECONDS, FEWEST, MOST = 0.2, 3, 15  # the tries of one measurement
SETTLE_SECONDS = 0.002  # work that is left when the answer has come counts too
_LIBC = ctypes.CDLL(None)


class Cost(NamedTuple):
    cpu_ms: float
    wall_ms: float

    def __str__(self) -> str:
        return f"{_rounded(self.cpu_ms)} ({_rounded(self.wall_ms)})"


def _rounded(ms: float) -> str:
    return f"{ms:.{2 if ms < 1 else 1 if ms < 10 else 0}f}"


def _cpu_seconds(process: psutil.Process) -> float:
    """From the process's own clock. psutil counts in ticks of 10 ms, longer than most of what is timed here."""
    clock = ctypes.c_int()
    if _LIBC.clock_getcpuclockid(process.pid, ctypes.byref(clock)):
        raise RuntimeError(f"Process {process.pid} ended while it was being timed.")
    return time.clock_gettime(clock.value)


def measure(process: psutil.Process, prepare: Callable[[], Work]) -> Cost:
    """`prepare` gives the work for one try, and is not timed. Nor is the first try."""
    prepare()()
    # The servers are this process's children too, so of those only the readers of attachments count.
    is_here = process == psutil.Process()
    members = [each for each in family(process) if not is_here or each == process or _reads_files(each, process)]
    tries: list[Cost] = []
    deadline = time.monotonic() + SECONDS
    while len(tries) < FEWEST or (len(tries) < MOST and time.monotonic() < deadline):
        work = prepare()
        time.sleep(SETTLE_SECONDS)
        cpu, began = sum(map(_cpu_seconds, members)), time.monotonic()
        work()
        wall = time.monotonic() - began
        time.sleep(SETTLE_SECONDS)
        tries.append(Cost((sum(map(_cpu_seconds, members)) - cpu) * 1000, wall * 1000))
    return Cost(*map(median, zip(*tries, strict=True)))


def _reads_files(child: psutil.Process, parent: psutil.Process) -> bool:
    return child.ppid() == parent.pid and "attachments" in " ".join(child.cmdline())


def expect(found: object, wanted: object) -> None:
    """Work counts only if its result is right."""
    if found != wanted:
        raise RuntimeError(f"Expected {str(wanted)[:200]}, and got {str(found)[:200]}")


def table(title: str, columns: Iterable[str], rows: Iterable[Sequence[object]]) -> str:
    head = [title, *columns]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (head, ["---"] * len(head), *rows))
