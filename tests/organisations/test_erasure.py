"""Erasing users and tenants, and removing idle threads."""

from contextlib import suppress
from pathlib import Path

import httpx
import pytest
from sqlalchemy import Boolean, Float, Integer

from tests.durability.scene import replica_in_thread
from tests.organisations.people import Storage, be, thread_ids, tokens
from tests.search.helpers import thesaurus_server
from tests.security.people import KEY, SECRET, bearer, desk, pay, token, upload
from tests.support.databases import end_leases, pgvector_server
from tests.support.servers import wait_until
from tests.support.service import Replica, ok, refused
from tests.workflows.helpers import settled
from treadle import Agent, InvalidRequest, Principal, Settings, ThreadStore
from treadle.store.tables import declared
from treadle.testing import ScriptedModel

HOLD_NOTHING_OF_USERS = {
    "treadle_agent_texts",
    "treadle_figures",
    "treadle_secrets",
    "treadle_version",
    "treadle_workers",
}


def live(api, mark):
    """Leaves one of everything, and returns the marks and ids by which it can be found."""
    sent, unsent = (ok(upload(api, f"{mark} {name}".encode(), f"{mark}.txt"), 201)["id"] for name in ("sent", "unsent"))
    thread = f"{mark}-thread"
    ok(api.post("/threads", json={"id": thread, "title": mark, "metadata": {mark: mark}}), 201)
    message = {"content": f"{mark} " * 3000, "attachments": [{"id": sent}]}
    done = api.run(message, thread, metadata={"note": mark}, headers={"Idempotency-Key": mark})["run"]
    ok(api.patch(f"/threads/{thread}", json={"title": f"{mark}!"}, headers={"Idempotency-Key": f"{mark}-2"}))
    ok(api.post(f"/threads/{thread}/fork"), 201)
    ok(
        api.put(
            f"/threads/{thread}/messages/{api.messages(thread)[-1]['id']}/feedback", json={"rating": 1, "comment": mark}
        )
    )
    for target in {}, {"thread_id": thread}:
        ok(api.post("/schedules", json={"message": mark, "at": "2099-01-01"} | target), 201)
    paused = api.run(f"{mark}\nrefund", f"{mark}-paused")["run"]
    queued = api.start(mark, f"{mark}-paused", on_conflict="enqueue")
    api.run(f"{mark}\npay")
    ok(api.post("/memories", json={"text": mark}), 201)
    assert api.post("/knowledge/desk/documents", json={"title": mark, "text": mark}).is_success
    assert ok(api.get("/knowledge/desk/search", params={"q": mark}))
    running = api.start(f"{mark}\nwait")
    api.run(mark, "deleted earlier")
    ok(api.delete("/threads/deleted earlier"), 204)
    assert ok(api.get("/search", params={"q": mark}))["data"]
    return [mark, sent, unsent, done["id"], paused["id"], queued["id"], running["id"]]


def total_tokens(storage):
    return int(storage.sql("SELECT SUM(total_tokens) FROM treadle_usage")[0])


def test_nothing_of_a_user_or_a_tenant_is_left(serve, storage):
    api = serve(desk(pay), api_keys=KEY)
    user = live(be(api, "ann/α_%", "acme-corp"), "MarkOfAnn")
    colleague = live(be(api, "bob-smith", "acme-corp"), "MarkOfBob")
    cancel = be(api).post(f"/admin/runs/{user[3]}/cancel", headers={"Idempotency-Key": "its answer is kept"})
    assert user[0] in cancel.text
    tenants_own = ok(upload(be(api, None, "acme-corp"), b"MarkOfTenant"), 201)["id"]
    neighbours = [("ann/α_%", None), ("ann/α_%", "ACME-CORP"), ("bob", "acme-cor")]
    for who in neighbours:
        be(api, *who).run("Kept.", "kept")
    assert storage.found(*user, *colleague) == [*user, *colleague]
    spent = total_tokens(storage)

    ok(be(api).delete("/admin/users/ann%2Fα_%25", params={"tenant": "acme-corp"}), 204)
    assert storage.found(*user, "acme-corp\x1fann") == []
    assert storage.found(*colleague) == colleague
    assert (thread_ids(be(api, "ann/α_%", "acme-corp")), tokens(api)) == ([], 0)

    ok(be(api).delete("/admin/tenants/acme-corp"), 204)
    assert storage.found(*colleague, "bob-smith", "acme-corp", "MarkOfTenant", tenants_own) == []
    assert total_tokens(storage) >= spent  # a cancelled call is counted too
    for who in neighbours:
        assert thread_ids(be(api, *who)) == ["kept"] and tokens(api)

    for tenant in ({}, {"tenant": "ACME-CORP"}, {}):
        ok(be(api).delete("/admin/users/ann%2Fα_%25", params=tenant), 204)
    assert storage.found("ann/α") == []


