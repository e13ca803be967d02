"""What a run and an idle replica ask of PostgreSQL: python -m benchmarks.capacity"""

import asyncio
from collections.abc import Awaitable
from contextlib import ExitStack

import psutil
import uvloop

from . import load
from .contenders import Server, Stage, install, stage, started
from .wide.meter import table

RUNS, STREAMS, IDLE_SECONDS = 200, 100, 10
REPLICAS = 1, 4, 16
COLUMNS = "Statements", "Commits that write", "Pages read", "WAL, kB", "CPU, ms"
_TOTALS = """SELECT sum(calls), pg_snapshot_xmax(pg_current_snapshot()), sum(shared_blks_hit + shared_blks_read),
    pg_wal_lsn_diff(pg_current_wal_lsn(), '0/0') / 1000 FROM pg_stat_statements"""


def totals(on: Stage) -> list[float]:
    return [*map(float, on.postgres.sql(_TOTALS).split("|")), load.cpu_seconds(psutil.Process(on.postgres.pid)) * 1000]


async def asked(on: Stage, label: str, work: Awaitable[object], times: int, server: Server | None = None) -> list[str]:
    """What the work costs, and the `server`'s background work after it, divided by `times`."""
    before = totals(on)
    await work
    if server:
        await load.settle(server)
    return [label, *(f"{(now - then) / times:.1f}" for then, now in zip(before, totals(on), strict=True))]


async def main() -> None:
    install("treadle")
    with stage() as on, ExitStack() as stack:
        on.postgres.sql("ALTER SYSTEM SET shared_preload_libraries = pg_stat_statements")
        on.postgres.stop("fast")
        on.postgres.start()
        on.postgres.sql("CREATE EXTENSION pg_stat_statements")
        database = on.postgres.new_database()
        servers = [first := stack.enter_context(started(on, "treadle", database))]
        await load.one_after_another(first, "tools", 20)
        await load.settle(first)
        rows = [
            await asked(on, "A chat", load.one_after_another(first, "chat", RUNS), RUNS, first),
            await asked(on, "Three tool steps", load.one_after_another(first, "tools", RUNS), RUNS, first),
            await asked(
                on, f"A 4 s stream among {STREAMS}", load.all_at_once(servers, "paced", STREAMS), STREAMS, first
            ),
        ]
        for count in REPLICAS:
            servers += [stack.enter_context(started(on, "treadle", database)) for _ in range(count - len(servers))]
            await load.settle(first)
            idle = asyncio.sleep(IDLE_SECONDS)
            rows.append(await asked(on, f"An idle replica among {count}, a second", idle, count * IDLE_SECONDS))
        chats = load.one_after_another(first, "chat", RUNS)
        rows.append(await asked(on, f"A chat, beside {len(servers) - 1} idle replicas", chats, RUNS, first))
    print(table("Asked of PostgreSQL", COLUMNS, rows))


if __name__ == "__main__":
    uvloop.run(main())
