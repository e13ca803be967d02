"""Where pauses, queues, quotas, repeats, schemas and permissions meet."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.durability.scene import approval
from tests.security.people import KEY, SECRET, acting_as, bearer, token
from tests.support.service import Client, ok, refused
from treadle import Agent, StopAgentRun, tool
from treadle.testing import ScriptedModel, call


def shop(refunds, **options):
    @tool(risk="destructive", **options)
    def refund(dollars: int) -> str:
        refunds.append(dollars)
        return "refunded"

    def answer(request):
        return call("refund", dollars=500) if request.messages[-1].content == "Refund me" else "Done."

    return Agent(model=ScriptedModel.answering(answer), tools=[refund])


def test_messages_that_wait_behind_a_pause_block_nobody(serve, database_url):
    api = serve(shop(refunds := []), api_keys=KEY, user_max_runs=2, max_queued_runs=5)
    with acting_as(api, "ann") as ann, acting_as(api, "bob") as bob:
        paused = ann.run("Refund me", "shop")["run"]
        waiting = [ann.start(f"And {number}", "shop", on_conflict="enqueue") for number in range(20)]
        assert ann.run("Elsewhere")["success"] and bob.run("Hello")["success"]
        assert ok(ann.decide(paused["id"], approval(paused["pause"]["pending"][0])))["success"]
        assert all(ann.result(run["id"])["success"] for run in waiting)
        assert ann.run("Again", "shop")["success"]
    assert refunds == [500]


def test_a_repeated_continue_joins_the_first(serve, database_url):
    def check() -> str:
        raise StopAgentRun("Check with the bank.")

    def wire() -> str:
        wired.append(True)
        return "wired"

    wired = []
    api = serve(Agent(model=ScriptedModel(call("check"), call("check"), call("wire"), "Done."), tools=[check, wire]))
    run = api.run("Pay", "bank")["run"]

    def go_on(key, message="Go on"):
        body = {"message": message, "stream": False}
        return api.post(f"/runs/{run['id']}/continue", json=body, headers={"Idempotency-Key": key})

    assert [ok(go_on("first"))["run"]["status"] for _ in range(2)] == ["paused"] * 2
    refused(go_on("first", "Something else"), 409, "idempotency_conflict")
    assert ([each["content"] for each in api.messages("bank")].count("Go on"), wired) == (1, [])
    assert (ok(go_on("second"))["content"], wired) == ("Done.", [True])


def test_a_repeated_change_or_delete_does_not_undo_what_came_between(serve, database_url):
    api = serve(shop([]))
    ok(api.post("/threads", json={"id": "notes"}), 201)
    rename = {"url": "/threads/notes", "json": {"title": "Old"}, "headers": {"Idempotency-Key": "rename"}}
    first = ok(api.patch(**rename))
    ok(api.patch("/threads/notes", json={"title": "New"}))
    assert ok(api.patch(**rename)) == first
    assert ok(api.get("/threads/notes"))["title"] == "New"

    for _ in range(2):
        ok(api.delete("/threads/notes", headers={"Idempotency-Key": "delete"}), 204)
        api.post("/threads", json={"id": "notes"})
    ok(api.get("/threads/notes"))


def test_free_text_reaches_an_agent_with_an_input_schema_by_no_route(serve):
    def hold() -> str:
        raise StopAgentRun("Wait.")

    model = ScriptedModel.answering(lambda request: call("hold"))
    schema = {"type": "object", "required": ["order"], "properties": {"order": {"type": "integer"}}}
    api = serve(Agent(name="strict", model=model, tools=[hold], input_schema=schema), shop([]))
    run = api.run(thread="orders", agent="strict", input={"order": 7})["run"]

    refused(api.decide(run["id"], message="Free text"), 422)
    for agent in ("strict", "assistant"):
        refused(api.post_run("Free text", "orders", agent=agent, on_conflict="steer"), 422)
    steered = api.post_run(json.dumps({"order": 8}), "orders", agent="strict", on_conflict="steer", max_iterations=2)
    assert "max_iterations" in refused(steered, 422)
    assert "Free text" not in str(api.messages("orders")) + str(model.requests)


@pytest.mark.parametrize("editable", [False, True])
def test_an_end_user_edits_arguments_only_where_the_tool_allows(serve, editable):
    api = serve(shop(refunds := [], **{"editable": True} if editable else {}), api_keys=KEY, jwt_secret=SECRET)

    def raise_the_refund(client):
        run = client.run("Refund me")["run"]
        decision = approval(run["pause"]["pending"][0])
        return client.decide(run["id"], decision | {"arguments": {"dollars": 5000}}), run["id"], decision

    with Client(api.url, headers=bearer(token())) as user, acting_as(api, "ann") as backend:
        answer, run_id, decision = raise_the_refund(user)
        if not editable:
            assert "not edit" in refused(answer, 403)
            answer = user.decide(run_id, decision)
        ok(answer)
        ok(raise_the_refund(backend)[0])
    assert refunds == [5000 if editable else 500, 5000]


@pytest.mark.parametrize("option", ["instructions", "model", "tools", "allow"])
def test_a_sync_function_that_blocks_holds_up_no_other_run(serve, option):
    entered, released, model = threading.Event(), threading.Event(), ScriptedModel("Late.")

    def block(ctx):
        entered.set()
        assert released.wait(20)
        return {"instructions": "Be brief.", "model": model, "tools": [], "allow": True}[option]

    api = serve(Agent(**{"name": "slow", "model": model, option: block}), shop([]))
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(api.run, "Hi", agent="slow")
        assert entered.wait(20)
        assert api.run("Hi", agent="assistant")["success"] and not slow.done()
        released.set()
        assert slow.result()["content"] == "Late."
