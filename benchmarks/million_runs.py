"""How long the operators' routes take among a million runs: `python -m benchmarks.million_runs postgres|sqlite`.

The runs are copies of a real one, made by SQL. They span 30 days, 100 tenants, 5,000 users and 5 agents. One in 50 is
added to the figures, which fills every point of a chart.
"""

import sqlite3
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

from tests.support.databases import postgres_server
from tests.support.service import Client, Replica, ok
from treadle.store.schema import runs

RUNS, DAYS = 1_000_000, 30
AGENTS = """
from treadle import Agent
from treadle.testing import ScriptedModel
agent = Agent(model=ScriptedModel.answering(lambda request: "Hello."))
"""


def seeding(is_postgres: bool, count: int = RUNS) -> list[str]:
    start, gap = int((time.time() - DAYS * 86_400) * 1e6), DAYS * 86_400_000_000 // count
    at = f"({start} + n * CAST({gap} AS BIGINT))"
    if is_postgres:
        hex_time, separator = f"to_hex({at})", "chr(31)"
        day = f"""to_char(to_timestamp({at} / 1e6) AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24')"""
    else:
        hex_time, separator, day = (
            f"printf('%x', {at})",
            "char(31)",
            f"strftime('%Y-%m-%dT%H', {at} / 1e6, 'unixepoch')",
        )
    run_id, tenant, user = f"'run_' || {hex_time} || '0000000000000000'", "'t' || (n % 100)", "'u' || (n % 5000)"
    values = {name: name for name in runs.c.keys()} | {  # noqa: SIM118
        "id": run_id,
        "root_id": run_id,
        "thread_uid": f"'th_' || {hex_time}",
        "owner": f"{tenant} || {separator} || {user}",
        "tenant": tenant,
        "user_id": user,
        "agent": "'a' || (n % 5)",
        "agent_version": "'v' || (n % 5) || '.' || (n / 100000)",
        "status": "CASE WHEN n % 47 = 0 THEN 'failed' WHEN n % 499 = 0 THEN 'paused' ELSE 'completed' END",
        "error_code": "CASE WHEN n % 47 = 0 THEN 'code' || (n % 3) END",
        "rating": "CASE WHEN n % 101 = 0 THEN -1 END",
        "is_tallied": "n % 50 <> 1",
        "prune_after": "NULL",
        "state": f"replace(replace(state, id, {run_id}), '{datetime.now(UTC):%Y-%m-%dT%H}', {day})",
    }
    numbers = f"WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count})"
    counts = "count(*), 900, 100, 1000, 0, 0, 0, 1000, 0.01"
    return [
        f"INSERT INTO treadle_runs ({', '.join(values)}) {numbers} "
        f"SELECT {', '.join(values.values())} FROM (SELECT * FROM treadle_runs LIMIT 1) AS model CROSS JOIN numbers",
        "INSERT INTO treadle_usage (owner, day, agent, tenant, model, worker, runs, prompt_tokens, completion_tokens, "
        "total_tokens, cached_tokens, cache_write_tokens, reasoning_tokens, priced_tokens, cost_usd) "
        f"{numbers} SELECT {values['owner']}, substr({day}, 1, 10), {values['agent']}, {tenant}, 'm', 'w', {counts} "
        "FROM numbers GROUP BY 1, 2, 3, 4",
        *["VACUUM ANALYZE"] * is_postgres,
    ]


def paths() -> list[str]:
    hour_ago, fortnight = (f"{datetime.now(UTC) - timedelta(hours=hours):%FT%T}" for hours in (1, 14 * 24))
    filters = f"""limit=50 status=failed status=completed status=cancelled agent=a3 agent=none version=v1.0 tenant=t7
        user_id=u7 error_code=code1 rating=-1 status=failed&since={hour_ago} until={fortnight} tenant=t7&status=failed
        tenant=t7&rating=-1 agent=a1&version=v2.0 agent=a1&tenant=t7"""
    return [
        *(f"/admin/runs?{each}" for each in filters.split()),
        *("/admin/waiting", "/admin/waiting?tenant=t7", "/admin/replicas", "/admin/schedules"),
        *("/admin/figures", "/admin/figures?interval=day&tenant=t1", f"/admin/figures?since={fortnight}"),
        *(f"/admin/usage?group_by={each}" for each in ("tenant", "user", "agent", "model", "day", "user&tenant=t7")),
    ]


def milliseconds(client: Client, path: str) -> float:
    started = time.perf_counter()
    response = client.get(path)
    elapsed = (time.perf_counter() - started) * 1000
    ok(response)
    return elapsed


def measure(client: Client, run_id: str) -> None:
    print("median ms | slowest read of a run meanwhile, ms | route")
    with ThreadPoolExecutor(1) as pool, Client(client.url) as other:
        for path in paths():
            times = sorted(milliseconds(client, path) for _ in range(3))
            work, beside = pool.submit(milliseconds, client, path), []
            while not (beside and work.done()):
                beside.append(milliseconds(other, f"/runs/{run_id}"))
            print(f"{times[1]:9.0f} | {max(beside):6.0f} | {path}", flush=True)


def main(kind: str) -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "agents.py").write_text(AGENTS)
        postgres = stack.enter_context(postgres_server()) if kind == "postgres" else None
        url = postgres.new_database() if postgres else f"sqlite:///{folder / 'treadle.db'}"
        with Replica(folder, "agents.py", TREADLE_DATABASE_URL=url) as replica:
            run_id = replica.client.run("Hi")["run"]["id"]
        for statement in seeding(bool(postgres)):
            if postgres:
                postgres.sql(statement, url)
            else:
                with closing(sqlite3.connect(folder / "treadle.db")) as db, db:
                    db.execute(statement)
        with Replica(folder, "agents.py", TREADLE_DATABASE_URL=url) as replica:
            started = time.perf_counter()
            while not ok(replica.client.get("/admin/figures"))["is_complete"]:
                pass
            print(f"Added {RUNS // 50} runs to the figures in {time.perf_counter() - started:.1f} s")
            measure(replica.client, run_id)


if __name__ == "__main__":
    main(sys.argv[1])
