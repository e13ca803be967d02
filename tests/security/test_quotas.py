"""Each user's limits, on two replicas."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from uuid import uuid4

import pytest

from tests.security.people import KEY, acting_as, bearer, desk, upload
from tests.support.service import ok, refused, serving
from treadle import Settings, create_app


@pytest.fixture(scope="module", params=["postgres", "mariadb"])
def replicas(request, tmp_path_factory):
    settings = Settings(
        database_url=request.getfixturevalue(request.param).new_database(),
        data_dir=tmp_path_factory.mktemp("data"),
        api_keys=KEY,
        user_max_runs=2,
        user_max_stored_bytes=100_000,
        user_daily_tokens=1000,
        _env_file=None,
    )
    with serving(create_app([desk()], settings=settings)) as a, serving(create_app([desk()], settings=settings)) as b:
        yield a, b


@pytest.fixture
def both(replicas):
    """A new user's client of each replica."""
    user = str(uuid4())
    with ExitStack() as stack:
        clients = [stack.enter_context(acting_as(replica, user)) for replica in replicas]
        yield clients
        for thread in ok(clients[0].get("/threads"))["data"]:
            ok(clients[0].delete(f"/threads/{thread['id']}"), 204)


def race(clients, act):
    with ThreadPoolExecutor(8) as pool:
        return sorted(pool.map(act, clients * 4), key=lambda response: response.status_code)


def spent(client):
    return sum(row["total_tokens"] for row in ok(client.get("/usage"))["data"])


def test_concurrent_runs(both, replicas):
    answers = race(both, lambda client: client.post_run("wait", background=True))
    assert [answer.status_code for answer in answers] == [202] * 2 + [429] * 6
    assert "TREADLE_USER_MAX_RUNS" in refused(answers[-1], 429, "too_many_runs")
    replicas[0].run("Hi", headers=bearer(KEY) | {"X-User-Id": "someone else"})
    both[1].run("Hi", answers[0].json()["thread_id"], on_conflict="interrupt")
    both[1].run("Hi")


def test_a_paused_run_is_no_way_round_the_limit(both):
    a, b = both
    paused = a.run("refund")["run"]
    approval = {"tool_call_id": paused["pause"]["pending"][0]["tool_call_id"], "action": "approve"}
    busy = [a.start("wait"), b.start("wait")]
    refused(b.decide(paused["id"], approval, background=True), 429, "too_many_runs")
    refused(b.post_run("wait", paused["thread_id"], on_conflict="interrupt", background=True), 429, "too_many_runs")
    ok(a.post(f"/runs/{busy[0]['id']}/cancel"))
    a.result(busy[0]["id"])
    ok(b.decide(paused["id"], approval, background=True), 202)


def test_stored_bytes(both):
    answers = race(both, lambda client: upload(client, b"x" * 50_000))
    assert [answer.status_code for answer in answers] == [201] * 2 + [413] * 6, [answer.text for answer in answers]
    inline = {"attachments": [{"filename": "a.txt", "data": "eA=="}]}
    refused(both[0].post_run(inline), 413, "storage_limit")
    ok(both[1].delete(f"/attachments/{answers[0].json()['id']}"), 204)
    both[0].run(inline)


def test_cancelled_work_counts_and_deleting_its_thread_refunds_nothing(both):
    a, b = both
    ok(a.post("/threads", json={"id": "t", "messages": [{"content": "word " * 1000}]}), 201)
    with a.streaming("wait", "t") as events:
        next(event for event in events if event.type == "llm_request")
    ok(b.delete("/threads/t"), 204)
    assert spent(b) > 1000
    for client in both:
        refused(response := client.post_run("Hi"), 429, "token_budget_spent")
        assert 0 < int(response.headers["retry-after"]) <= 86_400


def test_the_budget_is_checked_before_each_model_call(both):
    a, b = both
    ok(a.post("/threads", json={"id": "t", "messages": [{"content": "word " * 600}]}), 201)
    result = a.run("look", "t")
    assert result["run"]["error"]["code"] == "token_budget_spent"
    assert len(result["execution"]["tool_calls"]) == 2
    assert spent(b) == result["run"]["usage"]["total_tokens"]


def test_usage_sums_a_users_runs_on_all_replicas(both):
    assert ok(both[0].get("/usage"))["data"] == []
    runs = [client.run("Hi")["run"] for client in both]
    (row,) = ok(both[0].get("/usage", params={"days": 2, "limit": 1}))["data"]
    assert (row["agent"], row["model"], row["runs"]) == ("desk", "scripted", 2)
    assert row["total_tokens"] == sum(run["usage"]["total_tokens"] for run in runs) > 0


def test_named_users_are_limited_by_default_and_the_operator_is_not(serve):
    api = serve(desk(), api_keys=KEY)
    for headers, last in ((bearer(KEY) | {"X-User-Id": "ann"}, 429), (bearer(KEY), 202)):
        statuses = [api.post_run("wait", headers=headers, background=True).status_code for _ in range(21)]
        assert statuses == [202] * 20 + [last]
