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


def _send(replica, method, url, **options):
    def attempt():
        answer = replica().request(method, url, timeout=2, **options)
        return answer.status_code != 503 and answer

    return eventually(attempt)


def place(thread, replica):
    """Starts a workflow and a schedule on a new thread. Returns the workflow's run id."""

    def schedule():
        """A repeat that comes after its time is refused, unless the first got through. So then the time is new."""
        at = (datetime.now(UTC) + timedelta(seconds=2)).isoformat()
        body = {"agent": "clerk", "message": f"chat {thread}", "at": at, "thread_id": thread}
        return _send(replica, "POST", "/schedules", json=body, headers={"Idempotency-Key": thread + at}).is_success

    Conversation(thread, f"order {thread}", agent="clerk").finish(replica)
    eventually(schedule)
    [task] = ok(_send(replica, "GET", f"/threads/{thread}/tasks"))["data"]
    return task["id"]


def order(cluster, thread, seed):
    """Some pay at once. The others pay only once the workflow asks, so that no signal wakes one whose timer is lost."""
    dice = random.Random(f"{seed} {thread}")
    pays_at_once, replica = dice.random() < 0.5, lambda: dice.choice(cluster.clients)
    task = place(thread, replica)
    if pays_at_once or eventually(lambda: wait_of(ok(_send(replica, "GET", f"/runs/{task}"))) == "signal"):
        ok(_send(replica, "POST", f"/runs/{task}/signals/paid", json=thread), 202)


def wait_of(run):
    return run["wait"]["reason"] if run["status"] == "waiting" and run["wait"] else None


def _read(api, path):
    return ok(api.get(path))["data"]


def is_over(api, thread):
    [schedule] = _read(api, f"/schedules?thread_id={thread}")
    runs = _read(api, f"/threads/{thread}/tasks") + _read(api, f"/threads/{thread}/runs")
    return schedule["status"] == "finished" and all(run["finished_at"] for run in runs)


def judge(api, thread):
    [task], stored = _read(api, f"/threads/{thread}/tasks"), api.messages(thread)
    results = [message["content"] for message in stored if message["role"] == "task"]
    waits = wait_of(task)
    return Counter(
        {
            "workflows": 1,
            "timers lost": waits == "sleep",
            "signals lost": waits == "signal" or set(results) - {f"paid by {thread}"} != set(),
            "task results lost or doubled": len(results) != 1 and waits not in ("sleep", "signal"),
            "occurrences lost or doubled": [message["content"] for message in stored].count(f"chat {thread}") != 1,
        }
    )


def judge_webhooks(api, threads, receiver):
    runs = [run["id"] for thread in threads for run in _read(api, f"/threads/{thread}/runs")]

    def events():
        return [json.loads(body) | {"id": headers["webhook-id"]} for headers, body in list(receiver.requests)]

    def ids_by_run():
        sent = {(event["data"]["run"]["id"], event["id"]) for event in events() if event["type"] == "run.completed"}
        return Counter(run_id for run_id, _ in sent)

    eventually(lambda: ids_by_run().keys() >= set(runs))
    ids = ids_by_run()
    return Counter({"webhooks": ids.total(), "webhooks lost or under two ids": sum(ids[run] != 1 for run in runs)})
