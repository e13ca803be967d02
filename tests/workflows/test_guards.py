"""Middleware and `allow`, where a workflow is someone's child or has children."""

import asyncio

import pytest

from tests.support.service import ok, refused, serving
from treadle import (
    Agent,
    Middleware,
    Refuse,
    RetryAgentRun,
    Settings,
    ToolError,
    WorkflowContext,
    create_app,
    tool,
    workflow,
)
from treadle.middleware import Redact
from treadle.testing import ScriptedModel, call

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