@pytest.mark.slow
def test_nothing_is_left_in_a_bucket_or_in_pgvector(request, s3, tmp_path, monkeypatch):
    with pgvector_server() as server, thesaurus_server() as model:
        monkeypatch.setenv("OLLAMA_BASE_URL", model.url)
        storage, bucket = Storage(request, server.new_database(), tmp_path, server), s3.new_bucket()
        options = {"s3_endpoint_url": s3.endpoint, "s3_bucket": bucket, "embedding_model": "ollama:thesaurus"}

        def embedded():
            return storage.sql("SELECT DISTINCT owner FROM treadle_search_vectors WHERE embedding IS NOT NULL")

        with replica_in_thread(storage.url, tmp_path, desk(pay), api_keys=KEY, **options) as api:
            colleague, files = live(be(api, "bob-smith", "acme-corp"), "MarkOfBob"), s3.keys(bucket)
            user = live(be(api, "ann-jones", "acme-corp"), "MarkOfAnn")
            wait_until(lambda: len(embedded()) == 2, "the vectors")
            assert files and len(s3.keys(bucket)) == 2 * len(files)

            ok(be(api).delete("/admin/users/ann-jones?tenant=acme-corp"), 204)
            assert (storage.found(*user, "ann-jones"), s3.keys(bucket), len(embedded())) == ([], files, 1)
            ok(api.delete("/admin/tenants/acme-corp"), 204)
            assert (storage.found(*colleague, "acme-corp"), s3.keys(bucket), embedded()) == ([], [], [])


@pytest.mark.parametrize("shows_results", [True, False])
def test_an_erased_users_id_goes_from_the_threads_of_others(serve, storage, shows_results):
    agent = desk(pay).variant(stream_tool_results=shows_results)
    api = serve(agent, api_keys=KEY)

    def write_to_ann(*staff, tenant):
        path = f"/admin/threads/t/messages?user_id=ann&tenant={tenant}"
        ok(be(api, *staff, roles="treadle:admin").post(path, json={"content": "Sorted out."}), 201)

    def seen_by_ann(tenant):
        runs = [
            run for kind in ("runs", "tasks") for run in ok(be(api, "ann", tenant).get(f"/threads/t/{kind}"))["data"]
        ]
        return api.messages("t"), [api.events(run["id"]) for run in runs]

    def staff(tenant):
        return [each["author"]["id"][:7] for each in seen_by_ann(tenant)[0] if each["author"]["type"] == "staff"]

    be(api, "ann", "globex").run("Hi", "t")
    be(api, "ann", "acme").run("pay", "t")
    [request] = wait_until(lambda: ok(be(api, "Max_Ö%x", "acme", "manager").get("/approvals"))["data"], "an approval")
    ok(api.post(f"/approvals/{request['tool_call_id']}", json={"action": "approve"}))
    settled(be(api, "ann", "acme"), "t", 6)
    for who in ("Max_Ö%x", "acme"), ("Max_Ö%x", None), ("max_Ö%x", "acme"):
        write_to_ann(*who, tenant="acme")
    write_to_ann("Max_Ö%x", "globex", tenant="globex")

    ok(be(api).delete("/admin/users/Max_Ö%25x?tenant=acme"), 204)
    assert (staff("acme"), staff("globex")) == (["erased_", "Max_Ö%x", "max_Ö%x"], ["Max_Ö%x"])
    assert seen_by_ann("acme")[0][4]["decision"]["by"].startswith("erased_")
    for who in "Max_Ö%25x", "max_Ö%25x?tenant=acme", "Max_Ö%25x?tenant=globex":
        ok(be(api).delete(f"/admin/users/{who}"), 204)
    assert "ax_Ö" not in str(seen_by_ann("acme")) and storage.found("Max_Ö") == []


def test_no_table_is_left_out(serve, storage):
    """A new table must say whose its rows are. If it holds nothing of any user's, list it above."""
    api = serve(desk(), api_keys=KEY)
    tied = {table.name for table, tie in declared() if tie.owner or tie.thread or tie.run}
    assert storage.tables() - tied == HOLD_NOTHING_OF_USERS

    planted = []
    for table, tie in declared():
        if tie.owner and table.name not in ("treadle_threads", "treadle_runs", "treadle_attachments"):
            row = {c.name: _anything(c) for c in table.c if not c.nullable} | {tie.owner: "'MarkOfAnn'"}
            quote = "`" if storage.kind == "mysql" else '"'
            names = ", ".join(f"{quote}{name}{quote}" for name in row)
            storage.sql(f"INSERT INTO {table.name} ({names}) VALUES ({', '.join(row.values())})")
            planted.append(table.name)
    ok(be(api).delete("/admin/users/MarkOfAnn"), 204)
    assert planted and storage.found("MarkOfAnn") == []


