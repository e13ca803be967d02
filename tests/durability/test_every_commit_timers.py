"""A schedule's occurrence, the follow-up that its run sets and their webhooks are cut off at each commit in turn.

A reader follows the thread throughout, on whichever replica lives.
"""

import json
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from tests.durability.scene import LEASE, started, sweep
from tests.support.receiver import SECRET, Receiver
from tests.support.servers import wait_until
from tests.support.service import Client, ok, read_events, serving
from treadle import Agent, Settings, Webhook, create_app
from treadle.testing import ScriptedModel, call

SWEEP_SECONDS = 600
FEWEST_COMMITS = 12  # two timers' claims and runs, the runs' ends, the follow-up, and two deliveries' claims and ends

pytestmark = [pytest.mark.slow, pytest.mark.timeout(SWEEP_SECONDS)]


def answer(request):
    last = request.messages[-1]
    if last.content == "Begin":
        return call("agent.schedule", message="Look again", in_seconds=1)
    return "Planned." if last.role == "tool" else "Looked."


class Case:
    """A thread, with an agent and a webhook of its own so that no other case's replica carries it on."""

    def __init__(self, name, receiver):
        self.name, self.agent = name, Agent(name=name, model=ScriptedModel.answering(answer), scheduling=True)
        self.receiver, self.webhook, self.events = receiver, Webhook(receiver.url, SECRET, name=name), []

    def begin(self, api):
        ok(api.post("/threads", json={"id": self.name}), 201)
        body = {"message": "Begin", "at": "2099-01-01", "thread_id": self.name}
        self._schedule = ok(api.post("/schedules", json=body), 201)["id"]

    def make_due(self, api):
        at = (datetime.now(UTC) + timedelta(seconds=0.5)).isoformat()
        return api.patch(f"/schedules/{self._schedule}", json={"at": at}).is_success

    def read_on(self, api):
        """Until the last answer, or until the stream is silent for a second."""
        if self.is_told:
            return True
        headers = {"Last-Event-ID": self.events[-1].id} if self.events else {}
        with (
            suppress(httpx.TransportError),
            Client(api.url) as reader,
            reader.stream("GET", f"/threads/{self.name}/events", headers=headers, timeout=1) as response,
        ):
            for event in read_events(response) if response.is_success else ():
                self.events.append(event)
                if self.is_told:
                    break
        return self.is_told

    @property
    def is_told(self):
        return [event.type for event in self.events].count("execution_complete") == 2

    def deliveries(self, api):
        runs = ok(api.get(f"/threads/{self.name}/runs"))["data"]
        log = [ok(api.get("/admin/webhooks/deliveries", params={"run_id": run["id"]}))["data"] for run in runs]
        return [each for of_run in log for each in of_run]

    def is_delivered(self, api):
        return [each["status"] for each in self.deliveries(api)] == ["delivered"] * 2

    def check(self, api):
        wait_until(lambda: self.read_on(api), "the last answer")
        wait_until(lambda: self.is_delivered(api), "the webhooks")
        messages = api.messages(self.name)
        assert [event.data["message"] for event in self.events if event.type == "message_created"] == messages
        assert [each["author"]["type"] for each in messages] == [
            "schedule",
            "agent",
            "tool",
            "agent",
            "schedule",
            "agent",
        ]
        schedules = ok(api.get("/schedules", params={"thread_id": self.name}))["data"]
        assert [(each["status"], each["error"]) for each in schedules] == [("finished", None)] * 2
        runs = [run for each in schedules for run in ok(api.get(f"/schedules/{each['id']}/runs"))["data"]]
        assert [run["status"] for run in runs] == ["completed"] * 2
        sent = {
            (headers["webhook-id"], json.loads(body)["data"]["run"]["id"]) for headers, body in self.receiver.requests
        }
        ours = {pair for pair in sent if pair[1] in [run["id"] for run in runs]}
        assert ours == {(each["id"], each["run_id"]) for each in self.deliveries(api)}


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server


@pytest.mark.parametrize("stored", [False, True], ids=["rolled back", "stored unheard"])
def test_another_replica_carries_on(server, proxies, replica, receiver, pool, tmp_path, stored):
    url = server.new_database()
    onlooker = replica(url)  # which has none of the agents and webhooks

    def interrupt(number, stack):
        """False if there are fewer commits."""

        def start(address, **settings):
            chosen = Settings(database_url=address, data_dir=tmp_path, shutdown_seconds=0, _env_file=None, **settings)
            return started(stack, lambda: serving(create_app([case.agent], settings=chosen, webhooks=[case.webhook])))

        case, proxy, is_over = Case(f"case{number}", receiver), proxies(url), threading.Event()
        victim = start(proxy.url, lease_seconds=LEASE, database_pool_size=2)
        stack.callback(proxy.restore)
        case.begin(victim)
        wait_until(lambda: case.make_due(victim), "the change")
        proxy.cut_at_commit(number, stored=stored)
        reading = pool.submit(wait_until, lambda: is_over.is_set() or case.read_on(victim), "the cut")
        wait_until(lambda: proxy.tripped.is_set() or case.is_delivered(onlooker), "the cut")
        if not (was_cut := proxy.tripped.is_set()):
            proxy.restore()
        is_over.set()
        reading.result()

        case.check(survivor := start(url))
        proxy.restore()  # the old owner comes back with its writes in hand, and must store none of them
        wait_until(lambda: victim.get("/ready").is_success, "the old owner")
        case.check(survivor)
        return was_cut

    assert sweep(pool, interrupt) >= FEWEST_COMMITS
