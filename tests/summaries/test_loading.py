"""A run loads what it sends, however much its thread holds."""

import sqlite3
from contextlib import closing
from itertools import count
from secrets import token_hex

from tests.summaries.talk import Keeper
from tests.support.servers import wait_until
from tests.support.service import ok
from treadle import Agent, Middleware, tool
from treadle.testing import ScriptedModel, call

LENGTH = 300_000


def test_long_results_are_loaded_as_their_excerpts(serve, database_url):
    model = ScriptedModel([call("dump") for _ in range(3)], "Seen.", "Hello.")
    api = serve(Agent(model=model, tools=[tool(lambda: "é" * LENGTH, name="dump")]))
    run = api.start("Dump.", "t")
    wait_until(lambda: ok(api.get(f"/runs/{run['id']}"))["status"] == "completed", "the run")

    assert api.run("hi", "t")["content"] == "Hello."
    loaded = [LENGTH - each.unloaded_chars for each in model.requests[-1].messages if each.role == "tool"]
    assert loaded == [50_000] * 3
    first, later = ([each.content for each in request.messages] for request in model.requests[1:])
    assert later[: len(first)] == first


def test_a_later_turn_reads_the_end_of_a_long_result(serve):
    def read_on(request):
        return call("agent_read_result", tool_call_id=request.messages[2].tool_call_id, offset=200_000)

    model = ScriptedModel(call("dump"), "Seen.", read_on, lambda request: request.messages[-1].content)
    api = serve(Agent(model=model, tools=[tool(lambda: "x" * 200_000 + "The end.", name="dump")]))
    api.run("Dump.", "t")
    assert api.run("And then?", "t")["content"].endswith("]\nThe end.")


def test_a_run_that_pauses_again_and_again_keeps_its_task_and_its_files(serve):
    steps, seen = count(), []

    class Files(Middleware):
        async def check_call(self, ctx, call):
            seen.append([file.filename for file in ctx.attachments])
            return call

    model = Keeper(lambda _: call("erase") if next(steps) < 12 else "Done.")
    erase = tool(lambda: "Gone.", name="erase", risk="destructive")
    api = serve(Agent(model=model, tools=[erase], middleware=[Files()], max_iterations=20, max_history_messages=6))
    file = ok(api.post("/attachments", files={"file": ("list.txt", b"One, two.")}), 201)
    result = api.run({"content": "Erase all.", "attachments": [{"id": file["id"]}]})
    while pause := result["run"]["pause"]:
        approval = {"tool_call_id": pause["pending"][0]["tool_call_id"], "action": "approve"}
        result = ok(api.decide(result["run"]["id"], approval))
    assert result["content"] == "Done."
    assert all(names == ["list.txt"] for names in seen)
    for request in model.turns:
        sent = [message for message in request.messages if message.sequence]
        assert sent[0].content.endswith("Erase all.")
        assert len(sent) <= 6


def test_calls_that_are_decided_singly_are_checked_and_stored_once_each(serve, tmp_path):
    checked = []

    class Counting(Middleware):
        async def check_call(self, ctx, call):
            checked.append(call.id)
            return call

    def erase(name: str) -> str:
        return "Gone."

    def stored_bytes():
        with closing(sqlite3.connect(next((tmp_path / "data").glob("*.db")))) as db:
            rows = db.execute("SELECT * FROM treadle_events").fetchall()
        return sum(len(value) for row in rows for value in row if isinstance(value, str | bytes))

    def decide_singly(calls):
        before = stored_bytes()
        model.answer = lambda request: (
            [call("erase", name=token_hex(50)) for _ in range(calls)] if len(request.messages) == 1 else "Done."
        )
        run, pauses = api.run("Erase.")["run"], []
        while run["pause"]:
            pauses.append(run["pause"])
            approval = {"tool_call_id": run["pause"]["pending"][0]["tool_call_id"], "action": "approve"}
            run = ok(api.decide(run["id"], approval))["run"]
        told = [event.data["run"]["pause"] for event in api.events(run["id"]) if event.type == "execution_paused"]
        assert told == pauses
        events = api.result(run["id"])["execution"]["events"]
        brief = [event["data"]["run"]["pause"] for event in events if event["type"] == "execution_paused"]
        assert brief == [pauses[0], *pauses[-3:]]
        assert [event["type"] for event in events].count("execution_resumed") == 4
        return stored_bytes() - before

    model = Keeper()
    api = serve(Agent(model=model, tools=[tool(erase, risk="destructive")], middleware=[Counting()]))
    assert decide_singly(40) < 5 * decide_singly(10)
    assert len(checked) == 2 * 50
