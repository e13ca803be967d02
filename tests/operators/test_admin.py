"""What operators see, and feedback."""

import asyncio
import logging
import sqlite3
from contextlib import closing
from dataclasses import asdict, replace

from tests.support.servers import wait_until
from tests.support.service import ok, refused
from tests.transfer.commands import treadle
from tests.transfer.make_fixtures import FIXTURES
from treadle import Agent, Middleware, ModelError, ToolError, WorkflowContext, tool, workflow
from treadle.testing import ScriptedModel, call


@tool(risk="read_only")
def look(fail: bool = False) -> str:
    """Looks for what was asked, in all the usual places, and says what it has found there."""
    if fail:
        raise ToolError("Too dark.")
    return "A secret."


@tool(risk="destructive")
def refund() -> str:
    """Refunds."""
    return "Refunded."


async def obey(request):
    last = request.messages[-1]
    if last.content == "wait":
        await asyncio.sleep(60)
    steps = {
        "fail": ModelError("No.", "provider_rejected"),
        "busy": ModelError("Later.", "provider_rate_limited", wait=50),
        "look": [call("look"), call("look", fail=True), call("made_up")],
        "refund": call("refund"),
    }
    return steps.get(last.content, "Hello there.")


def desk(**options):
    return Agent(**{"name": "desk", "model": ScriptedModel.answering(obey), "tools": [look, refund], **options})


def ids(client, **filters):
    return [run["id"] for run in ok(client.get("/admin/runs", params=filters))["data"]]


def feedback_path(result):
    return f"/threads/{result['run']['thread_id']}/messages/{result['new_messages'][-1]['id']}/feedback"


def test_runs_are_found_by_every_filter(office, database_url):
    who = office(desk(), desk(name="other", version="v2"))
    ann, root, boss = who("ann", "acme"), who("root", admin=True), who("boss", "acme", admin=True)
    results = [ann.run("Hi", agent="desk"), ann.run("fail", agent="desk"), who("ann").run("Hi", agent="other")]
    results.append(who("bob", "beta").run("refund", agent="desk"))
    ok(ann.put(feedback_path(results[0]), json={"rating": -1}))
    runs = [result["run"] for result in results]
    one, two, three, four = (run["id"] for run in runs)

    assert ids(root) == [four, three, two, one]
    assert ids(root, status="failed") == ids(root, error_code="provider_rejected") == [two]
    assert ids(root, status="completed") == [three, one]
    assert ids(root, agent="other") == ids(root, version="v2") == [three]
    assert ids(root, version=runs[0]["version"]) == [four, two, one]
    assert ids(root, user_id="ann") == [three, two, one]
    assert ids(root, tenant="acme") == ids(boss) == ids(boss, user_id="ann") == [two, one]
    assert (ids(root, rating=-1), ids(root, rating=1)) == ([one], [])
    assert ids(root, since=runs[1]["created_at"], until=runs[3]["created_at"]) == [three, two]
    page = ok(root.get("/admin/runs?limit=3"))
    assert ids(root, cursor=page["next_cursor"]) == [one]
    for bad in "colour=red", "status=lost", "rating=0", "since=soon", "agent=%00", "since=2026-02-01&until=2026-01-01":
        refused(root.get(f"/admin/runs?{bad}"), 422)

    refused(boss.get("/admin/runs?tenant=beta"), 403)
    for part in "", "/messages", "/events", "/members", "/model-calls", "/model-calls/1":
        refused(boss.get(f"/admin/runs/{four}{part}"), 404, "run_not_found")
        ok(root.get(f"/admin/runs/{four}{part}"))
    refused(boss.post(f"/admin/runs/{four}/cancel"), 404)
    assert ok(root.post(f"/admin/runs/{four}/cancel"))["status"] == "cancelled"


async def test_a_version_changes_with_the_prompt_the_tools_and_the_model():
    variants = {}, {}, {"instructions": "Be brief."}, {"tools": []}, {"model": ScriptedModel("Hi", name="another")}
    first, again, *others = [(await desk(**options).run("Hi")).run.version for options in variants]
    assert first == again and len({first, *others}) == 4


