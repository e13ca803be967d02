"""Moving users into a tenant, and exporting one."""

import json

from tests.organisations.people import be, thread_ids, tokens
from tests.security.people import KEY, desk, upload
from tests.support.service import ok, refused
from tests.transfer.commands import treadle


def found(api, text):
    return {hit["thread_id"] for hit in ok(api.get("/search", params={"q": text}))["data"]}


def test_a_user_moves_with_everything(serve, database_url, tmp_path):
    api = be(serve(desk(), api_keys=KEY), "ann")
    sent, unsent = (ok(upload(api, b"text"), 201)["id"] for _ in range(2))
    ok(api.post("/threads", json={"id": "done", "metadata": {"team": "red"}}), 201)
    first = {"message": {"content": "Hi", "attachments": [{"id": sent}]}, "headers": {"Idempotency-Key": "1"}}
    done, paused = api.run(thread="done", **first)["run"], api.run("refund", "paused")["run"]
    schedule = ok(api.post("/schedules", json={"message": "Hi", "at": "2099-01-01"}), 201)["id"]
    spent = tokens(api)
    be(api, "ann", "acme").run("Hi", "newer")  # on the same day, with the same worker
    spent += tokens(api)
    assert [found(be(api, "ann", tenant), "Hi") for tenant in (None, "acme")] == [{"done"}, {"newer"}]
    be(api, "bob").run("Hi", "his")
    assert found(api, "Hi") == {"his"}

    said = treadle("move-to-tenant", "acme", "--user", "ann", "--user", "nobody", database_url=database_url)
    assert "Moved 1 user, with 2 threads" in said and "'nobody' has nothing" in said

    assert (thread_ids(be(api, "ann")), tokens(api)) == ([], 0)
    refused(api.get(f"/runs/{done['id']}"), 404)
    assert (thread_ids(be(api, "ann", "acme")), tokens(api)) == (["done", "newer", "paused"], spent)
    assert found(api, "Hi") == {"done", "newer"}
    assert thread_ids(api, **{"metadata.team": "red"}) == ["done"]
    assert ok(api.get(f"/runs/{done['id']}"))["tenant"] == "acme"
    assert api.run(thread="done", **first)["run"]["id"] == done["id"]
    assert [api.get(f"/attachments/{each}/content").text for each in (sent, unsent)] == ["text", "text"]
    assert ok(api.post(f"/schedules/{schedule}/run"), 202)["tenant"] == "acme"
    denial = {"tool_call_id": paused["pause"]["pending"][0]["tool_call_id"], "action": "deny"}
    assert ok(api.decide(paused["id"], denial, message="Hi"))["run"]["tenant"] == "acme"

    for run in ok(be(api, None, "acme").get("/admin/runs"))["data"]:
        be(api, "ann", "acme").result(run["id"])
    assert done["id"] in be(api, None, "acme").get("/admin/runs").text

    assert "Moved 1 user, with 1 thread," in treadle("move-to-tenant", "acme", "--all", database_url=database_url)
    assert "Moved 2 users" in treadle(
        "move-to-tenant", "b", "--all", "--from-tenant", "acme", database_url=database_url
    )
    assert thread_ids(be(api, "bob", "b")) == ["his"] and found(api, "Hi") == {"his"}


def test_whoever_cannot_move_stays_whole(serve, database_url):
    api = serve(desk(), api_keys=KEY)
    for who in ("ann", None), ("ann", "acme"), ("cy", None):
        be(api, *who).run("Hi", "same")
    be(api, "bob").start("wait", "busy")
    said = treadle("move-to-tenant", "acme", "--all", database_url=database_url)
    assert "'ann' has 'same' in treadle_threads" in said and "'bob' has a run under way" in said
    assert "Moved 1 user" in said and "Refused: 2 users could not be moved" in said
    assert [thread_ids(be(api, user)) for user in ("ann", "bob", "cy")] == [["same"], ["busy"], []]
    assert "--user" in treadle("move-to-tenant", "acme", database_url=database_url)


def test_an_export_keeps_tenants_apart(serve, tmp_path):
    api, file = serve(desk(), api_keys=KEY), tmp_path / "export.jsonl"
    users = [("1", None), ("1", "acme"), ("2", "acme"), ("1", "globex")]
    for who in users:
        be(api, *who).run({"content": str(who), "attachments": [{"filename": "a.txt", "data": "dGV4dA=="}]}, "same")

    def exported(*options):
        treadle("export", file, *options, data_dir=tmp_path / "data")
        lines = [line.get("thread", line) for line in map(json.loads, file.read_text().splitlines())]
        return {(line["user_id"], line["tenant"]) for line in lines if line.get("user_id")}

    assert exported("--user", "1") == {("1", None)}
    assert exported("--user", "1", "--tenant", "acme") == {("1", "acme")}
    assert exported("--tenant", "acme") == {("1", "acme"), ("2", "acme")}
    assert exported() == set(users)
    treadle("import", file, data_dir=tmp_path / "copy")
    copy = serve(desk(), api_keys=KEY, data_dir=tmp_path / "copy")
    for who in users:
        (question, _) = be(copy, *who).messages("same")
        assert (question["content"], tokens(copy)) == (str(who), tokens(be(api, *who)))
        copy.headers = {}
        assert copy.get(question["attachments"][0]["url"]).text == "text"
