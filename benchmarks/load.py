"""Driving runs at a server, and accounting for what they cost."""

import asyncio
import ctypes
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from statistics import median

import aiohttp
import psutil

from .contenders import Server
from .fake_model import MARK, SCRIPTS

INDEXING_SECONDS = 2.2  # Treadle indexes every 2 s
_LIBC = ctypes.CDLL(None)


def family(process: psutil.Process) -> list[psutil.Process]:
    return [process, *process.children(recursive=True)]


def cpu_clock(process: psutil.Process) -> int:
    """For `time.clock_gettime`. psutil counts in ticks of 10 ms, which is too coarse."""
    if _LIBC.clock_getcpuclockid(process.pid, ctypes.byref(clock := ctypes.c_int())):
        raise psutil.NoSuchProcess(process.pid)
    return clock.value


def cpu_seconds(process: psutil.Process) -> float:
    total = 0.0
    for member in family(process):
        with suppress(psutil.NoSuchProcess, OSError):
            reaped = member.cpu_times()
            total += time.clock_gettime(cpu_clock(member)) + reaped.children_user + reaped.children_system
    return total


def megabytes(process: psutil.Process) -> float:
    return sum(member.memory_info().rss for member in family(process)) / 2**20


@dataclass
class Tally:
    threads: list[str] = field(default_factory=list)
    first_token_ms: list[float] = field(default_factory=list)
    delay_ms: list[float] = field(default_factory=list)

    @property
    def median_first_token_ms(self) -> float:
        return median(self.first_token_ms)

    @property
    def p99_delay_ms(self) -> float:
        return sorted(self.delay_ms)[int(len(self.delay_ms) * 0.99)]


def open_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), timeout=aiohttp.ClientTimeout(total=120))


async def run_once(
    session: aiohttp.ClientSession, server: Server, tally: Tally, message: str, thread: str | None
) -> None:
    """A run counts only if each delta arrives once, in order, as an event of its own."""
    tally.threads.append(thread := thread or str(uuid.uuid4()))
    path, body = server.contender.ask(thread, message)
    numbers: list[int] = []
    began, rest = time.monotonic(), b""
    async with session.post(server.url + path, raise_for_status=True, **body) as response:
        async for data in response.content.iter_any():
            arrived = time.monotonic()
            *events, rest = (rest + data).replace(b"\r", b"").split(b"\n\n")
            for marks in map(MARK.findall, events):
                if len(marks) == 1:
                    if not numbers:
                        tally.first_token_ms.append((arrived - began) * 1000)
                    numbers.append(int(marks[0][0]))
                    tally.delay_ms.append(arrived * 1000 - int(marks[0][1]) / 1000)
    expected = SCRIPTS[message.split()[0]].deltas
    if expected > 1 and numbers != list(range(expected)):  # a lone delta cannot be told from its whole message
        raise RuntimeError(f"A {message} run gave {len(numbers)} of {expected} deltas in events of their own.")


async def one_after_another(
    server: Server, message: str, runs: int, seconds: float = 60, thread: str | None = None
) -> Tally:
    tally, deadline = Tally(), time.monotonic() + seconds
    async with open_session() as session:
        while len(tally.threads) < runs and time.monotonic() < deadline:
            await run_once(session, server, tally, message, thread)
    return tally


async def all_at_once(servers: Sequence[Server], message: str, streams: int) -> Tally:
    """The streams start over one second, and take the servers in turn."""
    tally = Tally()

    async def stream(number: int) -> None:
        await asyncio.sleep(number / streams)
        await run_once(session, servers[number % len(servers)], tally, message, None)

    async with open_session() as session:
        await asyncio.gather(*map(stream, range(streams)))
    return tally


async def settle(server: Server) -> None:
    """Wait for the work that is left when the streams have closed."""
    if path := server.contender.catch_up_at:
        async with open_session() as session, session.get(server.url + path, raise_for_status=True) as response:
            await response.read()
    await asyncio.sleep(INDEXING_SECONDS if path else 0.2)


async def check_stored(server: Server, thread: str, message: str) -> None:
    async with (
        open_session() as session,
        session.get(server.url + server.contender.stored_at.format(thread)) as response,
    ):
        numbers = {int(number) for number, _ in MARK.findall(await response.read())}
    if numbers != set(range(SCRIPTS[message].deltas)):
        raise RuntimeError(f"The answer to a {message} run was not stored.")