def _anything(column):
    return (
        "false"
        if isinstance(column.type, Boolean)
        else str(2**30)
        if isinstance(column.type, Integer | Float)
        else "'{}'"
    )


@pytest.mark.slow
def test_it_survives_a_crash_half_way(serve, storage, tmp_path):
    where = {"TREADLE_DATABASE_URL": storage.url, "TREADLE_DATA_DIR": tmp_path / "data"}
    with Replica(tmp_path, Path(__file__).with_name("agents.py"), TREADLE_API_KEYS=KEY, **where) as replica:
        api = be(replica.client, "MarkOfAnn")
        api.run("Hi", "first")
        with api.streaming("wait", "second") as events:
            next(event for event in events if event.type == "tool_selected")
        api.run("Hi", "third")
        file = ok(upload(api, b"MarkOfAnn"), 201)["id"]
        with suppress(httpx.TransportError):
            be(api).delete("/admin/users/MarkOfAnn")
        assert replica.process.wait(30) == 9
    replica.log.unlink()
    assert sorted(storage.sql("SELECT id FROM treadle_threads")) == ["second", "third"]

    end_leases(storage.url)
    serve(desk(), api_keys=KEY)
    wait_until(lambda: not storage.found("MarkOfAnn", file), "the erasure to be finished")


def test_it_outlasts_a_broken_file_store(serve, tmp_path, advance, caplog):
    api = be(serve(desk(), api_keys=KEY), "ann")
    folder = tmp_path / "data/attachments" / ok(upload(api, b"text"), 201)["id"]
    aside = folder.rename(tmp_path / "aside")
    folder.touch()
    with pytest.raises(httpx.ReadTimeout):
        be(api).delete("/admin/users/ann", timeout=0.3)
    wait_until(lambda: "Erasure run_" in caplog.text, "the erasure to fail")
    folder.unlink()
    aside.rename(folder)
    wait_until(lambda: advance(seconds=20) or not folder.exists(), "the file to go")


def test_who_may_erase(serve):
    api = serve(desk(), api_keys=KEY, jwt_secret=SECRET, jwt_roles_claim="roles")
    be(api, "ann", "acme").run("Hi", "hers")
    for path in "/admin/users/ann?tenant=acme", "/admin/tenants/acme":
        refused(be(api, "ann", "acme").delete(path), 403, "operator_required")
        refused(api.delete(path, headers=bearer(token(roles=["treadle:admin"]))), 403, "service_key_required")
        refused(be(api, None, "globex").delete(path), 403, "other_tenant")
    refused(be(api).delete("/admin/users/ann?tenant="), 422)
    refused(api.delete("/admin/users/"), 404)
    assert thread_ids(be(api, "ann", "acme")) == ["hers"]
    ok(be(api, None, "acme").delete("/admin/users/ann"), 204)
    assert thread_ids(be(api, "ann", "acme")) == []


async def test_in_process_and_as_the_local_user(serve, tmp_path):
    api = serve(desk())
    store = ThreadStore(settings=Settings(data_dir=tmp_path / "data", _env_file=None))
    agent = Agent(model=ScriptedModel.answering(lambda _: "Hi."), session_store=store)
    users = [("ann", "acme"), ("bob", "acme"), ("ann", "globex"), ("ann", None)]
    for user in users:
        await agent.run("Hello", principal=Principal(*user))

    async def counts():
        return [len(await store.list(user_id=user, tenant=tenant)) for user, tenant in users]

    await store.erase_user("ann", tenant="acme")
    assert await counts() == [0, 1, 1, 1]
    await store.erase_tenant("acme")
    assert await counts() == [0, 0, 1, 1]
    with pytest.raises(InvalidRequest, match="user_id"):
        await store.erase_user(None, tenant="globex")
    await store.aclose()
    ok(api.delete("/admin/users/ann"), 204)
    assert await counts() == [0, 0, 1, 0]
    await store.aclose()


def test_idle_threads_go_with_their_files(serve, storage, advance):
    api = serve(desk(), thread_retention_days=30)
    file = ok(upload(api, b"text"), 201)["id"]
    api.start("wait", "running")
    api.run({"content": "Hi", "attachments": [{"id": file}]}, "idle")
    api.run("refund", "paused")
    api.run("Hi", "recent")
    storage.sql("UPDATE treadle_threads SET updated_at = updated_at + 5 * 86400000000 WHERE id = 'recent'")
    api.run("Hi", "swept last")
    advance(days=31)
    wait_until(lambda: "swept last" not in thread_ids(api), "the idle threads to go")
    assert thread_ids(api) == ["recent", "running"]
    refused(api.get(f"/attachments/{file}"), 404)
    assert tokens(api)
