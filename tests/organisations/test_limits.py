"""What the users of a tenant share."""

import threading
from concurrent.futures import ThreadPoolExecutor

from tests.organisations.people import be, headers
from tests.security.people import KEY, desk, upload
from tests.support.service import refused
from treadle import Agent
from treadle.testing import ScriptedModel


def test_runs_on_two_replicas(serve, database_url):
    replicas = [serve(desk(), api_keys=KEY, tenant_max_runs=3) for _ in range(2)]

    def start(number):
        return replicas[number % 2].post_run("wait", background=True, headers=headers(str(number), "acme"))

    with ThreadPoolExecutor(8) as pool:
        answers = sorted(pool.map(start, range(8)), key=lambda answer: answer.status_code)
    assert [answer.status_code for answer in answers] == [202] * 3 + [429] * 5
    assert "TREADLE_TENANT_MAX_RUNS" in refused(answers[-1], 429, "too_many_runs")
    for who in ("1", "ACME"), ("1", "acme2"), ("acme", None):
        assert be(replicas[0], *who).run("Hi")["success"]


def test_bytes_and_tokens(serve, database_url):
    api = serve(desk(), api_keys=KEY, tenant_max_stored_bytes=10_000, tenant_daily_tokens=50)
    assert upload(be(api, "ann", "acme"), b"x" * 6000).status_code == 201
    api.run("word " * 60)
    assert "TREADLE_TENANT_MAX_STORED_BYTES" in refused(upload(be(api, "bob", "acme"), b"x" * 6000), 413)
    assert "TREADLE_TENANT_DAILY_TOKENS" in refused(api.post_run("Hi"), 429, "token_budget_spent")
    assert upload(be(api, "bob", "globex"), b"x" * 6000).status_code == 201
    assert api.run("Hi")["success"]


def test_waiting_runs(serve):
    api = serve(desk(), api_keys=KEY, tenant_max_waiting_runs=1)
    for user in "ann", "bob":
        be(api, user, "acme").run("refund", "t")
    api.start("Hi", "t", on_conflict="enqueue")
    answer = be(api, "ann", "acme").post_run("Hi", "t", on_conflict="enqueue", background=True)
    assert "TREADLE_TENANT_MAX_WAITING_RUNS" in refused(answer, 429, "too_many_waiting_runs")


def test_a_tenant_with_many_users_does_not_keep_another_waiting(serve):
    order, all_queued = [], threading.Event()

    def note(ctx):
        all_queued.wait()
        order.append(ctx.principal.tenant)
        return "Answer."

    api = serve(Agent(instructions=note, model=ScriptedModel.answering(lambda _: "Hi.")), api_keys=KEY, max_runs=2)
    users = [*((str(number), "acme") for number in range(10)), ("1", "globex")]
    runs = [be(api, *who).start("Hi")["id"] for who in users]
    all_queued.set()
    for who, run_id in zip(users, runs, strict=True):
        be(api, *who).result(run_id)
    assert order.index("globex") <= 5
