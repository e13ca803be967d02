import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.agent.drivers import decide, of_type, outcomes, pending
from tests.support.service import Replica, ok, refused
from treadle import Agent, ModelError, Reply, Usage, tool
from treadle.testing import ScriptedModel, call


def member(*steps, **options):
    return Agent(**{"name": "helper", "mode": "member", "model": ScriptedModel(*steps), **options})


def ask(task="Help.", name="helper", **more):
    return call(f"agent.member.{name}", task=task, **more)


def lead(use, helper, *steps, **options):
    return use(**{"model": ScriptedModel(*steps), "mode": "delegator", "members": {"helper": helper}, **options})


ping = tool(lambda: "pong", name="ping")


def test_a_member_works_on_a_fresh_transcript_and_surfaces_on_the_root(use):
    helper = member(Reply("One.", usage=Usage(total_tokens=1000)), "Two.")
    driver = lead(use, helper, [ask("First."), ask("Second.")], "Both.")
    result = driver.run()
    assert outcomes(result) == ["One.", "Two."]
    assert [[each.content for each in request.messages] for request in helper.model.requests] == [
        ["First."],
        ["Second."],
    ]
    root, *children = (data["run"] for data in of_type(result["execution"]["events"], "execution_start"))
    assert [(child["agent"], child["parent_run_id"]) for child in children] == [("helper", root["id"])] * 2
    assert result["execution"]["total_tokens"] > 1000
    assert len(driver.messages()) == 5


@pytest.mark.parametrize(("mode", "most"), [("delegator", 1), ("orchestration", 3)])
def test_only_an_orchestrator_runs_members_together(use, mode, most):
    working, counts = set(), []

    async def work(request):
        working.add(task := request.messages[0].content)
        await asyncio.sleep(0.02)
        while len(working) < most and not counts:
            await asyncio.sleep(0.001)
        counts.append(len(working))
        working.remove(task)
        return task

    result = lead(use, member(work, work, work), [ask("a"), ask("b"), ask("c")], "Done.", mode=mode).run()
    assert (outcomes(result), max(counts)) == (["a", "b", "c"], most)


@pytest.mark.parametrize(("limits", "pings"), [({}, 5), ({"max_rounds": 2}, 2), ({"tool_call_limit": 1}, 1)])
def test_a_delegation_sets_the_members_limits(use, limits, pings):
    model = ScriptedModel.answering(lambda request: call("ping") if request.allow_tool_calls else "Tired.")
    result = lead(use, member(model=model, tools=[ping]), ask(**limits), "Done.").run()
    assert (outcomes(result), result["run"]["total_tool_calls"]) == (["Tired."], 1 + pings)


def test_the_roots_limits_bind_its_members(use):
    def spend(request):
        return Reply(tool_calls=[call("ping")], usage=Usage(total_tokens=60)) if request.allow_tool_calls else "Tired."

    helper = member(model=ScriptedModel.answering(spend), tools=[ping])
    run = lead(use, helper, ask(), "Done.", tool_call_limit=2).run()["run"]
    assert (run["stop_reason"], run["total_tool_calls"]) == ("tool_call_limit", 2)
    result = lead(use, helper, ask(), max_total_tokens=100).run()
    assert result["run"]["stop_reason"] == "token_limit" and "token_limit" in outcomes(result)[0]


def test_a_member_that_fails_is_a_tool_error(use):
    result = lead(use, member(ModelError("No key.", "provider_auth")), ask(), "Alone, then.").run()
    assert (outcomes(result), result["success"]) == (["The member failed: No key."], True)


def test_approvals_rise_through_any_depth_and_are_decided_apart(use):
    done = []

    @tool(risk="destructive")
    def erase(what: str) -> None:
        done.append(what)

    def erasing(request):
        return call("erase", what=request.messages[0].content) if len(request.messages) == 1 else "Erased."

    worker = member(name="worker", model=ScriptedModel.answering(erasing), tools=[erase])
    plan = [ask("a", "worker"), ask("b", "worker")]
    driver = lead(use, member(plan, "Both.", mode="orchestration", members={"worker": worker}), ask(), "All gone.")
    first, second = pending(paused := driver.run())
    assert len({paused["run"]["id"], first["run_id"], second["run_id"]}) == 3
    assert (pending(driver.resume(paused, decide(second))), done) == ([first], ["b"])
    assert (driver.resume(paused, decide(first))["content"], done) == ("All gone.", ["b", "a"])


