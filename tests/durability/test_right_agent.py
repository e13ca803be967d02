"""A run is carried on by the agent that it was started with, whoever else shares the database."""

import textwrap
from collections import Counter
from contextlib import aclosing

import pytest

from tests.durability.agents import Actor, clerk
from tests.durability.scene import LEASE, NEVER, approval, until
from tests.support.servers import wait_until
from tests.support.service import Replica, ok
from treadle import Agent, Conflict, Decision, Message, Settings, ThreadStore, ToolContext, tool
from treadle.testing import ScriptedModel, call

MODEL = ScriptedModel.answering(lambda request: "Done." if request.messages[-1].role == "tool" else call("refund"))


def refunder(refunds, **options):
    @tool(risk="destructive")
    async def refund(ctx: ToolContext) -> str:
        refunds[ctx.thread_id] += 1
        return "refunded"

    return Agent(model=MODEL, tools=[refund], **options)


def without_tools():
    return Agent(model=MODEL)


def store_on(url, folder):
    return aclosing(ThreadStore(settings=Settings(database_url=url, data_dir=folder, _env_file=None)))


async def test_a_server_leaves_a_scripts_run_to_the_script(postgres, replica, tmp_path):
    replica(url := postgres.new_database(), without_tools(), lease_seconds=LEASE)
    async with store_on(url, tmp_path) as store:
        agent = refunder(refunds := Counter(), session_store=store)
        for number in range(20):
            paused = await agent.run("Refund me", session_id=f"script-{number}")
            decision = Decision(tool_call_id=paused.run.pause.pending[0].tool_call_id, action="approve")
            assert (await agent.continue_run(paused, [decision])).execution.tool_calls[0].result == "refunded"
    assert list(refunds.values()) == [1] * 20


def test_an_old_replica_leaves_a_run_to_the_new_one_that_has_its_tool(server, replica):
    url = server.new_database()
    old, new = replica(url, without_tools(), lease_seconds=LEASE), replica(url, refunder(refunds := Counter()))
    for through in [new, old] * 15:
        run = new.run("Refund me")["run"]
        result = ok(through.decide(run["id"], approval(run["pause"]["pending"][0])))
        assert result["execution"]["tool_calls"][0]["result"] == "refunded"
    assert list(refunds.values()) == [1] * 30


def test_an_approved_call_whose_tool_no_replica_has_is_no_success(tmp_path, process, replica, scene):
    first = process(url := f"sqlite:///{tmp_path}/test.db")
    run = first.client.run(*(case := scene()).say("approve"))["run"]
    first.kill()
    rolled_back = replica(url, Agent(name="clerk", model=Actor()), lease_seconds=LEASE)
    result = ok(rolled_back.decide(run["id"], *map(approval, run["pause"]["pending"])))
    assert (result["success"], result["run"]["error"]["code"]) == (False, "tool_not_found")
    assert "refund" in result["run"]["error"]["message"]
    assert [message["is_error"] for message in rolled_back.messages(case.thread)[2:]] == [True, True]
    assert rolled_back.run("hello", case.thread)["content"] == "Did hello."


async def test_a_script_cannot_save_over_a_run_that_was_handed_over(postgres, process, replica, scene, tmp_path):
    last, story = process(url := postgres.new_database(), lease_seconds=NEVER), scene()
    with last.client.streaming(*story.say("story")) as events:
        run_id = until(events, "llm_stream_chunk")[0].run_id
        last.process.terminate()
    last.process.wait(15)
    async with store_on(url, tmp_path) as store:
        thread = await store.get(story.thread)
        thread.add_message(Message(role="user", content="A note"))
        with pytest.raises(Conflict):
            await store.save(thread)
    story.go()
    assert replica(url).result(run_id)["success"]


def test_a_member_that_is_renamed_after_a_crash_leaves_its_outcome_unknown(tmp_path, process, replica, scene):
    victim, case = process(url := f"sqlite:///{tmp_path}/test.db"), scene()
    run = victim.client.start(*case.say("entrust"))
    case.wait_for("charge")
    victim.kill()
    renamed = Agent(name="clerk", mode="delegator", model=Actor(), members={"aide": clerk.members["helper"]})
    api = replica(url, renamed, lease_seconds=LEASE)
    [delegation] = api.result(run["id"])["execution"]["tool_calls"]
    assert "unknown" in delegation["error"]
    runs = ok(api.get(f"/threads/{case.thread}/runs", params={"members": True}))["data"]
    assert all(each["finished_at"] for each in runs)
    told = [event.data["message"] for event in api.events(run["id"]) if event.type == "message_created"]
    asked = [each["id"] for message in told for each in message["tool_calls"]]
    assert sorted(asked) == sorted(message["tool_call_id"] for message in told if message["role"] == "tool")
    assert case.calls == {"email": 1, "charge": 1}


@pytest.mark.slow
def test_a_run_that_crashes_its_process_fails_alone(tmp_path, scene):
    (tmp_path / "crashing.py").write_text(
        textwrap.dedent("""
            import asyncio, os
            from tests.durability.agents import clerk
            from treadle import Agent, tool
            from treadle.testing import ScriptedModel, call

            @tool(risk="read_only")
            async def crash() -> str:
                while not os.path.exists("armed"):
                    await asyncio.sleep(0.02)
                await asyncio.sleep(0.3)
                os._exit(1)

            poison = Agent(name="poison", model=ScriptedModel.answering(lambda _: call("crash")), tools=[crash])
        """)
    )
    settings = {"PYTHONPATH": __file__.partition("/tests/")[0], "TREADLE_MAX_RECOVERIES": 2, "TREADLE_LEASE_SECONDS": 4}
    bystanders = [scene() for _ in range(3)]
    with Replica(tmp_path, "crashing.py", **settings) as first:
        innocent = [first.client.start(*each.say("search"), agent="clerk")["id"] for each in bystanders]
        guilty = first.client.start("Go", agent="poison")["id"]
        (tmp_path / "armed").touch()
        first.process.wait(15)
    for _ in range(2):
        (again := Replica(tmp_path, "crashing.py", **settings)).process.wait(60)
        again.client.close()
    with Replica(tmp_path, "crashing.py", **settings) as last:
        assert last.client.result(guilty)["run"]["error"]["code"] == "too_many_recoveries"
        for each in bystanders:
            each.go()
        assert [last.client.result(run_id)["content"] for run_id in innocent] == ["Did search."] * 3
        wait_until(lambda: last.client.get("/ready").is_success, "the replica")
