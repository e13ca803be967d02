"""Middleware and `allow`, where a workflow is someone's child or has children."""

import asyncio
from contextlib import aclosing

import pytest

from tests.support.service import ok, refused, serving
from treadle import (
    Agent,
    Approval,
    Decision,
    Middleware,
    Principal,
    Refuse,
    RetryAgentRun,
    Settings,
    ThreadStore,
    ToolError,
    WorkflowContext,
    create_app,
    tool,
    workflow,
)
from treadle.middleware import Redact
from treadle.testing import ScriptedModel, call

from .helpers import KEY, as_user, reaches, settled, signal
from .test_approvals import decide, waiting
from .test_tasks import desk

EMAIL = "ann@example.com"


@pytest.fixture
def guarded(tmp_path):
    """A service with middleware around all that it serves."""
    settings = Settings(data_dir=tmp_path / "data", _env_file=None)
    return lambda *agents, middleware: serving(create_app(agents, settings=settings, middleware=middleware))


@pytest.mark.parametrize("fails", [False, True])
def test_an_agents_guards_cover_the_workflow_that_it_calls(serve, fails):
    @workflow
    async def look_up(ctx: WorkflowContext) -> str:
        if fails:
            raise ToolError(f"No account for {EMAIL}.")
        return f"It is {EMAIL}."

    events = serve(desk(look_up, middleware=[Redact()])).streamed("call look_up")
    assert "[REDACTED:email]" in events[-1].data["content"]
    assert EMAIL not in str(events)


def test_a_childs_input_passes_its_own_guards_and_the_services(guarded):
    model = ScriptedModel("Noted.", "Noted.")
    own = Agent(name="own", model=model, middleware=[Redact({"ssn": r"\d{3}-\d{2}-\d{4}", "email": None})])

    @workflow
    async def address(ctx: WorkflowContext, to: str) -> bool:
        return "@" in to

    @workflow
    async def flow(ctx: WorkflowContext) -> bool:
        await ctx.run("text", own, f"Write to {EMAIL}.")
        await ctx.run("data", own, {"ssn": "078-05-1120"})
        return (await ctx.run("code", address, {"to": "a@b"})).structured_data

    with guarded(flow, middleware=[Redact()]) as api:
        events = api.streamed()
    assert events[-1].data["structured_data"] is True
    assert not any(secret in str([events, model.requests]) for secret in (EMAIL, "078-05-1120"))


def test_a_guard_may_refuse_a_workflows_result(guarded):
    class Discreet(Middleware):
        async def on_output(self, ctx, text):
            if "secret" in text:
                raise Refuse("That is secret.")
            return text

    @workflow
    async def flow(ctx: WorkflowContext) -> str:
        return "The secret is 7."

    with guarded(flow, middleware=[Discreet()]) as api:
        result = api.run()
    assert (result["run"]["stop_reason"], result["content"]) == ("refusal", "That is secret.")


def test_the_reason_for_a_denial_passes_the_guards_on_input(serve):
    class Polite(Redact):
        async def on_input(self, ctx, message):
            if "fool" in message.content:
                raise Refuse("Be polite.")
            return await super().on_input(ctx, message)

    api = serve(desk(tool(lambda: "", name="wipe", risk="destructive"), middleware=[Polite()]))
    run = api.run("call wipe", "t")["run"]
    denial = {"tool_call_id": run["pause"]["pending"][0]["tool_call_id"], "action": "deny"}
    refused(api.decide(run["id"], denial | {"reason": "You fool."}), 422, "refused")
    ok(api.decide(run["id"], denial | {"reason": f"Ask {EMAIL}."}))
    assert EMAIL not in str(api.messages("t"))


async def test_a_parent_is_no_way_round_allow():
    def is_ann(principal):
        return principal.id == "ann"

    @workflow(allow=is_ann)
    async def payroll(ctx: WorkflowContext) -> str:
        return "Paid."

    clerk = Agent(name="clerk", model=ScriptedModel("Filed."), allow=is_ann)

    @workflow
    async def flow(ctx: WorkflowContext) -> str:
        return (await ctx.run("file", clerk, "File it.")).content

    assert (await flow.run(user_id="joe")).run.error.code == "agent_not_found"
    assert (await flow.run(user_id="ann")).content == "Filed."
    for user, result in ("joe", "There is no tool 'payroll'"), ("ann", "Paid."):
        agent = Agent(model=ScriptedModel(call("payroll"), "Done."), tools=[payroll])
        assert result in (await agent.run("Pay.", user_id=user)).new_messages[1].content


