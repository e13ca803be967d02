"""Treadle beside its peers, on PostgreSQL: python -m benchmarks.compare [NAME ...] [--rounds 3] [--chart FILE]"""

import argparse
import asyncio
import sys
import uuid
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import psutil
import uvloop

from . import load
from .chart import draw
from .contenders import CONTENDERS, Server, Stage, install, stage, started
from .fake_model import FILLER

Figures = dict[str, float]

LADDER = (5, 10, 15, 20, 30, 40, 50, 75, 100, 150, 200, 250, 300, 350, 400, 500)
MOST_DELAY_MS, MOST_FIRST_TOKEN_MS = 50, 250
TWO_REPLICAS = "treadle x2"


async def cost(on: Stage, server: Server, label: str, message: str, runs: int, thread: str | None = None) -> Figures:
    processes = {"CPU": server.process, "PostgreSQL CPU": psutil.Process(on.postgres.pid)}
    before = {what: load.cpu_seconds(process) for what, process in processes.items()}
    tally = await load.one_after_another(server, message, runs, seconds=4, thread=thread)
    await asyncio.sleep(0.2)  # work that is left when the stream closes counts too
    spent = {what: load.cpu_seconds(process) - before[what] for what, process in processes.items()}
    await load.check_stored(server, tally.threads[-1], message)
    figures = {f"{what}, {label} (ms)": seconds * 1000 / len(tally.threads) for what, seconds in spent.items()}
    return figures | {f"First token, {label} (ms)": tally.median_first_token_ms}


async def capacity(servers: Sequence[Server]) -> int:
    """The most paced streams that were held, climbing until two steps in a row fail."""
    held = failures = 0
    for streams in LADDER:
        tally = await load.all_at_once(servers, "paced", streams)
        await load.check_stored(servers[0], tally.threads[-1], "paced")
        if tally.p99_delay_ms < MOST_DELAY_MS and tally.median_first_token_ms < MOST_FIRST_TOKEN_MS:
            held, failures = streams, 0
        elif (failures := failures + 1) == 2:
            break
    return held


async def measure(on: Stage, name: str) -> Figures:
    database, kind = on.postgres.new_database(), name.removesuffix(" x2")
    with started(on, kind, database) as server:  # the first start makes the tables, and is not timed
        await load.one_after_another(server, "tools", 1)
    with ExitStack() as stack:
        servers = [stack.enter_context(started(on, kind, database)) for _ in range(1 + (name == TWO_REPLICAS))]
        for server in servers:
            await load.one_after_another(server, "tools", 10)
        if name == TWO_REPLICAS:
            return {"Paced streams held": await capacity(servers)}

        figures = await cost(on, server, "chat", "chat", 500) | await cost(on, server, "three tool steps", "tools", 500)
        await load.one_after_another(server, "fill" + FILLER, 90, thread=(thread := str(uuid.uuid4())))
        figures |= await cost(on, server, "200-message thread", "chat", 20, thread)
        await load.all_at_once(servers, "paced", 50)
        figures |= {
            "Memory after 50 streams (MB)": load.megabytes(server.process),
            "Start-up (s)": server.start_seconds,
        }
        return {"Paced streams held": await capacity(servers), **dict(sorted(figures.items()))}


def table(results: dict[str, Figures]) -> str:
    measures = list(max(results.values(), key=len))
    rows = [["Measure", *results], ["---"] * (len(results) + 1)]
    rows += [[what, *(f"{each[what]:.3g}" if what in each else "" for each in results.values())] for what in measures]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*CONTENDERS, TWO_REPLICAS])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--chart", type=Path)
    options = parser.parse_args()

    for name in {name.removesuffix(" x2") for name in options.names}:
        install(name)
    rounds: dict[str, list[Figures]] = {name: [] for name in options.names}
    with stage() as on:
        for _ in range(options.rounds):  # in turns, so that a noisy minute does not fall on one server
            for name, so_far in rounds.items():
                so_far.append(await measure(on, name))
                print(name, {what: round(value, 1) for what, value in so_far[-1].items()}, file=sys.stderr)
    medians = {name: {what: median(one[what] for one in each) for what in each[0]} for name, each in rounds.items()}
    print(table(medians))
    if options.chart:
        options.chart.write_text(draw({name: each for name, each in medians.items() if name != TWO_REPLICAS}))


if __name__ == "__main__":
    uvloop.run(main())
