"""A served member, tool or child is no way round the agent or workflow that it works for."""

import pytest

from tests.organisations.people import be
from tests.security.people import KEY
from tests.support.service import ok, refused, serving
from treadle import (
    Agent,
    Approval,
    ConfigurationError,
    Knowledge,
    Middleware,
    Principal,
    Schedule,
    Settings,
    WorkflowContext,
    create_app,
    tool,
    workflow,
)
from treadle.testing import ScriptedModel, call


def is_manager(principal):
    return "manager" in principal.roles


def flow(name, **options):
    async def pay(ctx: WorkflowContext) -> str:
        return "Paid."

    return workflow(pay, name=name, **options)


def agent(name, **options):
    return Agent(**{"name": name, "model": ScriptedModel.answering(lambda _: "Hello.")} | options)


def lead(name, member, **options):
    return agent(name, mode="delegator", members={"helper": member}, **options)


def names(api):
    return {each["name"] for each in ok(api.get("/agents"))["data"]}


class ChecksInput(Middleware):
    async def on_input(self, ctx, message):
        return message


class ChecksCalls(Middleware):
    async def check_call(self, ctx, call):
        return call


def test_a_hidden_agents_workflow_is_hidden_by_every_way_in(serve):
    pay = flow("pay")
    api = be(serve(agent("desk"), agent("payroll", tools=[pay], allow=is_manager), pay, api_keys=KEY), "ann", "acme")
    said = {"id": "1", "role": "user", "content": "{}", "parts": [{"type": "text", "text": "{}"}]}
    rpc = {"jsonrpc": "2.0", "id": 1}
    for response in (
        api.post_run(agent="pay", input={}),
        api.post("/schedules", json={"agent": "pay", "cron": "0 9 * * *"}),
        api.post("/agents/pay/ag-ui", json={"threadId": "t", "runId": "1", "messages": [said]}),
        api.post("/agents/pay/ai-sdk", json={"id": "t", "messages": [said]}),
        api.post("/agents/pay/a2a", json=rpc | {"method": "SendMessage", "params": {}}),
    ):
        refused(response, 404, "agent_not_found")
    assert api.post("/v1/responses", json={"model": "pay", "input": "{}"}).status_code == 404
    accept = {"Accept": "application/json, text/event-stream"}
    called = api.post("/mcp", json=rpc | {"method": "tools/call", "params": {"name": "pay"}}, headers=accept)
    assert "There is no agent 'pay'" in called.text
    assert ok(api.get("/threads"))["data"] == []
    assert be(api, "bob", "acme", "manager").run(agent="pay", input={})["content"] == "Paid."


def test_who_may_start_each_kind_of_helper(serve):
    kinds = "free", "shared", "own", "asked", "denied", "filtered", "checked", "chosen", "child", "deep", "signed"
    free, shared, own, asked, denied, filtered, checked, chosen, child, deep, signed = map(flow, kinds)
    own.allow = lambda principal: principal.id == "ann"
    clerk, by_role = agent("clerk"), {"manager": [chosen]}

    @workflow(allow=is_manager)
    async def parent(ctx: WorkflowContext) -> None:
        await ctx.run("child", child)

    @workflow(approval=Approval(by="manager"))
    async def approved(ctx: WorkflowContext) -> None:
        await ctx.run("signed", signed)

    @workflow
    async def again(ctx: WorkflowContext) -> None:
        await ctx.run("again", again)
        await ctx.run("desk", desk)

    erase = flow("erase", risk="destructive")
    policy = {"asked": "ask", "denied": "deny"}
    desk = agent("desk", tools=[free, shared, asked, denied, approved, erase, again], tool_policy=policy)
    leads = [
        desk,
        lead("payroll", clerk, tools=[shared, own], allow=is_manager),
        lead("audit", agent("inner", mode="member", tools=[deep], allow=lambda _: True), allow=is_manager),
        agent("filter", tools=[filtered], middleware=[ChecksInput()]),
        agent("check", tools=[checked], middleware=[ChecksCalls()]),
        agent("choose", tools=lambda ctx: [each for role in ctx.principal.roles for each in by_role[role]]),
    ]
    helpers = free, shared, own, asked, denied, filtered, checked, chosen, child, deep, signed, clerk
    api = serve(*leads, *helpers, parent, approved, erase, again, api_keys=KEY)

    for_all = {"desk", "filter", "check", "choose", "free", "shared", "again"}
    assert names(be(api, "ann", "acme")) == for_all | {"own"}
    assert names(be(api, "bob", "acme", "manager")) == for_all | {
        "payroll",
        "audit",
        "clerk",
        "deep",
        "parent",
        "child",
    }
    assert "own" not in [each["name"] for each in ok(api.get("/agents/payroll"))["tools"]]
    api.headers = {"Authorization": f"Bearer {KEY}"}
    assert names(api) == for_all | {*kinds, "clerk"} - {"own"}


def test_a_hidden_leads_member_does_not_show_its_knowledge(serve):
    clerk = agent("clerk", knowledge=[Knowledge("salaries")])
    api = serve(lead("payroll", clerk, allow=is_manager), clerk, api_keys=KEY)
    assert be(api, "ann", "acme").get("/knowledge/salaries/documents").status_code == 404
    ok(be(api, "bob", "acme", "manager").get("/knowledge/salaries/documents"))


def test_a_guarded_workflow_still_works_as_a_tool_and_by_a_declared_schedule(tmp_path):
    @workflow
    async def pay(ctx: WorkflowContext) -> str:
        return "Paid." if await ctx.ask("sure", "Sure?", schema=bool) else "Kept."

    desk = agent("desk", model=ScriptedModel(call("pay"), "Done."), tools=[pay], allow=is_manager)
    monthly = Schedule(pay, cron="0 9 1 * *", principal=Principal("bob", "acme", ["manager"]))
    settings = Settings(data_dir=tmp_path, api_keys=[KEY], _env_file=None)
    with serving(create_app([desk, pay], settings=settings, middleware=[ChecksCalls()], schedules=[monthly])) as api:
        be(api, "bob", "acme", "manager")
        refused(api.post_run(agent="pay", input={}), 404, "agent_not_found")
        (schedule,) = ok(api.get("/schedules"))["data"]
        scheduled = api.post(f"/schedules/{schedule['id']}/run").json()
        for run, answer in (api.run("Pay.")["run"], "Done."), (api.result(scheduled["id"])["run"], "Paid."):
            approval = {"tool_call_id": run["pause"]["pending"][0]["tool_call_id"], "action": "approve"}
            refused(be(api, "bob", "acme").decide(run["id"], approval), 404, "agent_not_found")
            assert ok(be(api, "bob", "acme", "manager").decide(run["id"], approval))["content"] == answer


def test_a_workflow_is_not_made_into_a_plain_tool():
    with pytest.raises(ConfigurationError, match="Give its options to @workflow"):
        tool(flow("pay"), risk="destructive")