def test_an_operator_sees_what_users_do_not_and_is_logged(office, caplog):
    model = ScriptedModel(call("agent.member.desk", task="look"), "Done.")
    who = office(Agent(model=model, mode="delegator", members={"desk": desk()}, stream_tool_events=False))
    run_id, root = who("ann").run("Go", "hers")["run"]["id"], who("root", admin=True)
    (member,) = ok(root.get(f"/admin/runs/{run_id}/members"))["data"]
    assert (ids(root), ids(root, agent="desk", members=True)) == ([run_id], [member["id"]])
    with caplog.at_level(logging.INFO):
        assert "A secret." in root.get(f"/admin/runs/{member['id']}/messages").text
    line = [each.fields for each in caplog.records if each.name == "treadle.audit"][-1]
    assert (line["operator"], line["user_id"], line["thread_id"]) == ("root", "ann", "hers")


class Meddling(Middleware):
    async def wrap_model(self, ctx, request, call_next):
        last = request.messages[-1]
        last.content = last.content.replace("Ann Smith", "[name]")
        return await call_next(request.instructed(f"The run is {ctx.run_id}. " * 3))


def test_each_call_shows_what_the_model_was_sent(serve, database_url):
    agent = desk(instructions="Be kind. " * 20, max_history_messages=6, middleware=[Meddling()])
    api = serve(agent)
    file = ok(api.post("/attachments", files={"file": ("note.txt", b"The code is 1234.")}), 201)
    said = "Hi", {"content": "Read it", "attachments": [{"id": file["id"]}]}, "I am Ann Smith", "look", "fail"
    shown = []
    for message in said:
        run_id = api.run(message, "one")["run"]["id"]
        for each in ok(api.get(f"/admin/runs/{run_id}/model-calls"))["data"]:
            shown.append(ok(api.get(f"/admin/runs/{run_id}/model-calls/{each['number']}")))

    assert [each["error_code"] for each in shown] == [None] * 5 + ["provider_rejected"]
    assert shown[0]["usage"]["completion_tokens"] == 2
    for each, sent in zip(shown, agent.model.requests, strict=True):
        assert each["system"] == sent.system
        assert each["tools"] == [asdict(spec) for spec in sent.tools]
        fields = {"role", "content", "tool_calls", "tool_call_id", "is_error"}
        assert [{name: message[name] for name in fields} for message in each["messages"]] == [
            message.model_dump(include=fields) for message in sent.messages
        ]
    assert [message["sequence"] for message in shown[2]["messages"]] == [1, 2, None, 4, None]
    refused(api.get(f"/admin/runs/{run_id}/model-calls/2"), 404)


def test_no_text_is_kept_that_a_guard_removed_or_whose_thread_is_gone(serve, tmp_path):
    class Twice(Middleware):
        async def wrap_model(self, ctx, request, call_next):
            draft = await call_next(replace(request, stream=False))
            return await call_next(
                request.instructed(f"Improve on this draft, which is for {ctx.thread_id}: {draft.text}" * 2)
            )

        async def on_output(self, ctx, text):
            return text.replace("4111", "[card]")

    def stored():
        with closing(sqlite3.connect(tmp_path / "data" / "treadle.db")) as db:
            return "\n".join(db.iterdump())

    api = serve(Agent(model=ScriptedModel("It is 4111.", "Better."), middleware=[Twice()]))
    run_id = api.run("Card?", "private")["run"]["id"]
    assert "It is [card]." in ok(api.get(f"/admin/runs/{run_id}/model-calls/2"))["system"]
    assert "It is 4111" not in stored() and "Improve on" in stored()
    ok(api.delete("/threads/private"), 204)
    assert "Improve on" not in stored()


def test_what_waits_and_why(serve, database_url):
    api = serve(desk(), desk(name="limited"), max_runs=2)
    paused = api.run("refund", "one", agent="desk")["run"]["id"]
    behind = api.start("Hi", "one", agent="desk", on_conflict="enqueue")["id"]
    limited = api.start("busy", agent="limited")["id"]
    api.start("wait", agent="desk")
    queued = api.start("Hi", agent="desk")["id"]

    def waiting(**filters):
        return ok(api.get("/admin/waiting", params=filters))["data"]

    wait_until(lambda: len(waiting()) == 4, "the rate limit")
    assert [(each["run"]["id"], each["reason"], each["behind_run_id"]) for each in waiting()] == [
        (queued, "capacity", None),
        (limited, "provider", None),
        (behind, "thread", paused),
        (paused, "approval", None),
    ]
    assert waiting(limit=1, cursor=limited)[0]["run"]["id"] == behind
    (replica,) = ok(api.get("/admin/replicas"))["data"]
    assert (replica["agents"], replica["running"]) == (["desk", "limited"], 2)


