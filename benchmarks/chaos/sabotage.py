"""Breaks each promise once the storm is over, to show that its check can fail."""

import json

import httpx

from tests.support.service import ok

from . import orders


def sabotage(cluster, conversations):
    """`conversations` are those of the first thread that chatted. Returns more threads with orders, to be judged."""
    threads = [_lose_a_timer(cluster), _lose_a_signal(cluster)]
    for thread in threads:  # or their schedules would count as lost too
        orders.eventually(lambda thread=thread: _has_occurred(cluster, thread))

    for content in ("% t0-0", "chat o0", "paid by o0"):  # a user's message, a schedule's, and a task's result
        cluster.sql(f"""DELETE FROM treadle_messages WHERE body LIKE '%"content":"{content}"%'""")
    cluster.sql("UPDATE treadle_threads SET active_run_id = 'run_0' WHERE id = 't0'")

    talk = list(conversations.values())[-1]
    talk.events.remove(next(event for event in reversed(talk.events) if event.type == "llm_stream_chunk"))

    effects = [line for line in cluster.ledger.read_text().splitlines(keepends=True) if not line.startswith("book:t")]
    cluster.ledger.write_text("".join([*effects, effects[0]]))

    headers, body = orders.eventually(
        lambda: next((each for each in cluster.receiver.requests if _ends(talk.run_id, each[1])), None)
    )
    cluster.receiver.requests.append((headers | {"webhook-id": "another"}, body))

    request = {"model": "any", "input": [{"type": "function_call_output", "call_id": "never_made", "output": ""}]}
    key = {"Authorization": f"Bearer {cluster.model.env['OPENAI_API_KEY']}"}
    httpx.post(f"{cluster.model.env['OPENAI_BASE_URL']}/responses", json=request, headers=key)
    return threads


def _lose_a_timer(cluster):
    """The database forgets when a sleeping workflow is to wake. If it has woken by then, another is tried."""
    for number in range(10):
        task = orders.place(thread := f"timer{number}", lambda: cluster.clients[0])
        orders.eventually(lambda task=task: _wait_of(cluster, task))
        cluster.sql(f"UPDATE treadle_runs SET wake_at = NULL WHERE id = '{task}'")
        if _wait_of(cluster, task) == "sleep":
            return thread
    raise RuntimeError("The machine is too busy to catch a workflow asleep.")


def _lose_a_signal(cluster):
    """The workflow never gets it."""
    task = orders.place("signal", lambda: cluster.clients[0])
    orders.eventually(lambda: _wait_of(cluster, task) == "signal")
    return "signal"


def _wait_of(cluster, task):
    return orders.wait_of(ok(cluster.clients[0].get(f"/runs/{task}")))


def _has_occurred(cluster, thread):
    return f"chat {thread}" in [message["content"] for message in cluster.clients[0].messages(thread)]


def _ends(run_id, body):
    event = json.loads(body)
    return event["type"] == "run.completed" and event["data"]["run"]["id"] == run_id