async def test_a_hook_that_raises_a_cancel_of_its_own_fails_the_run():
    class Careless(Middleware):
        async def on_answer(self, ctx, answer):
            (look_up := asyncio.create_task(asyncio.sleep(60))).cancel()
            return await look_up

    agent = Agent(model=ScriptedModel.answering(lambda request: "Hello."), middleware=[Careless()])
    assert "CancelledError" in (await asyncio.wait_for(agent.run("Hi."), 20)).run.error.message


async def test_a_call_that_is_skipped_while_in_its_middleware_is_not_made():
    is_waiting, is_refused, made = asyncio.Event(), asyncio.Event(), []

    class Slow(Middleware):
        async def wrap_tool(self, ctx, call, call_next):
            if call.name == "second":
                is_waiting.set()
                await is_refused.wait()
                return await call_next(call)
            await is_waiting.wait()
            is_refused.set()
            raise RetryAgentRun("Think again.")

    tools = [tool(lambda: made.append(1), name=name, risk="read_only") for name in ("first", "second")]

    model = ScriptedModel([call("first"), call("second")], "Done.")
    result = await Agent(model=model, tools=tools, middleware=[Slow()]).run("Go.")
    assert (result.content, made) == ("Done.", [])
    assert "execution_resumed" not in [event.type for event in result.execution.events]


def test_an_approvers_reason_passes_the_guards_too(serve):
    api = serve(
        desk(tool(lambda: "", name="wipe", approval=Approval(by="manager")), middleware=[Redact()]), api_keys=[KEY]
    )
    with as_user(api, "ann") as ann, as_user(api, "max", roles="manager") as manager:
        ann.run("call wipe", "t")
        decided = ok(decide(manager, waiting(manager), "deny", reason=f"Ask {EMAIL}."))
        told = str([decided, settled(ann, "t", 6)])
    assert "Ask [REDACTED:email]." in told and EMAIL not in told


async def test_an_approvers_reason_is_guarded_even_from_a_program_that_lacks_the_agent(serve, tmp_path):
    wipe = tool(lambda: "", name="wipe", approval=Approval(by="manager"))
    api = serve(desk(wipe, middleware=[Redact()]), api_keys=[KEY])
    with as_user(api, "ann") as ann, as_user(api, "max", roles="manager") as manager:
        ann.run("call wipe", "t")
        denial = Decision(tool_call_id=waiting(manager)["tool_call_id"], action="deny", reason=f"Ask {EMAIL}.")
        async with aclosing(ThreadStore(settings=Settings(data_dir=tmp_path / "data", _env_file=None))) as store:
            await store.decide(Principal("max", roles=["manager"]), denial)
        told = str(settled(ann, "t", 6))
    assert "Ask [REDACTED:email]." in told and EMAIL not in told


async def test_the_reason_for_a_denial_passes_the_guards_of_the_child_that_made_the_call():
    clerk = desk(tool(lambda: "", name="wipe", risk="destructive"), middleware=[Redact()])

    @workflow
    async def flow(ctx: WorkflowContext) -> str:
        return str((await ctx.run("ask", clerk, "call wipe")).new_messages)

    paused = await flow.run()
    denial = Decision(tool_call_id=paused.run.pause.pending[0].tool_call_id, action="deny", reason=f"Ask {EMAIL}.")
    told = (await flow.continue_run(paused, [denial])).content
    assert "Ask [REDACTED:email]." in told and EMAIL not in told


def test_a_workflows_code_gets_real_values_and_what_it_hands_on_is_guarded(guarded):
    model, seen = ScriptedModel("Noted."), []

    @workflow
    async def flow(ctx: WorkflowContext) -> str:
        seen[:] = await ctx.step("find", lambda: EMAIL), await ctx.wait_for("to"), await ctx.ask("who", "To whom?")
        await ctx.run("tell", Agent(model=model), str(seen))
        return str(seen)

    with guarded(flow, middleware=[Redact()]) as api:
        ok(signal(api, (run_id := api.start(thread="t")["id"]), "to", EMAIL), 202)
        [question] = reaches(api, run_id, "paused")["pause"]["pending"]
        result = ok(api.decide(run_id, {"tool_call_id": question["tool_call_id"], "action": "result", "output": EMAIL}))
        assert seen == [EMAIL] * 3
        assert EMAIL not in str([result, model.requests, api.messages("t"), api.events(run_id)])
