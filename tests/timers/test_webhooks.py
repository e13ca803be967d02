import asyncio
import base64
from datetime import datetime, timedelta

import pytest

from tests.security.people import KEY, bearer
from tests.support.receiver import SECRET, Receiver
from tests.support.servers import free_port, wait_until
from tests.support.service import Client, Replica, ok, refused
from tests.timers.agents import echo
from tests.transfer.commands import treadle
from treadle import ConfigurationError, Settings, ThreadStore, Webhook, create_app
from treadle.core.clock import clock

LOG = "/admin/webhooks/deliveries"


def logged(api, **filters):
    return ok(api.get(LOG, params={"limit": 1000, **filters}))["data"]


def after_attempts(api, count):
    return wait_until(lambda: [each for each in logged(api) if len(each["attempts"]) == count], f"attempt {count}")[0]


def test_each_way_to_rest_is_sent_once_and_goes_with_its_thread(deploy, database_url, receiver):
    settings = {"webhook_url": receiver.url, "webhook_secret": SECRET}
    api, _ = (deploy(database_url, [echo()], settings=settings) for _ in range(2))
    runs = [api.run(text, "t")["run"] for text in ("Héllo", "fail", "refund")]
    runs.append(ok(api.post(f"/runs/{runs[-1]['id']}/cancel")))
    wait_until(lambda: len(logged(api, status="delivered")) == 4, "the deliveries")

    events = sorted(receiver.events(), key=lambda event: event["id"])
    assert [event["type"] for event in events] == ["run.completed", "run.failed", "run.paused", "run.cancelled"]
    assert [event["data"]["run"] for event in events] == [run | {"events_url": None} for run in runs]
    assert events[0].keys() == {"id", "type", "timestamp", "data"}
    first = ok(api.get(LOG, params={"limit": 3}))
    rest = logged(api, cursor=first["next_cursor"])
    assert [each["id"] for each in first["data"] + rest] == [event["id"] for event in events[::-1]]
    assert len(logged(api, run_id=runs[-1]["id"])) == 2
    assert ok(api.get(f"{LOG}/{events[0]['id']}"))["event"]["data"] == events[0]["data"]

    ok(api.post("/threads/t/fork"), 201)
    assert len(logged(api)) == 4
    ok(api.delete("/threads/t"), 204)
    assert logged(api) == []


def test_it_is_tried_for_days_under_one_id_and_can_be_sent_again(deploy, database_url, receiver, skip):
    receiver.status, began = 500, clock.now()
    api = deploy(database_url, [echo()], webhooks=[Webhook(receiver.url, SECRET)])
    api.run("Hi")
    count = 1
    while (delivery := after_attempts(api, count))["status"] == "pending":
        skip(seconds=(datetime.fromisoformat(delivery["next_attempt_at"]) - clock.now()).total_seconds())
        count += 1
    assert clock.now() - began > timedelta(days=2)
    assert (delivery["status"], delivery["attempts"][0]["status_code"]) == ("failed", 500)

    receiver.status = 204
    ok(api.post(f"{LOG}/{delivery['id']}/resend"), 202)
    assert after_attempts(api, count + 1)["status"] == "delivered"
    assert [event["id"] for event in receiver.events()] == [delivery["id"]] * (count + 1)

    deploy.stop()
    skip(days=31)
    api = deploy(database_url, [echo()], webhooks=[Webhook(receiver.url, SECRET)])
    wait_until(lambda: not logged(api), "the log to be pruned")


def test_a_redirect_is_not_followed_and_a_wait_is_kept(deploy, sqlite_url, receiver, skip):
    with Receiver() as elsewhere:
        receiver.status, receiver.headers = 307, {"Location": elsewhere.url, "Retry-After": "7200"}
        api = deploy(sqlite_url, [echo()], webhooks=[Webhook(receiver.url, SECRET)])
        api.run("Hi")
        delivery = after_attempts(api, 1)
        assert datetime.fromisoformat(delivery["next_attempt_at"]) - clock.now() > timedelta(hours=1)
        assert not elsewhere.requests

    receiver.status = 200
    ok(api.post(f"{LOG}/{delivery['id']}/resend"), 202)
    after_attempts(api, 2)
    skip(days=1)
    api.run("Again")
    wait_until(lambda: len(logged(api, status="delivered")) == 2, "the next delivery")
    assert len(receiver.requests) == 3  # the retry that was planned is gone


