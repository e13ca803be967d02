"""A background workflow with each kind of wait is cut off from its database at each of its commits in turn."""

import asyncio
from collections import Counter
from contextlib import suppress

from tests.durability.scene import assert_whole
from tests.durability.sweep import Case, sweep, sweeping
from tests.support.service import ok
from treadle import Agent, OutcomeUnknown, WorkflowContext, workflow
from treadle.testing import ScriptedModel, call

FEWEST_COMMITS = 20
STEPS = ("reserve", "invoice", "thank")


def answer(request):
    return call("fulfil") if request.messages[-1].content == "Order" else "Noted."


class Order(Case):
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

    def prepare(self, api):
        ok(api.post("/threads", json={"id": self.name}), 201)

    def go_on(self, api):
        def send(method, url, key=None, **options):
            headers = {"Idempotency-Key": f"{self.name} {key}"} if key else {}
            return api.request(method, url, headers=headers, **options).raise_for_status().json()

        thread = send("GET", f"/threads/{self.name}")
        if not thread["message_count"]:
            send("POST", f"/threads/{self.name}/runs", "run", json={"message": "Order", "background": True})
        for task in send("GET", f"/threads/{self.name}/tasks")["data"]:
            if (task["wait"] or {}).get("name") == "paid":
                send("POST", f"/runs/{task['id']}/signals/paid", json=7)
            for asked in (task["pause"] or {}).get("pending", ()):
                decision = {"tool_call_id": asked["tool_call_id"], "action": "result", "output": True}
                send("POST", f"/runs/{task['id']}/continue", json={"decisions": [decision], "background": True})
        return thread["message_count"] >= 6 and not thread["active_run_id"]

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


@sweeping
def test_another_replica_carries_on(server, pool, tmp_path, stored):
    assert len(sweep(Order, server.new_database(), stored, tmp_path, pool)) >= FEWEST_COMMITS
