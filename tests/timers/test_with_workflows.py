"""Where schedules, webhooks and a thread's events meet workflows and background tasks."""

import asyncio

from tests.api.test_thread_events import following, told, without_ids
from tests.durability.scene import until
from tests.support.receiver import SECRET
from tests.support.service import ok, read_events, refused, types
from tests.timers.helpers import add, occur, runs
from tests.workflows.helpers import signal
from tests.workflows.test_tasks import desk, export, task_of
from treadle import Webhook, WorkflowContext, workflow


@workflow
async def double(ctx: WorkflowContext, number: int = 1) -> int:
    return number * 2


def test_a_schedule_runs_a_workflow(deploy, sqlite_url, skip):
    api = deploy(sqlite_url, [double])
    refused(api.post("/schedules", json={"input": {"number": "many"}, "cron": "@daily"}), 422, "input_invalid")
    for given, expected in ({"input": {"number": 21}}, 42), ({}, 2):
        schedule = add(api, **given, cron="0 0 29 2 *")
        [run] = runs(api, occur(api, schedule))
        assert api.result(run["id"])["structured_data"] == expected
        assert api.messages(run["thread_id"])[0]["author"]["type"] == "schedule"


def test_a_task_is_followed_beside_the_turns_and_causes_a_webhook(deploy, database_url, receiver):
    api, other = (deploy(database_url, [desk(export)], webhooks=[Webhook(receiver.url, SECRET)]) for _ in range(2))
    ok(api.post("/threads", json={"id": "t"}), 201)
    with following(other) as events:
        api.run("call export", "t")
        seen = until(events, "execution_waiting")
    task = task_of(api, "t")
    api.run("Thanks", "t")
    with following(api, last=seen[-1].id) as events:
        ok(signal(other, task["id"], "ready", 7), 202)
        # Three turns, the task, and the workflow that is its child
        seen += until(events, "execution_complete", 5 - types(seen).count("execution_complete"))

    turns = ok(api.get("/threads/t/runs"))["data"]
    for run in task, *turns:
        own = api.events(run["id"])
        assert without_ids(each for each in seen if each.run_id in {event.run_id for event in own}) == without_ids(own)
    assert [message for message in told(seen) if message["run_id"] in {turn["id"] for turn in turns}] == api.messages(
        "t"
    )
    assert "exported 7" in api.messages("t")[-1]["content"]
    assert {event["data"]["run"]["id"] for event in receiver.wait_for(4)} == {run["id"] for run in (task, *turns)}


def test_each_request_for_approval_causes_one_webhook(deploy, sqlite_url, receiver):
    @workflow
    async def publish(ctx: WorkflowContext) -> list:
        return await asyncio.gather(ctx.ask("publish", "May it go out?", by="editor"), ctx.wait_for("ready"))

    api = deploy(sqlite_url, [publish], webhooks=[Webhook(receiver.url, SECRET)])
    run = api.start()
    [event] = receiver.wait_for(1)
    request = event["data"]["approval"]
    assert (event["type"], request["role"], request["tool_name"]) == ("approval.requested", "editor", "publish")
    ok(signal(api, run["id"], "ready"), 202)  # it wakes, and then waits for the same approval
    with api.stream("GET", run["events_url"]) as response:
        until(read_events(response), "execution_waiting", 2)
    ok(api.post(f"/runs/{run['id']}/cancel"))
    assert [event["type"] for event in receiver.wait_for(2)] == ["approval.requested", "run.cancelled"]
