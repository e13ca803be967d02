"""A background workflow with each kind of wait is cut off from its database at each of its commits in turn."""

import asyncio
from collections import Counter
from contextlib import suppress

import httpx
import pytest

from tests.durability.scene import LEASE, assert_whole, replica_in_thread, started, sweep
from tests.support.servers import wait_until
from tests.support.service import ok
from treadle import Agent, OutcomeUnknown, WorkflowContext, workflow
from treadle.testing import ScriptedModel, call

FEWEST_COMMITS = 20
STEPS = ("reserve", "invoice", "thank")

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


def answer(request):
    return call("fulfil") if request.messages[-1].content == "Order" else "Noted."


class Case:
    """A thread, with an agent of its own so that no other case's replica carries it on."""

    def __init__(self, name):
        self.name, self.calls, self.unknown = name, Counter(), set()
        writer = Agent(name="writer", model=ScriptedModel.answering(lambda request: "A letter"))

        @workflow(background=True)
        async def fulfil(ctx: WorkflowContext) -> str:
            await asyncio.gather(self._step(ctx, "reserve"), self._step(ctx, "invoice"))
            await ctx.sleep("cool-off", 0.2)
            paid = await ctx.wait_for("paid")
            with suppress(TimeoutError):
                await ctx.wait_for("regret", timeout=0.2)
            draft = await ctx.run("draft", writer, "Write")
            is_sent = await ctx.ask("send", draft.content, schema=bool)
            await self._step(ctx, "thank")
            return f"{paid} {draft.content} {is_sent}"

        self.agent = Agent(name=name, model=ScriptedModel.answering(answer), tools=[fulfil])

    async def _step(self, ctx, name):
        async def act() -> None:
            self.calls[name] += 1
            await asyncio.sleep(0.02)  # so that its result gets a commit of its own

        try:
            await ctx.step(name, act)
        except OutcomeUnknown:
            self.unknown.add(name)

    def goes_to_its_end(self, api):
        """Sends what the thread needs next, as a client would that never knows what got through."""

        def send(method, url, key=None, **options):
            headers = {"Idempotency-Key": f"{self.name} {key}"} if key else {}
            return api.request(method, url, headers=headers, timeout=0.5, **options).raise_for_status().json()

        with suppress(httpx.TransportError, httpx.HTTPStatusError):
            if not (thread := send("GET", "/threads", params={"q": self.name})["data"]):
                send("POST", "/threads", "thread", json={"id": self.name, "title": self.name})
            elif not thread[0]["message_count"]:
                send("POST", f"/threads/{self.name}/runs", "run", json={"message": "Order", "background": True})
            for task in send("GET", f"/threads/{self.name}/tasks")["data"]:
                if (task["wait"] or {}).get("name") == "paid":
                    send("POST", f"/runs/{task['id']}/signals/paid", json=7)
                for asked in (task["pause"] or {}).get("pending", ()):
                    decision = {"tool_call_id": asked["tool_call_id"], "action": "result", "output": True}
                    send("POST", f"/runs/{task['id']}/continue", json={"decisions": [decision], "background": True})
            return bool(thread) and thread[0]["message_count"] >= 6 and not thread[0]["active_run_id"]
        return False

    def check(self, api):
        messages = api.messages(self.name)
        assert [each["role"] for each in messages] == ["user", "assistant", "tool", "assistant", "task", "assistant"]
        assert messages[4]["content"] == "7 A letter True"
        [task] = ok(api.get(f"/threads/{self.name}/tasks"))["data"]
        assert_whole(events := api.events(task["id"]))
        for kind in ("step_started", "step_completed"):
            names = [event.data["name"] for event in events if event.type == kind]
            assert sorted(names) == sorted([*STEPS, "cool-off", "paid", "regret", "draft", "send"])
        assert all(self.calls[name] == 1 or (not self.calls[name] and name in self.unknown) for name in STEPS)


@pytest.mark.parametrize("stored", [False, True], ids=["rolled back", "stored unheard"])
def test_another_replica_carries_on(server, proxies, pool, tmp_path, stored):
    url = server.new_database()

    def interrupt(number, stack):
        """False if there are fewer commits."""

        def start(address, **settings):
            return started(
                stack, lambda: replica_in_thread(address, tmp_path, case.agent, shutdown_seconds=0, **settings)
            )

        case, proxy = Case(f"case{number:03}"), proxies(url)
        victim = start(proxy.url, lease_seconds=LEASE, database_pool_size=2)
        stack.callback(proxy.restore)
        proxy.cut_at_commit(number, stored=stored)
        wait_until(lambda: proxy.tripped.is_set() or case.goes_to_its_end(victim), "the cut")
        if not (was_cut := proxy.tripped.is_set()):
            proxy.restore()

        survivor = start(url)
        wait_until(lambda: case.goes_to_its_end(survivor), "the task's end")
        proxy.restore()  # the old owner comes back with its writes in hand, and must store none of them
        wait_until(lambda: victim.get("/ready").is_success, "the old owner")
        case.check(survivor)
        return was_cut

    assert sweep(pool, interrupt) >= FEWEST_COMMITS
