"""What a workflow's step costs beside DBOS's, what sleeping runs cost, and how long a timer and a resume take.

    python -m benchmarks.workflows [steps] [resume] [sleepers]

It installs DBOS in an environment of its own, and starts PostgreSQL with its default durability on loopback.
"""

import json
import subprocess
import sys
import time
from datetime import datetime
from pathlib import Path
from statistics import median

import psutil

from benchmarks.contenders import ENVIRONMENTS
from benchmarks.wide.meter import expect, table
from tests.support.databases import Postgres, postgres_server
from tests.support.servers import scratch_folder, wait_until
from tests.support.service import Client, Replica, ok
from treadle.store.schema import runs

from .timing import SHAPES

HERE = Path(__file__).parent
ROUNDS, SLEEPERS, IDLE_SECONDS = 3, 100_000, 10


def steps(postgres: Postgres, folder: Path) -> str:
    dbos = ENVIRONMENTS / "dbos-steps"
    subprocess.run(["uv", "venv", "-q", "--allow-existing", "-p", sys.executable, dbos], check=True)
    subprocess.run(["uv", "pip", "install", "-q", "-p", dbos, "dbos>=3.9,<3.10"], check=True)
    pythons = {"Treadle": Path(sys.executable), "DBOS": dbos / "bin" / "python"}
    rounds: dict[str, list[list[list[float]]]] = {name: [] for name in pythons}
    for _ in range(ROUNDS):
        for name, python in pythons.items():
            command = [python, HERE / f"on_{name.lower()}.py", postgres.new_database(empty=True)]
            lines = subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE).stdout.splitlines()
            rounds[name].append([json.loads(line) for line in lines])

    def cell(name: str, shape: int) -> str:
        return "{:.2f} ({:.2f})".format(*map(median, zip(*(each[shape] for each in rounds[name]), strict=True)))

    rows = [[f"{a} at once, of {b} steps", *(cell(name, n) for name in pythons)] for n, (a, b) in enumerate(SHAPES)]
    return table("Milliseconds of CPU (and wall time) a step", pythons, rows)


def serve(url: str, folder: Path) -> Replica:
    return Replica(folder, HERE / "agents.py", TREADLE_DATABASE_URL=url)


def waiting(api: Client, agent: str, **arguments: float) -> dict:
    path = f"/runs/{api.start(agent=agent, input=arguments)['id']}"
    while (run := ok(api.get(path)))["status"] != "waiting":
        time.sleep(0.05)
    return run


def resume(postgres: Postgres, folder: Path) -> str:
    def seconds(api: Client, count: int) -> float:
        run, began = waiting(api, "count_and_wait", steps=count), time.monotonic()
        ok(api.post(f"/runs/{run['id']}/signals/go"), 202)
        wait_until(lambda: ok(api.get(f"/runs/{run['id']}"))["finished_at"], "the run's end")
        taken = time.monotonic() - began
        expect(api.result(run["id"])["structured_data"], count)
        return taken

    with serve(postgres.new_database(), folder) as server:
        rows = [[count, f"{seconds(server.client, count) * 1000:.0f}"] for count in (100, 100, 1000, 10_000)][1:]
    return table("Steps before the wait", ["Milliseconds from its signal to the run's end"], rows)


def sleepers(postgres: Postgres, folder: Path) -> str:
    """The many are copies of one real sleeper's row, which is all that a replica reads of a run until it is due."""

    def lateness(api: Client) -> float:
        run = waiting(api, "nap", seconds=1)
        return api.result(run["id"])["structured_data"] - datetime.fromisoformat(run["wait"]["wake_at"]).timestamp()

    def figures(server: Replica) -> list[str]:
        late, own = [lateness(server.client) * 1000 for _ in range(10)], psutil.Process(server.process.pid)
        time.sleep(5)  # for the work that follows runs
        sides = [own], psutil.Process(postgres.pid).children()
        before = [sum(sum(each.cpu_times()[:2]) for each in side) for side in sides]
        time.sleep(IDLE_SECONDS)
        after = [sum(sum(each.cpu_times()[:2]) for each in side) for side in sides]
        loads = [f"{(end - start) / IDLE_SECONDS:.1%}" for start, end in zip(before, after, strict=True)]
        return [f"{own.memory_info().rss / 1e6:.0f}", *loads, f"{median(late):.0f} ({max(late):.0f})"]

    with serve(url := postgres.new_database(), folder) as server:
        model, rows = waiting(server.client, "nap", seconds=86_400), []
        rows.append([1, *figures(server)])
        values = {name: name for name in runs.c.keys()} | dict.fromkeys(("id", "root_id"), "'run_' || n")  # noqa: SIM118
        copies = f"FROM treadle_runs, generate_series(2, {SLEEPERS}) AS n WHERE id = '{model['id']}'"
        postgres.sql(
            f"INSERT INTO treadle_runs ({', '.join(values)}) SELECT {', '.join(values.values())} {copies}", url
        )
        postgres.sql("VACUUM ANALYZE", url)
        postgres.sql("CHECKPOINT")
        rows.append([f"{SLEEPERS:,}", *figures(server)])
    columns = "Memory, MB", "Idle CPU", "PostgreSQL's idle CPU", "A timer's lateness, ms: median (worst)"
    return table("Sleeping runs", columns, rows)


def main() -> None:
    sections = {each.__name__: each for each in (steps, resume, sleepers)}
    with postgres_server(durable=True) as postgres, scratch_folder() as folder:
        for name in sys.argv[1:] or sections:
            print(sections[name](postgres, folder), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
