"""Served workflows: waiting, signals, deploys and exports."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import httpx
import pytest

from tests.durability.scene import assert_whole, replica_in_thread, until
from tests.security.people import SECRET, bearer, token
from tests.support.servers import wait_until
from tests.support.service import Client, ok, refused, types
from tests.transfer.commands import treadle
from treadle import Agent, WorkflowContext, workflow
from treadle.testing import ScriptedModel, call

from .helpers import KEY, as_user, reaches, signal


@workflow
async def order(ctx: WorkflowContext, number: int) -> dict:
    """Take an order."""
    link = await ctx.step("link", ctx.signal_url, "paid")
    ctx.emit("link", link)
    await ctx.sleep("cool-off", timedelta(days=3))
    try:
        return {"number": number, "paid": await ctx.wait_for("paid", timeout=3600)}
    except TimeoutError:
        await ctx.wait_for("closed")
        return {"number": number, "paid": None}


def cooled_off(api, clock, thread=None):
    run = api.start(thread=thread, input={"number": 7})
    reaches(api, run["id"], "waiting", "cool-off")
    clock.advance(timedelta(days=3))
    return reaches(api, run["id"], "waiting", "paid")


def test_a_stream_stays_with_a_run_through_its_waits(serve, database_url, clock):
    api, other = serve(order), serve(order)
    with api.streaming(input={"number": 7}, thread="t") as events:
        seen = until(events, "execution_waiting")
        run = ok(other.get(f"/runs/{seen[0].run_id}"))
        assert seen[-1].data["run"]["events_url"] == run["events_url"]
        assert (run["status"], run["wait"]["reason"], run["wait"]["name"]) == ("waiting", "sleep", "cool-off")
        assert all("treadle_active_runs 0" in each.get("/metrics").text for each in (api, other))
        refused(api.post_run(input={"number": 8}, thread="t"), 409, "thread_busy")
        clock.advance(timedelta(days=3))
        seen += until(events, "execution_waiting")
        ok(signal(other, run["id"], "paid", {"cents": 5}), 202)
        seen += events
    assert_whole(seen)
    assert seen == other.events(run["id"])
    assert (seen[-1].data["structured_data"], types(seen).count("custom")) == ({"number": 7, "paid": {"cents": 5}}, 1)
    assert [event.data["name"] for event in seen if event.type == "step_completed"] == ["link", "cool-off", "paid"]
    assert [message["role"] for message in api.messages("t")] == ["user", "assistant"]


def test_a_signal_is_kept_if_early_and_refused_if_late_or_different(serve, database_url, clock):
    api = serve(order)
    early = api.start(input={"number": 1})
    for _ in range(2):
        ok(signal(api, early["id"], "paid", 1), 202)
    refused(signal(api, early["id"], "paid", 2), 409, "signal_repeated")
    reaches(api, early["id"], "waiting")
    late = cooled_off(api, clock)
    assert api.result(early["id"])["structured_data"]["paid"] == 1
    clock.advance(3600)
    reaches(api, late["id"], "waiting", "closed")
    refused(signal(api, late["id"], "paid"), 409, "signal_too_late")
    refused(signal(api, late["id"], "closed", "x" * 3_000_000), 413)
    refused(signal(api, early["id"], "closed"), 409, "run_not_waiting")


def test_a_signal_that_races_the_timeout_is_delivered_or_refused(serve, database_url):
    @workflow
    async def brief(ctx: WorkflowContext, seconds: float) -> str:
        try:
            outcome = await ctx.wait_for("go", timeout=seconds)
        except TimeoutError:
            outcome = "timed out"
        await ctx.wait_for("end")
        return outcome

    api = serve(brief)

    def race(number):
        run = api.start(input={"seconds": number % 10 / 100})
        answer = signal(api, run["id"], "go", "delivered")
        ok(signal(api, run["id"], "end"), 202)
        return answer.status_code, api.result(run["id"])["content"]

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(race, range(20))) <= {(202, "delivered"), (409, "timed out")}


def test_only_a_key_or_the_link_sends_a_signal(serve, clock):
    api = serve(order, api_keys=[KEY], jwt_secret=SECRET)
    with Client(api.url, headers=bearer(token(sub="ann"))) as ann, as_user(api, "bob") as bob, as_user(api) as key:
        first, second = cooled_off(ann, clock), ann.start(input={"number": 8})
        link = next(
            e["data"]["data"]
            for e in ok(ann.get(f"/runs/{first['id']}/result"))["execution"]["events"]
            if e["type"] == "custom"
        )
        refused(signal(ann, first["id"], "paid"), 403)
        refused(signal(bob, first["id"], "paid"), 404)
        for forged in link.replace("paid", "closed"), link.replace(first["id"], second["id"]), link + "0":
            refused(api.post(forged), 401, "link_invalid")
        refused(api.post(link, content=b"{"), 422)
        ok(httpx.post(api.url + link, json=[1]), 202)
        ok(signal(key, second["id"], "paid"), 202)
        assert ann.result(first["id"])["structured_data"]["paid"] == [1]


def test_waiting_runs_have_a_limit_of_their_own(serve):
    api = serve(order, user_max_runs=1, user_max_waiting_runs=2)
    runs = [reaches(api, api.start(input={"number": n})["id"], "waiting") for n in range(2)]
    refused(api.post_run(input={"number": 3}), 429, "too_many_waiting_runs")
    assert ok(api.post(f"/runs/{runs[0]['id']}/cancel"))["status"] == "cancelled"
    api.start(input={"number": 3})


def test_a_chat_message_does_not_cancel_a_waiting_run(serve):
    api = serve(order)
    run = reaches(api, api.start(input={"number": 1}, thread="t")["id"], "waiting")
    thanks = {"id": "t", "messages": [{"id": "m", "role": "user", "parts": [{"type": "text", "text": "7"}]}]}
    refused(api.post("/agents/order/ai-sdk", json=thanks), 409, "run_waiting")
    refused(api.post_run("7", "t", on_conflict="steer"), 422)
    assert ok(api.get(f"/runs/{run['id']}"))["status"] == "waiting"


def test_a_workflow_that_is_missing_waits_visibly_and_an_edited_one_goes_on(database_url, tmp_path, clock):
    @workflow(name="order")
    async def edited(ctx: WorkflowContext, number: int) -> str:
        await ctx.step("new", int)
        await ctx.sleep("cool-off", timedelta(days=300))
        return "edited"

    with replica_in_thread(database_url, tmp_path, order) as api:
        run = reaches(api, api.start(input={"number": 7})["id"], "waiting")
    clock.advance(timedelta(days=3))
    with replica_in_thread(database_url, tmp_path, Agent(model=ScriptedModel())) as api:
        wait = ok(api.get(f"/runs/{run['id']}"))["wait"]
        assert wait == {"reason": "deploy", "name": "order", "role": None, "wake_at": None}
    with replica_in_thread(database_url, tmp_path, edited) as api:
        assert api.result(run["id"])["content"] == "edited"


def test_a_timer_fires_while_another_branch_is_in_a_long_step(serve):
    gate = asyncio.Event()

    @workflow
    async def both(ctx: WorkflowContext) -> str:
        async def open_gate():
            await ctx.sleep("blink", 0.05)
            await ctx.wait_for("go")
            gate.set()

        await asyncio.gather(ctx.step("long", gate.wait), open_gate())
        return "done"

    api = serve(both)
    run = api.start()
    ok(signal(api, run["id"], "go"), 202)
    assert api.result(run["id"])["content"] == "done"


def test_as_an_agents_tool_it_waits_in_the_agents_run(serve, clock):
    model = ScriptedModel(call("order", number=7), lambda request: request.messages[-1].content)
    api = serve(Agent(model=model, tools=[order]), order)
    run = api.start("Order 7.")
    reaches(api, run["id"], "waiting", "cool-off")
    ok(signal(api, run["id"], "paid", True), 202)
    clock.advance(timedelta(days=3))
    assert api.result(run["id"])["content"] == '{"number":7,"paid":true}'
    assert model.requests[0].tools[0].description == "Take an order."


def test_a_waiting_run_moves_in_an_export_is_not_forked_and_goes_with_its_thread(serve, database_url, tmp_path, clock):
    with replica_in_thread(None, tmp_path / "old", order) as old:
        run = cooled_off(old, clock, "t")
    treadle("export", tmp_path / "all.jsonl", data_dir=tmp_path / "old")
    treadle("import", tmp_path / "all.jsonl", data_dir=tmp_path / "data", database_url=database_url)
    api = serve(order)
    assert ok(api.post("/threads/t/fork"), 201)["active_run_id"] is None
    ok(signal(api, run["id"], "paid", 1), 202)
    events = api.events(run["id"])
    assert (events[-1].data["structured_data"]["paid"], types(events).count("step_started")) == (1, 3)

    waiting = reaches(api, api.start(input={"number": 8}, thread="t")["id"], "waiting")
    ok(api.delete("/threads/t"), 204)
    refused(signal(api, waiting["id"], "paid"), 404)


@pytest.mark.parametrize("body", [{"input": {"number": "x"}}, {"input": {}}, {"input": {"number": 1}, "model": "m"}])
def test_a_request_that_does_not_fit_is_refused(serve, body):
    refused(serve(order).post_run(**body), 422)


def test_a_signal_that_comes_during_a_step_repeats_no_step(serve):
    """The signal keeps the run from being set aside at its first wait, so its code runs again in the same process."""
    charges, signalled = [], threading.Event()

    def charge() -> None:
        charges.append(True)
        signalled.wait()

    @workflow
    async def order(ctx: WorkflowContext) -> int:
        await ctx.step("charge", charge)
        return await ctx.wait_for("packed") + await ctx.wait_for("paid")

    api = serve(order)
    run = api.start(input={})
    wait_until(lambda: charges, "the charge")
    ok(signal(api, run["id"], "paid", 1), 202)
    signalled.set()
    reaches(api, run["id"], "waiting", "packed")
    ok(signal(api, run["id"], "packed", 2), 202)
    assert (api.result(run["id"])["structured_data"], charges) == (3, [True])


def test_a_child_that_waits_beside_a_busy_branch_repeats_no_step(serve):
    charges, is_paid = [], threading.Event()

    @workflow
    async def pay(ctx: WorkflowContext) -> None:
        await ctx.step("charge", charges.append, ctx.run_id)
        await ctx.wait_for("paid")
        await ctx.step("tell", is_paid.set)

    @workflow
    async def order(ctx: WorkflowContext) -> None:
        await asyncio.gather(ctx.run("pay", pay), ctx.step("pack", is_paid.wait))

    api = serve(order)
    run = api.start(input={})
    [child] = wait_until(lambda: list(charges), "the charge")
    reaches(api, child, "waiting")
    ok(signal(api, child, "paid"), 202)
    assert (api.result(run["id"])["success"], charges) == (True, [child])
