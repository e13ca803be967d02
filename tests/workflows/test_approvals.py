"""Approval by someone else."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, aclosing
from datetime import timedelta
from types import SimpleNamespace

import pytest

from tests.durability.scene import approval, replica_in_thread
from tests.security.people import SECRET, bearer, token
from tests.support.servers import wait_until
from tests.support.service import Client, ok, refused
from tests.transfer.commands import treadle
from treadle import (
    Agent,
    Approval,
    ConfigurationError,
    Decision,
    Principal,
    Settings,
    ThreadStore,
    WorkflowContext,
    tool,
    workflow,
)
from treadle.testing import ScriptedModel, call

from .helpers import KEY, as_user, reaches, settled, signal
from .test_tasks import desk, task_of


def policy(ctx, arguments):
    if arguments["amount"] > 10_000:
        return Approval(by="director")
    if arguments["amount"] > 100:
        return Approval(by="manager", expires=timedelta(hours=24))
    return Approval(expires=60) if arguments["amount"] > 10 else None


@workflow
async def publish(ctx: WorkflowContext) -> bool:
    return await ctx.ask("publish", "May it go out?", schema=bool, by="manager", expires=3600)


@pytest.fixture
def office(serve):
    """Ann asks for refunds at Acme, where she is also a manager, like Max."""
    paid = []

    @tool(approval=policy, editable=True)
    def refund(amount: int = 500) -> str:
        return paid.append(amount) or f"Refunded {amount}."

    def obey(request):
        last = request.messages[-1].content
        return (
            call("refund", **({"amount": last[7:]} if last[7:] else {}))
            if last.startswith("refund")
            else f"Heard: {last}"
        )

    claims = {"jwt_tenant_claim": "org", "jwt_roles_claim": "roles"}
    agents = Agent(name="desk", model=ScriptedModel.answering(obey), tools=[refund]), publish
    api = serve(*agents, api_keys=[KEY], jwt_secret=SECRET, **claims)
    with ExitStack() as stack:

        def person(name, org="acme", *roles):
            return stack.enter_context(Client(api.url, headers=bearer(token(sub=name, org=org, roles=roles))))

        ann, max_ = person("ann", "acme", "manager"), person("max", "acme", "manager")
        yield SimpleNamespace(api=api, paid=paid, person=person, ann=ann, max=max_)


def waiting(decider):
    wait_until(lambda: ok(decider.get("/approvals"))["data"], "an approval")
    [request] = ok(decider.get("/approvals"))["data"]
    return request


def decide(decider, request, action="approve", **more):
    return decider.post(f"/approvals/{request['tool_call_id']}", json={"action": action, **more})


def test_only_another_holder_of_the_role_in_the_tenant_decides_and_the_tool_runs_once(database_url, office):
    ann = office.ann
    asked = ann.run("refund", "t", agent="desk")
    request, [task] = waiting(office.max), ok(ann.get("/threads/t/tasks"))["data"]
    assert (asked["run"]["status"], office.paid) == ("completed", [])
    assert "waits for approval by a manager" in asked["content"]
    assert (request["tool_name"], request["user_id"], bool(request["expires_at"])) == ("refund", "ann", True)
    assert request["tool_call_id"] == asked["execution"]["tool_calls"][0]["tool_call_id"]
    assert ann.run("hello", "t", agent="desk")["content"] == "Heard: hello"

    strangers = [office.person("max", "ACME", "manager"), office.person("max", None, "manager"), office.person("joe")]
    for other in ann, *strangers:
        assert ok(other.get("/approvals"))["data"] == []
        refused(decide(other, request), 403 if other is ann else 404)
    own = {"tool_call_id": request["tool_call_id"], "action": "approve"}
    refused(ann.decide(task["id"], own), 403)
    with as_user(office.api, "ann", "acme", "manager") as key:
        refused(key.decide(task["id"], own), 403)
    refused(office.max.get(f"/runs/{task['id']}"), 404)

    deciders = [office.max, office.person("mia", "acme", "manager")] * 2
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda decider: decide(decider, request, reason="Fair."), deciders))
    assert sorted(answer.status_code for answer in answers) == [200, 409, 409, 409]
    arrived = settled(ann, "t", 8)[-2]
    assert (arrived["content"], office.paid) == ("Refunded 500.", [500])
    assert ok(office.max.get("/approvals", params={"status": "approved"}))["data"][0]["decision"] == arrived["decision"]
    assert (arrived["decision"]["by"] in ("max", "mia"), arrived["decision"]["role"]) == (True, "manager")


def test_edited_arguments_go_through_the_policy_again(office):
    ann, director = office.ann, office.person("dee", "acme", "director")
    assert ann.run("refund 5", agent="desk")["content"] == "Heard: Refunded 5."
    run = ann.run("refund 50", "t", agent="desk")["run"]
    edit = {
        "tool_call_id": run["pause"]["pending"][0]["tool_call_id"],
        "action": "approve",
        "arguments": {"amount": 5000},
    }
    ok(ann.decide(run["id"], edit))
    request = waiting(office.max)
    assert request["arguments"] == {"amount": 5000}
    ok(decide(office.max, request, arguments={"amount": 50_000}))
    request = waiting(director)
    assert request["arguments"] == {"amount": 50_000}
    assert office.paid == [5]
    ok(decide(director, request))
    assert settled(ann, "t", 6)[-2]["decision"]["arguments"] == {"amount": 50_000}
    assert office.paid == [5, 50_000]


def test_a_denial_an_expiry_and_a_cancel_each_leave_the_tool_unrun(database_url, office, clock):
    ann = office.ann
    ann.run("refund", "denied", agent="desk")
    ok(decide(office.max, waiting(office.max), "deny", reason="Too much."))
    assert settled(ann, "denied", 6)[-2]["content"] == "A manager denied this call: Too much."

    ann.run("refund", "cancelled", agent="desk")
    request = waiting(office.max)
    ok(ann.post(f"/runs/{ok(ann.get('/threads/cancelled/tasks'))['data'][0]['id']}/cancel"))
    refused(decide(office.max, request), 409, "approval_closed")

    ann.run("refund", "expired", agent="desk")
    own, request = ann.run("refund 50", agent="desk")["run"], waiting(office.max)
    clock.advance(timedelta(hours=24))
    refused(decide(office.max, request), 409, "approval_closed")
    assert settled(ann, "expired", 6)[-2]["outcome"] == "denied"
    reaches(ann, own["id"], "completed")
    assert "expired" in ann.result(own["id"])["content"]
    assert (ok(office.max.get("/approvals"))["data"], office.paid) == ([], [])


def test_a_workflow_asks_a_role(office, clock):
    run = office.ann.start(agent="publish")
    request = waiting(office.max)
    wait = ok(office.ann.get(f"/runs/{run['id']}"))["wait"]
    assert (wait["reason"], wait["role"]) == ("approval", "manager")
    ok(decide(office.max, request))
    assert office.ann.result(run["id"])["structured_data"] is True
    run = reaches(office.ann, office.ann.start(agent="publish")["id"], "waiting")
    clock.advance(3600)
    assert office.ann.result(run["id"])["structured_data"] is False


@pytest.mark.parametrize("wrong", ["manager", Approval, True])
def test_an_approval_that_is_set_up_wrongly_is_refused(wrong):
    with pytest.raises(ConfigurationError, match="approval"):
        tool(lambda: None, name="refund", approval=wrong)


async def test_a_program_lists_and_decides_in_process(tmp_path):
    @tool(approval=Approval(by="manager"))
    def refund() -> str:
        return "Refunded."

    manager = Principal("max", roles=["manager"])
    async with aclosing(ThreadStore(settings=Settings(data_dir=tmp_path, _env_file=None))) as store:
        agent = Agent(model=ScriptedModel(call("refund"), "Asked.", "Done."), tools=[refund], session_store=store)
        result = await agent.run("Refund me", user_id="ann", session_id="t")
        while not (requests := await store.approvals(manager)):
            await asyncio.sleep(0.01)
        await store.decide(manager, Decision(tool_call_id=requests[0].tool_call_id, action="approve"))
        thread = await agent.wait_for_tasks(result)
    assert [message.content for message in thread.messages[-2:]] == ["Refunded.", "Done."]


def test_a_call_that_waits_outlasts_an_export_and_a_move_into_a_tenant(serve, tmp_path):
    agent = desk(tool(lambda: "Refunded.", name="refund", approval=Approval(by="manager")))
    with replica_in_thread(None, tmp_path / "old", agent, api_keys=[KEY]) as old, as_user(old, "ann") as ann:
        ann.run("call refund", "t")
        reaches(ann, task_of(ann, "t")["id"], "waiting")
    treadle("export", tmp_path / "all.jsonl", data_dir=tmp_path / "old")
    treadle("import", tmp_path / "all.jsonl", data_dir=tmp_path / "data")
    treadle("move-to-tenant", "acme", "--all", data_dir=tmp_path / "data")
    api = serve(agent, api_keys=[KEY])
    with as_user(api, "ann", "acme") as ann, as_user(api, "max", "acme", "manager") as manager:
        ok(decide(manager, waiting(manager)))
        assert settled(ann, "t", 6)[-2]["content"] == "Refunded."


def test_a_role_is_asked_while_another_branch_is_still_in_a_step(serve, database_url):
    is_answered = asyncio.Event()

    @workflow
    async def both(ctx: WorkflowContext) -> list:
        async def ask():
            answers = [await ctx.ask("first", "May it?", schema=bool, by="manager")]
            answers.append((await ctx.run("second", publish)).structured_data)
            is_answered.set()
            return answers

        return (await asyncio.gather(ask(), ctx.step("long", is_answered.wait)))[0]

    api = serve(both, api_keys=[KEY])
    with as_user(api, "ann") as ann, as_user(api, "max", roles="manager") as manager:
        run = ann.start()
        ok(decide(manager, waiting(manager)))
        ok(decide(manager, waiting(manager), "deny"))
        assert ann.result(run["id"])["structured_data"] == [True, False]


def test_a_question_that_was_given_up_takes_no_answer(serve):
    is_given_up, may_end = threading.Event(), threading.Event()

    @workflow
    async def race(ctx: WorkflowContext) -> None:
        asking = asyncio.create_task(ctx.ask("check", "May it?", schema=bool, by="manager"))
        await ctx.wait_for("never mind")
        asking.cancel()
        await asyncio.wait([asking])
        await ctx.step("long", lambda: is_given_up.set() or may_end.wait(60))

    api = serve(race, api_keys=[KEY])
    with as_user(api, "ann") as ann, as_user(api, "max", roles="manager") as manager:
        run, request = ann.start(), waiting(manager)
        ok(signal(ann, run["id"], "never mind"), 202)
        is_given_up.wait(60)
        answer = decide(manager, request)
        may_end.set()
        refused(answer, 409, "approval_closed")


def test_a_users_time_to_answer_begins_when_they_can_see_the_question(serve, clock):
    @workflow
    async def both(ctx: WorkflowContext) -> bool:
        async def take_an_hour():
            clock.advance(3600)

        asking = ctx.ask("check", "May it?", schema=bool, expires=60)
        return (await asyncio.gather(asking, ctx.step("long", take_an_hour)))[0]

    api = serve(both)
    run = api.run()["run"]
    assert run["status"] == "paused"
    assert ok(api.decide(run["id"], approval(run["pause"]["pending"][0])))["structured_data"] is True
