"""Seeded mixes of pauses, conflict policies, quotas, repeats, forks, cancels, unlike replicas and a Python caller."""

import random
import uuid
from collections import Counter
from contextlib import suppress

import pytest

from tests.durability.scene import approval
from tests.security.people import KEY, acting_as
from tests.support.servers import wait_until
from tests.support.service import ok
from treadle import Agent, Conflict, Settings, ThreadStore, ToolContext, tool
from treadle.embedded.loops import wait_for
from treadle.testing import ScriptedModel, call

USERS, STEPS = ("ann", "bob"), 40
POLICIES = ("reject", "enqueue", "interrupt", "steer")
LIMITS = {"user_max_runs": 2, "max_queued_runs": 4}
refunds = Counter()  # by call


@tool(risk="destructive")
async def refund(ctx: ToolContext) -> str:
    refunds[ctx.idempotency_key] += 1
    return "refunded"


def answer(request):
    can_refund = any(each.name == "refund" for each in request.tools)
    return [call("refund"), call("refund")] if request.messages[-1].content == "refund" and can_refund else "Done."


def agent_with(*tools, **options):
    return Agent(model=ScriptedModel.answering(answer), tools=tools, **options)


class Mix:
    def __init__(self, seed, replicas, script):
        self.random, self.script, self.approved = random.Random(seed), script, set()
        self.users = [f"{name}-{seed}" for name in USERS]
        self.clients = {user: [acting_as(each, user) for each in replicas] for user in self.users}
        self.threads = {user: ["one", "two"] for user in self.users}

    def send(self, user, url, body):
        """To either replica, and at times again to either. A refusal is fine, and a failure is not."""
        key = {"Idempotency-Key": str(uuid.uuid4())}
        times = self.random.choice([1, 1, 2])
        answers = [self.random.choice(self.clients[user]).post(url, json=body, headers=key) for _ in range(times)]
        assert all(each.is_success or each.status_code in (404, 409, 429) for each in answers), answers[-1].text
        if answers[0].is_success:
            assert answers[-1].json()["id"] == answers[0].json()["id"]
        return next((each.json() for each in answers if each.is_success), None)

    def runs(self, user, thread):
        listed = self.clients[user][0].get(f"/threads/{thread}/runs", params={"limit": 200})
        return [] if listed.status_code == 404 else ok(listed)["data"]

    def say(self, user, thread):
        body = {"message": self.random.choice(["refund", "refund", "hi"]), "on_conflict": self.random.choice(POLICIES)}
        self.send(user, f"/threads/{thread}/runs", body | {"create_thread": True, "background": True})

    def approve(self, user, thread):
        for run in filter(lambda each: each["status"] == "paused", self.runs(user, thread)):
            chosen = run["pause"]["pending"][: self.random.choice([1, 2])]
            if self.send(
                user, f"/runs/{run['id']}/continue", {"decisions": [*map(approval, chosen)], "background": True}
            ):
                self.approved |= {(user, run["id"], each["tool_call_id"]) for each in chosen}

    def cancel(self, user, thread):
        if runs := self.runs(user, thread):
            self.send(user, f"/runs/{self.random.choice(runs[:3])['id']}/cancel", None)

    def fork(self, user, thread):
        if fork := self.send(user, f"/threads/{thread}/fork", {}):
            self.threads[user].append(fork["id"])

    def run_in_process(self, user, thread):
        with suppress(Conflict):
            result = self.script.run_sync("refund", session_id=thread, user_id=user)
            if result.run.status == "paused":
                pending = result.run.pause.pending
                self.script.continue_run_sync(result, [*map(approval, pending)])
                self.approved |= {(user, result.run.id, each.tool_call_id) for each in pending}

    def play(self):
        moves = [*[self.say] * 4, *[self.approve] * 3, self.cancel, self.fork, self.run_in_process]
        for _ in range(STEPS):
            user = self.random.choice(self.users)
            self.random.choice(moves)(user, self.random.choice(self.threads[user]))

    def is_settled(self):
        everywhere = [(user, thread) for user in self.users for thread in self.threads[user]]
        for place in everywhere:
            self.approve(*place)
        return all(run["finished_at"] for place in everywhere for run in self.runs(*place))

    def check(self):
        for user, run_id, call_id in self.approved:
            result = self.clients[user][0].result(run_id)
            [told] = [each for each in result["new_messages"] if each["tool_call_id"] == call_id]
            if told["is_error"]:
                assert result["run"]["status"] == "cancelled", told["content"]
                assert refunds[call_id] <= ("unknown" in told["content"]), told
            else:
                assert refunds[call_id] == 1
        assert set(refunds) <= {call_id for *_, call_id in self.approved}
        for user, (old, _) in self.clients.items():
            assert all(old.run("hi", thread)["success"] for thread in [None, *self.threads[user]])


@pytest.mark.parametrize("seed", [*range(2), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 6))])
def test_every_approved_call_runs_once_or_is_reported_and_every_user_can_go_on(database_url, replica, tmp_path, seed):
    replicas = [replica(database_url, each, api_keys=KEY, **LIMITS) for each in (agent_with(), agent_with(refund))]
    store = ThreadStore(settings=Settings(database_url=database_url, data_dir=tmp_path, _env_file=None))
    mix = Mix(seed, replicas, agent_with(refund, instructions="You are a script.", session_store=store))
    refunds.clear()
    try:
        mix.play()
        wait_until(mix.is_settled, "every run to end")
        mix.check()
        assert refunds
    finally:
        wait_for(store.aclose())
        for clients in mix.clients.values():
            for client in clients:
                client.close()
