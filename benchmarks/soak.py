"""Mixed load on one process, with its memory, connections and tasks over time: python -m benchmarks.soak [MINUTES]"""

import asyncio
import re
import sys
import time
import uuid

import aiohttp
import uvloop

from . import load
from .contenders import Server, install, stage, started

SAMPLES = 10
MOST_GROWTH = 1.1


async def drop_and_cancel(session: aiohttp.ClientSession, server: Server) -> None:
    path, body = server.contender.ask(thread := str(uuid.uuid4()), "paced")
    async with session.post(server.url + path, raise_for_status=True, **body) as response:
        await asyncio.sleep(0.5)
        response.close()
    run = f"{server.url}/runs/{response.headers['X-Run-Id']}"
    for method, url in [
        ("POST", f"{run}/cancel"),
        ("GET", f"{run}/events"),
        ("DELETE", f"{server.url}/threads/{thread}"),
    ]:
        async with session.request(method, url, raise_for_status=True) as answer:
            await answer.read()


async def wave(server: Server) -> int:
    async with load.open_session() as session:
        tallies = await asyncio.gather(
            load.all_at_once([server], "paced", 100),
            load.one_after_another(server, "tools", 30),
            load.one_after_another(server, "chat", 30, thread=str(uuid.uuid4())),
        )
        await asyncio.gather(*(drop_and_cancel(session, server) for _ in range(20)))
    return 20 + sum(len(tally.threads) for tally in tallies)


async def sample(server: Server) -> dict[str, float]:
    await asyncio.sleep(0.5)
    async with load.open_session() as session, session.get(f"{server.url}/metrics") as response:
        tasks = float(re.findall(r"^treadle_tasks (\S+)", await response.text(), re.MULTILINE)[0])
    return {"MB": load.megabytes(server.process), "connections": len(server.process.net_connections()), "tasks": tasks}


async def main(minutes: float) -> None:
    install("treadle")
    samples, runs = [], 0
    with stage() as on, started(on, "treadle", on.postgres.new_database()) as server:
        began = time.monotonic()
        for number in range(1, SAMPLES + 1):
            while time.monotonic() - began < minutes * 60 * number / SAMPLES:
                runs += await wave(server)
            samples.append(await sample(server))
            print(
                f"{time.monotonic() - began:4.0f} s, {runs:6} runs:", {k: round(v, 1) for k, v in samples[-1].items()}
            )
    # The first samples are left out: pools and caches are still filling.
    if grown := [what for what in samples[0] if samples[-1][what] > MOST_GROWTH * max(s[what] for s in samples[1:3])]:
        sys.exit(f"These grew: {', '.join(grown)}")


if __name__ == "__main__":
    uvloop.run(main(float(sys.argv[1]) if len(sys.argv) > 1 else 10))
