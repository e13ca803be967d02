"""Middleware and `allow`, where a workflow is someone's child or has children."""

import pytest

from tests.support.service import ok, refused, serving
from treadle import Agent, Middleware, Refuse, Settings, ToolError, WorkflowContext, create_app, tool, workflow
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
