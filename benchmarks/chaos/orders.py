"""Threads with a background workflow, its signal and a schedule, and what must hold for them and for webhooks."""

import json
import random
import time
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import httpx

from tests.support.persistent import Conversation
from tests.support.service import ok

PATIENCE_SECONDS = 120
BROKEN = (
    "timers lost",
    "signals lost",
    "task results lost or doubled",
    "occurrences lost or doubled",
    "webhooks lost or under two ids",
)


def eventually(attempt):
    """The first true result, or `None` once patience is spent."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if result := attempt():
                return result
        time.sleep(0.2)
    return None


def order(cluster, thread, seed):
    dice = random.Random(f"{seed} {thread}")

    def send(method, url, **options):
        def attempt():
            answer = dice.choice(cluster.clients).request(method, url, timeout=2, **options)
            return answer.status_code != 503 and answer

        return eventually(attempt)

    def schedule():
        """A repeat that comes after its time is refused, unless the first got through. So then the time is new."""
        at = (datetime.now(UTC) + timedelta(seconds=2)).isoformat()
        body = {"agent": "clerk", "message": f"chat {thread}", "at": at, "thread_id": thread}
        return send("POST", "/schedules", json=body, headers={"Idempotency-Key": thread + at}).is_success

    Conversation(thread, f"order {thread}", agent="clerk").finish(lambda: dice.choice(cluster.clients))
    eventually(schedule)
    for task in ok(send("GET", f"/threads/{thread}/tasks"))["data"]:
        time.sleep(dice.uniform(0, 2))  # so that some signals come before their wait, and some in it
        ok(send("POST", f"/runs/{task['id']}/signals/paid", json=thread), 202)


def judge(api, thread):
    def read(path):
        return ok(api.get(path))["data"]

    def is_over():
        [schedule] = read(f"/schedules?thread_id={thread}")
        runs = read(f"/threads/{thread}/runs") + read(f"/threads/{thread}/tasks")
        return schedule["status"] == "finished" and all(run["finished_at"] for run in runs)

    eventually(is_over)
    [task], stored = read(f"/threads/{thread}/tasks"), api.messages(thread)
    results = [message["content"] for message in stored if message["role"] == "task"]
    waits = (task["wait"] or {}).get("reason")
    return Counter(
        {
            "workflows": 1,
            "timers lost": waits == "sleep",
            "signals lost": waits == "signal" or set(results) - {f"paid by {thread}"} != set(),
            "task results lost or doubled": len(results) != 1,
            "occurrences lost or doubled": [message["content"] for message in stored].count(f"chat {thread}") != 1,
        }
    )


def judge_webhooks(api, threads, receiver, sabotage):
    runs = [run["id"] for thread in threads for run in ok(api.get(f"/threads/{thread}/runs"))["data"]]

    def events():
        return [json.loads(body) | {"id": headers["webhook-id"]} for headers, body in list(receiver.requests)]

    def ids_by_run():
        sent = {(event["data"]["run"]["id"], event["id"]) for event in events() if event["type"] == "run.completed"}
        return Counter(run_id for run_id, _ in sent)

    eventually(lambda: ids_by_run().keys() >= set(runs))
    ids = ids_by_run() - Counter(runs[:1] * sabotage)
    return Counter({"webhooks": ids.total(), "webhooks lost or under two ids": sum(ids[run] != 1 for run in runs)})