def test_a_silent_receiver_holds_up_no_run_and_no_other_receiver(deploy, sqlite_url, receiver):
    with Receiver() as silent:
        silent.is_open.clear()
        api = deploy(sqlite_url, [echo()], webhooks=[Webhook(each.url, SECRET) for each in (silent, receiver)])
        for _ in range(55):
            api.start("Hi")
        receiver.wait_for(55)
        assert len(silent.wait_for(50)) == 50
        silent.is_open.set()
        silent.wait_for(55)


def test_a_pending_delivery_survives_an_export_and_a_new_address(deploy, database_url, sqlite_url, receiver, tmp_path):
    dead = Webhook(f"http://127.0.0.1:{free_port()}/private-path", SECRET, name="crm")
    api = deploy(sqlite_url, [echo()], webhooks=[dead])
    api.run("Hi")
    delivery = after_attempts(api, 1)
    assert "cannot be reached" in delivery["attempts"][0]["error"]
    assert "private-path" not in str(delivery)
    treadle("export", tmp_path / "all", database_url=sqlite_url, data_dir=tmp_path)
    for _ in range(2):
        assert "Refused" not in treadle("import", tmp_path / "all", database_url=database_url, data_dir=tmp_path)

    refused(deploy(database_url, [echo()]).post(f"{LOG}/{delivery['id']}/resend"), 409, "webhook_not_found")
    moved = deploy(database_url, [echo()], webhooks=[Webhook(receiver.url, SECRET, name="crm")])
    assert after_attempts(moved, 2)["status"] == "delivered"
    assert [event["id"] for event in receiver.events()] == [delivery["id"]]


def test_an_operator_of_a_tenant_sees_only_its_deliveries(deploy, database_url, receiver):
    hooks = [Webhook(receiver.url, SECRET)]
    api = deploy(database_url, [echo()], settings={"api_keys": [KEY]}, webhooks=hooks)
    with (
        Client(api.url, headers=bearer(KEY) | {"X-Tenant-Id": "acme"}) as acme,
        Client(api.url, headers=bearer(KEY) | {"X-Tenant-Id": "ac%"}) as other,
    ):
        acme.run("Hi", headers={"X-User-Id": "ann"})
        [delivery] = logged(acme)
        assert (delivery["tenant"], delivery["user_id"], logged(other)) == ("acme", "ann", [])
        refused(other.get(f"{LOG}/{delivery['id']}"), 404, "delivery_not_found")
        refused(other.post(f"{LOG}/{delivery['id']}/resend"), 404, "delivery_not_found")


async def test_a_run_in_process_is_sent_with_each_secret(receiver, sqlite_url, monkeypatch):
    newer = "whsec_" + base64.b64encode(bytes(range(32))).decode()
    monkeypatch.setenv("TREADLE_WEBHOOK_URL", receiver.url)
    monkeypatch.setenv("TREADLE_WEBHOOK_SECRET", f"{newer}, {SECRET}")
    store = ThreadStore(sqlite_url)
    result = await echo(session_store=store).run("Hi")
    [event] = await asyncio.to_thread(receiver.wait_for, 1)
    assert (event["data"]["run"]["id"], receiver.events(newer)) == (result.run.id, [event])


@pytest.mark.slow
def test_serve_finds_it_in_the_agents_file(receiver, sqlite_url, tmp_path):
    (tmp_path / "agents.py").write_text(
        "from treadle import Agent, Webhook\n"
        "from treadle.testing import ScriptedModel\n"
        "once = Agent(model=ScriptedModel('Done.'))\n"
        f"alerts = Webhook({receiver.url!r}, {SECRET!r}, events=['run.failed'])\n"
    )
    with Replica(tmp_path, "agents.py", TREADLE_DATABASE_URL=sqlite_url) as replica:
        assert [replica.client.run("Hi")["success"] for _ in range(2)] == [True, False]
        assert [event["type"] for event in receiver.wait_for(1)] == ["run.failed"]
        assert len(logged(replica.client)) == 1


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Webhook("localhost/hook", SECRET), "url"),
        (lambda: Webhook("http://127.0.0.1/", "not base64, though it is quite long enough"), "secret"),
        (lambda: Webhook("http://127.0.0.1/", "whsec_c2hvcnQ="), "24 bytes"),
        (lambda: Webhook("http://127.0.0.1/", None), "secret"),
        (lambda: Webhook("http://127.0.0.1/", SECRET, events=["run.done"]), "run.done"),
        (lambda: Settings(webhook_url="http://127.0.0.1/", _env_file=None), "TREADLE_WEBHOOK_SECRET"),
        (lambda: create_app(settings=Settings(_env_file=None), webhooks=["http://127.0.0.1/"]), "Webhook"),
    ],
)
def test_a_bad_setup_is_named(make, cause):
    with pytest.raises(ConfigurationError, match=cause):
        make()
