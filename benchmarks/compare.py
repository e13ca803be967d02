"""Treadle beside its peers, on PostgreSQL: python -m benchmarks.compare [NAME ...] [--rounds 3] [--chart FILE]"""

import argparse
import math
import sys
import uuid
from bisect import bisect
from dataclasses import replace
from pathlib import Path
from statistics import median

import psutil
import uvloop

from . import load
from .chart import draw
from .contenders import CONTENDERS, Server, Stage, install, stage, started
from .fake_model import FILLER

Figures = dict[str, float]

LADDER = (5, 10, 15, 20, 30, 40, 50, 75, 100, 150, 200, 250, 300, 350, 400, 450, 500, 600)
MOST_DELAY_MS, MOST_FIRST_TOKEN_MS = 50, 250
MOST_SECONDS, WARM_UP_SECONDS = 2, 15  # of runs one after another
LONG_THREAD, HELD = str(uuid.uuid4()), "Paced streams held"


async def cost(on: Stage, server: Server, label: str, message: str, runs: int, thread: str | None = None) -> Figures:
    processes = {"CPU": server.process, "PostgreSQL CPU": psutil.Process(on.postgres.pid)}

    def clocks() -> dict[str, float]:
        return {what: load.cpu_seconds(process) for what, process in processes.items()}

    before = clocks()
    tally = await load.one_after_another(server, message, runs, MOST_SECONDS, thread)
    await load.settle(server)
    after = clocks()
    await load.settle(server)  # what that wait costs with no runs before it is not the runs' cost
    spent = {what: (after[what] - before[what]) - (idle - after[what]) for what, idle in clocks().items()}
    await load.check_stored(server, tally.threads[-1], message)
    figures = {f"{what}, {label} (ms)": seconds * 1000 / len(tally.threads) for what, seconds in spent.items()}
    return figures | {f"First token, {label} (ms)": tally.median_first_token_ms}


async def holds(server: Server, streams: int) -> bool:
    tally = await load.all_at_once([server], "paced", streams)
    await load.check_stored(server, tally.threads[-1], "paced")
    return tally.p99_delay_ms < MOST_DELAY_MS and tally.median_first_token_ms < MOST_FIRST_TOKEN_MS


async def capacity(server: Server, guess: float) -> int:
    """From the guess, it climbs the ladder until a step is not held, or descends until one is."""
    at = max(1, bisect(LADDER, guess)) - 1
    if await holds(server, LADDER[at]):
        while at + 1 < len(LADDER) and await holds(server, LADDER[at + 1]):
            at += 1
        return LADDER[at]
    for streams in reversed(LADDER[:at]):
        if await holds(server, streams):
            return streams
    return 0


def sending_all(server: Server) -> Server:
    contender = server.contender
    return replace(server, contender=replace(contender, ask=contender.ask_with_whole_thread or contender.ask))


async def template(on: Stage, name: str) -> str:
    """A database with the server's tables and one long thread, which each round copies."""
    with started(on, name, database := on.postgres.new_database(empty=True)) as server:
        await load.one_after_another(sending_all(server), "fill" + FILLER, 90, math.inf, LONG_THREAD)
        await load.settle(server)
    return database


async def measure(on: Stage, name: str, database: str, held_before: float | None) -> Figures:
    with started(on, name, on.postgres.copy_of(database)) as server:
        for message in "tools", "chat":
            await load.one_after_another(server, message, server.contender.warm_up_runs // 2, WARM_UP_SECONDS / 2)
        await load.settle(server)
        figures = await cost(on, server, "chat", "chat", 500) | await cost(on, server, "three tool steps", "tools", 500)
        figures |= await cost(on, sending_all(server), "200-message thread", "chat", 20, LONG_THREAD)
        if server.contender.ask_with_whole_thread:
            figures |= await cost(on, server, "that thread, as it is summarised", "chat", 20, LONG_THREAD)
        figures |= {"Memory after those runs (MB)": load.megabytes(server.process)}
        figures |= {"Start-up (s)": server.start_seconds}
        guess = 1500 / figures["CPU, chat (ms)"] if held_before is None else held_before
        return {HELD: await capacity(server, guess), **dict(sorted(figures.items()))}


def table(results: dict[str, Figures]) -> str:
    measures = list(max(results.values(), key=len))
    rows = [["Measure", *results], ["---"] * (len(results) + 1)]
    rows += [[what, *(f"{each[what]:.3g}" if what in each else "" for each in results.values())] for what in measures]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(CONTENDERS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--chart", type=Path)
    options = parser.parse_args()

    for name in options.names:
        install(name)
    rounds: dict[str, list[Figures]] = {name: [] for name in options.names}
    with stage() as on:
        templates = {name: await template(on, name) for name in options.names}
        for _ in range(options.rounds):  # in turns, so that a noisy minute does not fall on one server
            for name, so_far in rounds.items():
                so_far.append(await measure(on, name, templates[name], so_far[-1][HELD] if so_far else None))
                print(name, {what: round(value, 1) for what, value in so_far[-1].items()}, file=sys.stderr)
    medians = {name: {what: median(one[what] for one in each) for what in each[0]} for name, each in rounds.items()}
    print(table(medians))
    if options.chart:
        options.chart.write_text(draw(medians))


if __name__ == "__main__":
    uvloop.run(main())