def test_figures_count_each_run_once_on_any_replica(office, database_url):
    replicas = [office(desk(), desk(name="other")) for _ in range(2)]
    ann, bob = replicas[0]("ann", "acme"), replicas[1]("bob")
    ann.run("look", agent="desk"), ann.run("fail", agent="desk"), bob.run("look", agent="other")
    paused = bob.run("refund", agent="desk")["run"]["id"]

    def total(client, **filters):
        found = ok(client.get("/admin/figures", params=filters))
        assert found["is_complete"] and sum(point["runs"] for point in found["data"]) == found["total"]["runs"]
        return found["total"]

    for who in replicas:
        figures = total(who("root", admin=True))
        assert (figures["runs"], figures["failed"]) == (3, 1)
        assert figures["tools"] == {"look": {"calls": 4, "errors": 2}, "(unknown)": {"calls": 2, "errors": 2}}
        assert figures["first_token_ms"]["p50"] > 0 and figures["total_ms"]["p99"] >= figures["total_ms"]["p50"] > 0
    ok(bob.post(f"/runs/{paused}/cancel"))
    assert bob.result(paused)["run"]["status"] == "cancelled"  # a cancel itself waits only a few seconds for that
    root = replicas[0]("root", admin=True)
    assert (total(root, interval="day")["runs"], total(root)["cancelled"], total(root, agent="other")["runs"]) == (
        4,
        1,
        1,
    )
    assert total(replicas[1]("boss", "acme", admin=True))["runs"] == 2
    assert total(root, until="2020-01-01")["total_ms"] is None
    refused(root.get("/admin/figures?since=2020-01-01"), 422)


def test_feedback_is_shown_replaced_forked_and_taken_back(serve, database_url):
    api = serve(desk())
    result = api.run("Hi", "one")
    path, run_path = feedback_path(result), f"/runs/{result['run']['id']}"
    ok(api.put(path, json={"rating": 1}))
    assert ok(api.put(path, json={"rating": -1, "comment": "Curt\0 ✨"}))["feedback"]["rating"] == -1
    assert api.messages("one")[1]["feedback"]["comment"] == "Curt\0 ✨"
    assert ok(api.get(run_path))["rating"] == -1
    fork = ok(api.post("/threads/one/fork"), 201)["id"]
    assert api.messages(fork)[1]["feedback"]["rating"] == -1
    for _ in range(2):
        ok(api.delete(path.replace("/one/", f"/{fork}/")), 204)
    assert (api.messages("one")[1]["feedback"], ok(api.get(run_path))["rating"]) == (None, None)

    for bad in {}, {"rating": 0}, {"rating": True}, {"rating": 1, "comment": "x" * 10_001}, {"rating": 1, "stars": 5}:
        refused(api.put(path, json=bad), 422)
    refused(api.put(f"/threads/one/messages/{api.messages('one')[0]['id']}/feedback", json={"rating": 1}), 422)
    refused(api.put("/threads/one/messages/none/feedback", json={"rating": 1}), 404, "message_not_found")
    ok(api.delete("/threads/one"), 204)
    ok(api.put(path.replace("/one/", f"/{fork}/"), json={"rating": 1}))


def test_feedback_costs_and_model_calls_survive_an_export(serve, tmp_path):
    agent = desk(instructions="Be kind. " * 20, middleware=[Meddling()], prices={"scripted": {"input": 1, "output": 2}})
    api = serve(agent)
    ok(api.put(feedback_path(result := api.run("Hi", "one")), json={"rating": -1, "comment": "Curt."}))
    treadle("export", tmp_path / "all.jsonl", data_dir=tmp_path / "data")
    treadle("import", tmp_path / "all.jsonl", data_dir=tmp_path / "copy")
    copy, run_path = serve(agent, data_dir=tmp_path / "copy"), f"/admin/runs/{result['run']['id']}"
    for path in "/admin/runs?rating=-1", f"{run_path}/messages", f"{run_path}/model-calls/1", "/admin/usage":
        assert ok(copy.get(path)) == ok(api.get(path))
    assert ok(copy.get("/admin/figures"))["total"] == ok(api.get("/admin/figures"))["total"]


