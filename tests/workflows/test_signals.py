"""Which wait a signal reaches, when a run has several workflows or gives a wait up."""

import asyncio
from functools import partial

from tests.durability.scene import until
from tests.support.service import ok, read_events, refused
from treadle import Approval, WorkflowContext, workflow

from .helpers import KEY, as_user, reaches, settled, signal
from .test_approvals import decide, waiting
from .test_tasks import desk, task_of


@workflow
async def payment(ctx: WorkflowContext) -> str:
    try:
        return await ctx.wait_for("paid", timeout=60)
    except TimeoutError:
        return "unpaid"


@workflow
async def instalments(ctx: WorkflowContext, count: int) -> list:
    await ctx.wait_for("begin")
    paid = [(await ctx.run(f"payment {number}", payment)).content for number in range(count)]
    await ctx.wait_for("end")
    return paid


def begun(api, count):
    run_id = api.start(input={"count": count})["id"]
    ok(signal(api, run_id, "begin"), 202)
    return reaches(api, run_id, "waiting", "paid")["id"]


def ended(api, run_id):
    reaches(api, run_id, "waiting", "end")
    ok(signal(api, run_id, "end"), 202)
    return api.result(run_id)["structured_data"]


def test_an_early_signal_to_the_root_reaches_one_child(serve, database_url):
    api = serve(instalments)
    run_id = api.start(input={"count": 2})["id"]
    for name in "paid", "paid", "begin":
        ok(signal(api, run_id, name, "first"), 202)
    reaches(api, run_id, "waiting", "paid")
    ok(signal(api, run_id, "paid", "second"), 202)
    assert ended(api, run_id) == ["first", "second"]


def test_a_signal_is_refused_once_a_childs_wait_has_timed_out(serve, clock):
    run_id = begun(api := serve(instalments), 1)
    clock.advance(60)
    reaches(api, run_id, "waiting", "end")
    refused(signal(api, run_id, "paid", "late"), 409, "signal_too_late")


def test_a_repeat_with_a_key_does_not_reach_the_next_child(serve, database_url, clock):
    run_id = begun(api := serve(instalments), 2)
    send = partial(api.post, f"/runs/{run_id}/signals/paid", json="once", headers={"Idempotency-Key": "first"})
    ok(send(), 202)
    with api.stream("GET", f"/runs/{run_id}/events") as response:
        until(read_events(response), "execution_start", 3)  # the root's, and each child's
    reaches(api, run_id, "waiting", "paid")
    ok(send(), 202)
    clock.advance(60)
    assert ended(api, run_id) == ["once", "unpaid"]


def test_a_signal_is_kept_for_a_task_whose_workflow_has_not_begun(serve):
    @workflow(approval=Approval(by="manager"))
    async def ship(ctx: WorkflowContext) -> str:
        return await ctx.wait_for("paid")

    api = serve(desk(ship), api_keys=[KEY])
    with as_user(api, "ann") as ann, as_user(api, "max", roles="manager") as manager:
        ann.run("call ship", "t")
        ok(signal(ann, task_of(ann, "t")["id"], "paid", "early"), 202)
        ok(decide(manager, waiting(manager)))
        assert settled(ann, "t", 6)[-2]["content"] == "early"


def test_a_signal_is_refused_once_its_wait_has_lost_a_race(serve, clock):
    @workflow
    async def race(ctx: WorkflowContext) -> str:
        branches = [asyncio.create_task(each) for each in (ctx.wait_for("paid"), ctx.sleep("deadline", 60))]
        _, (loser,) = await asyncio.wait(branches, return_when=asyncio.FIRST_COMPLETED)
        loser.cancel()
        await ctx.wait_for("end")
        return ["paid", "deadline"][branches.index(loser)]

    api = serve(race)
    run_id = reaches(api, api.start()["id"], "waiting")["id"]
    clock.advance(60)
    reaches(api, run_id, "waiting", "end")
    refused(signal(api, run_id, "paid"), 409, "signal_too_late")
    ok(signal(api, run_id, "end"), 202)
    assert api.result(run_id)["content"] == "paid"


def test_a_child_that_has_lost_a_race_is_cancelled_and_takes_no_signal(serve, clock):
    @workflow
    async def race(ctx: WorkflowContext) -> str:
        branches = [asyncio.create_task(each) for each in (ctx.run("pay", payment), ctx.sleep("deadline", 30))]
        _, (loser,) = await asyncio.wait(branches, return_when=asyncio.FIRST_COMPLETED)
        loser.cancel()
        await ctx.wait_for("end")
        return ["pay", "deadline"][branches.index(loser)]

    api = serve(race)
    run_id = reaches(api, api.start(thread="t")["id"], "waiting")["id"]
    clock.advance(30)
    reaches(api, run_id, "waiting", "end")
    child = ok(api.get("/threads/t/runs", params={"members": True}))["data"][0]
    refused(signal(api, run_id, "paid"), 409, "signal_too_late")
    refused(signal(api, child["id"], "paid"), 409, "run_not_waiting")
    ok(signal(api, run_id, "end"), 202)
    assert (child["status"], api.result(run_id)["content"]) == ("cancelled", "pay")