def test_a_cancel_reaches_the_members(use):
    driver, events = lead(use, member(model=ScriptedModel("word " * 5000, delay=0.01)), ask()), []
    for event in driver.stream():
        events.append(event)
        if len(of_type(events, "llm_stream_chunk")) == 1 and event["type"] == "llm_stream_chunk":
            driver.cancel(events[0]["run_id"])
    assert [data["run"]["status"] for data in of_type(events, "execution_complete")] == ["cancelled"] * 2


def test_two_runs_of_one_agent_share_nothing(use):
    meeting = asyncio.Barrier(2)

    async def echo(request):
        await meeting.wait()
        return "+".join(message.content for message in request.messages)

    def relay(request):
        last = request.messages[-1]
        return ask(last.content) if last.role == "user" else last.content

    one = lead(use, member(echo, echo), model=ScriptedModel.answering(relay), tool_call_limit=1)
    other = type(one)(*([one.client] if hasattr(one, "client") else []), one.agent)
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda driver, text: driver.run(text), [one, other], "ab"))
    assert [(each["content"], each["run"]["total_tool_calls"]) for each in results] == [("a", 1), ("b", 1)]


def test_a_member_cannot_be_run_over_http(serve):
    helper = member()
    client = serve(helper, Agent(model=ScriptedModel(), mode="delegator", members={"helper": helper}))
    refused(client.post_run("Hi", agent="helper"), 404, "agent_not_found")


TEAM = """
from treadle import Agent, tool
from treadle.testing import ScriptedModel, call

@tool(risk="destructive")
def refund() -> str:
    with open("refunds", "a") as log:
        log.write("x")
    return "Refunded."

def first(step):
    return ScriptedModel.answering(lambda request: request.messages[-1].content if request.messages[1:] else step)

clerk = Agent(name="clerk", mode="member", model=first(call("refund")), tools=[refund])
lead = Agent(model=first(call("agent.member.clerk", task="Refund.")), mode="delegator", members={"clerk": clerk})
"""


def test_a_members_approval_is_granted_after_a_restart(tmp_path):
    (tmp_path / "agents.py").write_text(TEAM)
    with Replica(tmp_path, "agents.py") as replica:
        paused = replica.client.run("Refund me.")
    assert not (tmp_path / "refunds").exists()
    with Replica(tmp_path, "agents.py") as replica:
        result = ok(replica.client.decide(paused["run"]["id"], decide(pending(paused)[0])))
        assert ok(replica.client.get(f"/runs/{pending(paused)[0]['run_id']}"))["status"] == "completed"
    assert (result["content"], (tmp_path / "refunds").read_text()) == ("Refunded.", "x")


# Autoresearch


def test_research_goes_on_until_it_terminates(use):
    model = ScriptedModel("Looking.", "", call("ping"), call("agent.terminate", reason="found", summary="It is pong."))
    driver = use(model=model, tools=[ping], autoresearch=True, research_instructions="Cite sources.")
    result = driver.run()
    run = result["run"]
    assert (result["content"], run["stop_reason"], run["termination_reason"]) == ("It is pong.", "terminated", "found")
    assert "Cite sources." in model.requests[0].system
    assert [each["content"] for each in driver.messages() if each["role"] == "user"] == ["Go."]
    assert driver.messages()[-1]["content"] == "It is pong."


def test_research_ends_at_a_limit(use):
    model = ScriptedModel("One.", call("agent.terminate", reason="no summary"), "In sum.")
    result = use(model=model, autoresearch=True, max_iterations=2).run()
    assert (result["content"], result["run"]["stop_reason"]) == ("In sum.", "iteration_limit")


def test_research_instructions_apply_only_to_research(use):
    model = ScriptedModel("Hi.")
    use(model=model, research_instructions="Cite sources.").run()
    assert (model.requests[0].system, model.requests[0].tools) == ("", [])