def test_a_run_keeps_its_model_calls_when_its_question_is_replaced(serve):
    api = serve(desk())
    run_id = api.run("Hi", "one")["run"]["id"]
    api.run("Hello", "one", replace_from=api.messages("one")[0]["id"])
    assert [each["content"] for each in ok(api.get(f"/admin/runs/{run_id}/model-calls/1"))["messages"]] == ["Hi"]
    assert ok(api.post(f"/admin/runs/{run_id}/case"))["input"] == "Hi"


def test_runs_of_the_last_release_are_found_and_counted(serve, tmp_path):
    (tmp_path / "data").mkdir()
    with closing(sqlite3.connect(tmp_path / "data/treadle.db")) as db, db:
        db.executescript((FIXTURES / "0.1.0/treadle.sql").read_bytes().decode())
        run_id, user = db.execute(
            "SELECT id, owner FROM treadle_runs WHERE id = root_id AND status = 'completed' AND owner <> ''"
        ).fetchone()
        failure = """json_set(state, '$.run.error', json('{"code": "provider_auth", "message": "No."}'))"""
        db.execute(f"UPDATE treadle_runs SET status = 'failed', state = {failure} WHERE id = ?", [run_id])
    api = serve(desk())
    assert ids(api, error_code="provider_auth", user_id=user) == [run_id]
    day = ok(api.get(f"/admin/runs/{run_id}"))["created_at"][:10]
    assert ok(api.get(f"/admin/figures?since={day}&until={day}T23:59:59"))["total"]["failed"] == 1
    total = ok(api.get(f"/admin/usage?since={day}&until={day}"))["total"]
    assert total["cost_usd"] is None and total["unpriced_tokens"] == total["total_tokens"] > 0


def test_everyones_schedules(office, database_url):
    who = office(desk())
    for tenant in "acme", "beta":
        ok(who("ann", tenant).post("/schedules", json={"message": "Hi", "cron": "0 9 * * *"}), 201)
    for operator, tenants in (who("root", admin=True), ["beta", "acme"]), (who("boss", "acme", admin=True), ["acme"]):
        assert [each["tenant"] for each in ok(operator.get("/admin/schedules"))["data"]] == tenants


def test_workflows_wait_for_their_own_reasons_and_carry_their_agents_cost(serve):
    @workflow
    async def flow(ctx: WorkflowContext, how: str) -> None:
        await ctx.run("greet", desk(prices={"scripted": {"input": 1e6, "output": 0}}), "Hi")
        await (
            ctx.sleep("nap", 600) if how == "sleep" else ctx.wait_for("go") if how == "signal" else ctx.ask("ok", "?")
        )

    api, reasons = serve(flow), ["question", "signal", "sleep"]
    for how in reversed(reasons):
        api.start(input={"how": how})

    def waiting():
        return ok(api.get("/admin/waiting"))["data"]

    wait_until(lambda: [each["reason"] for each in waiting()] == reasons, "the waits")
    run = waiting()[-1]["run"]
    assert waiting()[-1]["until"] and run["version"] and run["usage"]["cost_usd"] == 1
    (member,) = ok(api.get(f"/admin/runs/{run['id']}/members"))["data"]
    assert ok(api.get(f"/admin/runs/{member['id']}/model-calls/1"))["messages"][0]["content"] == "Hi"
    assert ok(api.get(f"/admin/runs/{run['id']}/events"))["data"][0]["type"] == "execution_start"
    refused(api.post(f"/admin/runs/{run['id']}/case"), 409)


def test_a_message_from_staff_is_audited(office, caplog):
    who = office(desk())
    who("ann", "acme").run("Hi", "hers")
    ok(
        who("root", admin=True).post("/admin/threads/hers/messages?user_id=ann&tenant=acme", json={"content": "Hi"}),
        201,
    )
    line = [each.fields for each in caplog.records if each.name == "treadle.audit"][-1]
    assert (line["operator"], line["user_id"], line["tenant"], line["thread_id"]) == ("root", "ann", "acme", "hers")
