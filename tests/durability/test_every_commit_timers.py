"""A schedule's occurrence, the follow-up that its run sets and their webhooks are cut off at each commit in turn.

A reader follows the thread throughout, on whichever replica lives.
"""

import json
from datetime import UTC, datetime, timedelta

from tests.durability.sweep import Case, sweep, sweeping
from tests.support.receiver import SECRET, Receiver
from tests.support.service import ok, read_events, refused
from treadle import Agent, Webhook
from treadle.testing import ScriptedModel, call

FEWEST_COMMITS = 12  # two timers' claims and runs, the runs' ends, the follow-up, and two deliveries' claims and ends


def answer(request):
    last = request.messages[-1]
    if last.content == "Begin":
        return call("agent.schedule", message="Look again", in_seconds=1)
    return "Planned." if last.role == "tool" else "Looked."


def read(api, path, **params):
    return api.get(path, params=params).raise_for_status().json()


class Reminder(Case):
    def __init__(self, name, receiver):
        self.name, self.agent = name, Agent(name=name, model=ScriptedModel.answering(answer), scheduling=True)
        self.receiver, self.webhooks, self.events = receiver, [Webhook(receiver.url, SECRET, name=name)], []

    def prepare(self, api):
        ok(api.post("/threads", json={"id": self.name}), 201)
        body = {"message": "Begin", "at": "2099-01-01", "thread_id": self.name}
        self._schedule = f"/schedules/{ok(api.post('/schedules', json=body), 201)['id']}"

    def go_on(self, api):
        if read(api, self._schedule)["at"].startswith("2099"):
            self._make_due(api)
            return False
        if not self._is_told:
            self._read_on(api)
        return self._is_told and [each["status"] for each in self.deliveries(api)] == ["delivered"] * 2

    def _make_due(self, api):
        """It waits for the answer: a slow change that was sent again would set the schedule going twice."""
        at = (datetime.now(UTC) + timedelta(seconds=1)).isoformat()
        answer = api.patch(self._schedule, json={"at": at}, timeout=60)
        if answer.is_client_error:
            refused(answer, 422, "time_in_past")

    def _read_on(self, api):
        headers = {"Last-Event-ID": self.events[-1].id} if self.events else {}
        with api.stream("GET", f"/threads/{self.name}/events", headers=headers) as response:
            for event in read_events(response) if response.status_code != 503 else ():
                self.events.append(event)
                assert not event.data.get("message", {}).get("is_error"), event
                if self._is_told:
                    break

    @property
    def _is_told(self):
        return [event.type for event in self.events].count("execution_complete") == 2

    def deliveries(self, api):
        runs = read(api, f"/threads/{self.name}/runs")["data"]
        return [each for run in runs for each in read(api, "/admin/webhooks/deliveries", run_id=run["id"])["data"]]

    def check(self, api):
        messages = api.messages(self.name)
        assert [event.data["message"] for event in self.events if event.type == "message_created"] == messages
        authors = [each["author"]["type"] for each in messages]
        assert authors == ["schedule", "agent", "tool", "agent", "schedule", "agent"]
        schedules = ok(api.get("/schedules", params={"thread_id": self.name}))["data"]
        assert [(each["status"], each["error"]) for each in schedules] == [("finished", None)] * 2
        runs = [run for each in schedules for run in ok(api.get(f"/schedules/{each['id']}/runs"))["data"]]
        assert [run["status"] for run in runs] == ["completed"] * 2
        sent = {
            (headers["webhook-id"], json.loads(body)["data"]["run"]["id"]) for headers, body in self.receiver.requests
        }
        ours = {pair for pair in sent if pair[1] in [run["id"] for run in runs]}
        assert ours == {(each["id"], each["run_id"]) for each in self.deliveries(api)}


@sweeping
def test_another_replica_carries_on(server, pool, tmp_path, stored):
    with Receiver() as receiver:
        cases = sweep(lambda name: Reminder(name, receiver), server.new_database(), stored, tmp_path, pool)
    assert len(cases) >= FEWEST_COMMITS
