import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.search.helpers import rows
from tests.security.people import KEY, acting_as, bearer, token
from tests.security.people import SECRET as JWT_SECRET
from tests.support.receiver import SECRET
from tests.support.servers import wait_until
from tests.support.service import Client, Replica, ok, refused
from tests.timers.agents import echo
from tests.timers.helpers import add, change, get, listed, occur, passed, runs, skip_to
from tests.transfer.commands import treadle
from treadle import ConfigurationError, Middleware, Principal, Refuse, Schedule, Webhook
from treadle.core.clock import clock
from treadle.features.schedules.timing import first_occurrence

pytestmark = pytest.mark.usefixtures("at_noon")

DAILY = {"message": "Brief me", "cron": "0 9 * * *"}


def test_each_occurrence_makes_one_run_among_replicas_and_downtime_one_more(deploy, database_url, skip):
    api, *_ = (deploy(database_url, [echo()]) for _ in range(3))
    schedule = add(api, **DAILY, metadata={"team": "a"})
    for _ in range(3):
        schedule = occur(api, schedule)
    made = runs(api, schedule)
    assert [(run["status"], run["metadata"]) for run in made] == [("completed", {"team": "a"})] * 3
    assert len(ok(api.get("/threads"))["data"]) == 3
    question, answer = api.messages(made[0]["thread_id"])
    assert (question["author"], answer["content"]) == ({"type": "schedule", "id": schedule["id"]}, "Heard: Brief me")

    deploy.stop()
    skip(days=10, hours=3)
    api = deploy(database_url, [echo()])
    schedule = passed(api, schedule)
    assert datetime.fromisoformat(schedule["next_run_at"]) > clock.now()
    assert len(runs(api, schedule)) == 4

    skip(days=-3)
    assert change(api, schedule, message="Other")["next_run_at"] == schedule["next_run_at"]
    ok(api.delete(f"/schedules/{schedule['id']}"), 204)
    assert (listed(api), len(ok(api.get("/threads"))["data"])) == ([], 4)


@pytest.mark.parametrize(
    ("cron", "eve", "expected"),
    [
        ("30 1 * * *", "2093-10-31T12:00", ["01T01:30-04:00", "02T01:30-05:00"]),
        ("30 2 * * *", "2093-03-07T12:00", ["08T03:00-04:00", "09T02:30-04:00"]),
        ("0 * * * *", "2093-11-01T00:30", ["01T01:00-04:00", "01T01:00-05:00", "01T02:00-05:00"]),
        ("30 1 * * *", "2093-11-01T01:10-05:00", ["02T01:30-05:00"]),
    ],
)
def test_clock_changes(deploy, sqlite_url, cron, eve, expected):
    zone, eve = ZoneInfo("America/New_York"), datetime.fromisoformat(eve)
    skip_to(eve if eve.tzinfo else eve.replace(tzinfo=zone))
    api = deploy(sqlite_url, [echo()])
    schedule = add(api, message="Hi", cron=cron, timezone="america/new_york")
    for time in expected:
        assert datetime.fromisoformat(schedule["next_run_at"]).astimezone(zone).isoformat("T", "minutes")[8:] == time
        schedule = occur(api, schedule)
    assert len(runs(api, schedule)) == len(expected)


def test_pause_change_and_run_now(deploy, database_url, skip):
    api = deploy(database_url, [echo()])
    created = api.post("/schedules", json=DAILY, headers={"Idempotency-Key": "1"})
    assert ok(api.post("/schedules", json=DAILY, headers={"Idempotency-Key": "1"}), 201) == ok(created, 201)
    schedule = change(api, created.json(), paused=True)
    assert (schedule["status"], schedule["next_run_at"]) == ("paused", None)
    skip(days=3)
    now = [ok(api.post(f"/schedules/{schedule['id']}/run", headers={"Idempotency-Key": "2"}), 202) for _ in range(2)]
    assert now[0]["id"] == now[1]["id"]
    assert datetime.fromisoformat(change(api, schedule, paused=False)["next_run_at"]) > clock.now()

    ok(api.post("/threads", json={"id": "t"}), 201)
    schedule = change(api, schedule, at="2090-07-01T09:00", timezone="Europe/Paris", input={"n": 1}, thread_id="t")
    assert [schedule[name] for name in ("at", "cron", "message")] == ["2090-07-01T07:00:00Z", None, None]
    schedule = occur(api, schedule)
    assert (schedule["status"], [run["input"] for run in runs(api, schedule)]) == ("finished", [{"n": 1}, "Brief me"])
    assert api.messages("t")[0]["author"]["type"] == "schedule"
    assert change(api, schedule, paused=False)["status"] == "finished"


def test_a_slow_run_piles_up_no_others_and_a_busy_thread_is_waited_for(deploy, database_url):
    api = deploy(database_url, [echo()])
    paused = api.run("refund", "t")["run"]
    schedule = add(api, **DAILY, thread_id="t")
    skip_to(schedule["next_run_at"])
    [queued] = wait_until(lambda: runs(api, schedule), "the run")
    skip_to(get(api, schedule)["next_run_at"])
    assert wait_until(lambda: get(api, schedule)["error"], "the next")["code"] == "still_running"
    assert [run["status"] for run in runs(api, schedule)] == ["queued"]

    ok(api.post(f"/runs/{paused['id']}/cancel"))
    assert api.result(queued["id"])["content"] == "Heard: Brief me"
    assert occur(api, get(api, schedule))["error"] is None
    assert len(runs(api, schedule)) == 2


def test_it_runs_as_its_creator_through_the_same_checks(deploy, sqlite_url):
    seen, rules = [], {"allow": True, "take": True}

    class Guard(Middleware):
        async def on_input(self, ctx, message):
            if not rules["take"]:
                raise Refuse("Not today.")
            seen.append((ctx.principal, message.author.type))
            return message.model_copy(update={"content": message.content.replace("me", "[name]") + "!"})

    agent = echo(middleware=[Guard()], allow=lambda principal: rules["allow"] and "staff" in principal.roles)
    api = deploy(sqlite_url, [agent], settings={"api_keys": [KEY]})
    with Client(api.url, headers=bearer(KEY) | {"X-User-Id": "ann", "X-Tenant-Id": "acme"}) as ann:
        refused(ann.post("/schedules", json=DAILY | {"agent": "echo"}), 404, "agent_not_found")
        schedule = occur(ann, ok(ann.post("/schedules", json=DAILY, headers={"X-Roles": "staff"}), 201))
        assert seen == [(Principal("ann", "acme", ["staff"]), "schedule")] * 2
        assert schedule["message"] == "Brief [name]!"
        refused(ann.post(f"/schedules/{schedule['id']}/run"), 404, "agent_not_found")
        ann.headers["X-Roles"] = "staff"
        assert change(ann, schedule, metadata={"a": 1})["message"] == "Brief [name]!"
        assert change(ann, schedule, message="Call me")["message"] == "Call [name]!"
        for rule, code in ("take", "refused"), ("allow", "agent_not_found"):
            rules[rule] = False
            schedule = occur(ann, schedule)
            assert schedule["error"]["code"] == code
        assert [run["input"] for run in runs(ann, schedule)] == ["Brief [name]!"]


def test_it_has_the_roles_and_claims_that_its_user_last_showed(deploy, database_url, skip):
    seen = []
    agent = echo(instructions=lambda ctx: seen.append(ctx.principal))
    api = deploy(
        database_url, [agent], settings={"api_keys": [KEY], "jwt_secret": JWT_SECRET, "jwt_roles_claim": "roles"}
    )

    def show(headers):
        before = rows(database_url, "schedules")[0].body
        ok(api.get("/threads", headers=headers))
        wait_until(
            lambda: skip(seconds=1) or rows(database_url, "schedules")[0].body != before, "the schedule to change"
        )

    manager, clerk = (bearer(token(sub="ann", roles=[role], desk=role)) for role in ("manager", "clerk"))
    schedule = ok(api.post("/schedules", json=DAILY, headers=manager), 201)
    api.headers = bearer(KEY) | {"X-User-Id": "ann"}  # which says nothing of her roles
    schedule = occur(api, schedule)
    for headers in clerk, {"X-Roles": ""}:
        show(headers)
        schedule = occur(api, schedule)
    expected = [(("manager",), "manager"), (("clerk",), "clerk"), ((), "clerk")]
    assert [(each.roles, each.claims["desk"]) for each in seen] == expected


def test_limits_for_each_user(deploy, database_url, skip):
    api = deploy(database_url, [echo()], settings={"api_keys": [KEY], "user_max_schedules": 2, "user_daily_tokens": 1})
    with acting_as(api, "ann") as ann, Client(api.url, headers=bearer(KEY)) as operator:
        for cron in "* * * * *", "0,59 0,23 1,2 6 *", "*/10 0 9 * * *":
            refused(ann.post("/schedules", json=DAILY | {"cron": cron}), 422, "schedule_too_frequent")
        add(operator, message="Hi", cron="* * * * *", paused=True)
        once, daily = add(ann, message="Hi", at=(clock.now() + timedelta(hours=1)).isoformat()), add(ann, **DAILY)
        refused(ann.post("/schedules", json=DAILY), 429, "too_many_schedules")
        occur(ann, once)
        add(ann, **DAILY, paused=True)
        refused(ann.patch(f"/schedules/{once['id']}", json={"cron": "@daily"}), 429, "too_many_schedules")

        skip_to(daily["next_run_at"])
        assert wait_until(lambda: get(ann, daily)["error"], "the refusal")["code"] == "token_budget_spent"
        assert (get(ann, daily)["next_run_at"], runs(ann, daily)) == (daily["next_run_at"], [])
    deploy.stop()
    skip(minutes=1)
    with acting_as(deploy(database_url, [echo()], settings={"api_keys": [KEY]}), "ann") as ann:
        assert len(runs(ann, passed(ann, daily))) == 1


def test_bad_input_is_named(deploy, sqlite_url):
    api = deploy(sqlite_url, [echo(), echo("typed", input_schema={"type": "object"})])
    schedule = add(api, **DAILY, agent="echo")
    for changes, status, code, cause in [
        ({"cron": "61 * * * *"}, 422, "invalid_cron", "minute"),
        ({"cron": "every day"}, 422, "invalid_cron", "every day"),
        ({"cron": "0 0 31 2 *"}, 422, "invalid_cron", "day"),
        ({"cron": ""}, 422, "invalid_cron", "cron"),
        ({"timezone": "../Mars"}, 422, "invalid_timezone", "Mars"),
        ({"cron": None, "at": "2020-01-01T00:00Z"}, 422, "time_in_past", "2020"),
        ({"cron": None, "at": "9999-12-31T23:59-12:00"}, 422, "invalid_request", "at"),
        ({"cron": "@daily", "at": "2090-01-01T00:00Z"}, 422, "invalid_request", "either"),
        ({"cron": None}, 422, "invalid_request", "either"),
        ({"message": " "}, 422, "empty_message", "message"),
        ({"message": None}, 422, "empty_message", "message"),
        ({"message": "Hi", "input": 1}, 422, "invalid_request", "not both"),
        ({"agent": "typed"}, 422, "input_invalid", "input"),
        ({"agent": "other"}, 404, "agent_not_found", "other"),
        ({"thread_id": "none"}, 404, "thread_not_found", "none"),
    ]:
        assert cause in refused(api.post("/schedules", json=DAILY | {"agent": "echo"} | changes), status, code)
        assert cause in refused(api.patch(f"/schedules/{schedule['id']}", json=changes), status, code)
    assert listed(api) == [schedule]


def test_a_fork_has_none_an_edit_keeps_them_and_a_delete_removes_them(deploy, database_url):
    api = deploy(database_url, [echo()])

    def chat(text):
        message = {"id": "first", "role": "user", "parts": [{"type": "text", "text": text}]}
        assert api.post("/agents/echo/ai-sdk", json={"id": "t", "messages": [message]}).is_success

    chat("Hi")
    schedule = add(api, **DAILY, thread_id="t")
    assert listed(api, thread_id=ok(api.post("/threads/t/fork"), 201)["id"]) == []
    chat("Hello")
    assert listed(api, thread_id="t") == [schedule]
    occur(api, schedule)
    assert [message["content"] for message in api.messages("t")][::2] == ["Hello", "Brief me"]
    ok(api.delete("/threads/t"), 204)
    assert listed(api) == []


def test_they_go_on_after_an_import(deploy, database_url, sqlite_url, tmp_path):
    source = deploy(sqlite_url, [echo()])
    ok(source.post("/threads", json={"id": "t"}), 201)
    both = add(source, **DAILY), add(source, **DAILY, thread_id="t")
    add(source, **DAILY, paused=True)
    skip_to(both[0]["next_run_at"])
    both, before = [passed(source, each) for each in both], listed(source)
    deploy.stop()
    treadle("export", tmp_path / "all", database_url=sqlite_url, data_dir=tmp_path)
    for _ in range(2):
        assert "Refused" not in treadle("import", tmp_path / "all", database_url=database_url, data_dir=tmp_path)

    assert listed(deploy(database_url, [echo("other")]))[-1]["status"] == "unserved"
    api = deploy(database_url, [echo()])
    assert listed(api) == before
    skip_to(both[0]["next_run_at"])
    assert [len(runs(api, passed(api, each))) for each in both] == [2, 2]

    (tmp_path / "bad").write_text((tmp_path / "all").read_text().replace("0 9 *", "0 99 *").replace("sched_", "s_"))
    assert "cron" in treadle("import", tmp_path / "bad", database_url=database_url, data_dir=tmp_path)


def test_those_in_code_follow_the_code(deploy, database_url):
    def release(*schedules):
        deploy.stop()
        deploy(database_url, [echo()], schedules=schedules)
        return deploy(database_url, [echo()], schedules=schedules)

    api = release(Schedule("echo", **DAILY, name="brief", thread_id="news"), Schedule("echo", "Old", at="2020-01-01"))
    assert sorted(each["status"] for each in listed(api)) == ["active", "finished"]
    [schedule] = [occur(api, each) for each in listed(api) if each["name"] == "brief"]
    assert len(api.messages("news")) == 2
    refused(api.patch(f"/schedules/{schedule['id']}", json={"message": "Other"}), 409, "schedule_declared")
    refused(api.delete(f"/schedules/{schedule['id']}"), 409, "schedule_declared")
    change(api, schedule, paused=True)

    api = release(Schedule("echo", "Anew", cron="0 7 * * *", name="brief"))
    assert [(each["id"], each["status"]) for each in listed(api)] == [(schedule["id"], "paused")]
    schedule = occur(api, change(api, schedule, paused=False))
    assert "T07:00" in schedule["next_run_at"]
    assert [run["input"] for run in runs(api, schedule)] == ["Anew", "Brief me"]

    api = release()
    assert get(api, schedule)["status"] == "unserved"
    ok(api.delete(f"/schedules/{schedule['id']}"), 204)


@pytest.mark.slow
def test_serve_finds_them_in_the_agents_file(sqlite_url, tmp_path):
    (tmp_path / "agents.py").write_text(
        "from treadle import Agent, Schedule\n"
        "from treadle.testing import ScriptedModel\n"
        "agent = Agent(model=ScriptedModel.answering(lambda _: 'Done.'))\n"
        "every_second = Schedule(agent, 'Tick', cron='* * * * * *')\n"
    )
    with Replica(tmp_path, "agents.py", TREADLE_DATABASE_URL=sqlite_url) as replica:
        [schedule] = listed(replica.client)
        assert wait_until(lambda: runs(replica.client, schedule), "a run")[0]["input"] == "Tick"


def test_a_bad_declaration_is_named():
    for options, cause in [({"cron": "often"}, "often"), ({"at": "soon"}, "at:"), ({}, "either")]:
        with pytest.raises(ConfigurationError, match=cause):
            Schedule("echo", "Hi", **options)


def test_erasure_leaves_no_schedule_timer_or_delivery(deploy, database_url, receiver, skip, tmp_path):
    receiver.status = 500
    api = deploy(database_url, [echo()], settings={"api_keys": [KEY]}, webhooks=[Webhook(receiver.url, SECRET)])
    api.headers.update(bearer(KEY))
    with acting_as(api, "ann") as ann, acting_as(api, "bob") as bob:
        ann.run("Private", "t")
        occur(ann, add(ann, message="Private", cron="@daily"))
        add(ann, message="Private", cron="@daily", thread_id="t")
        kept = add(bob, **DAILY)
        wait_until(lambda: api.delete("/admin/users/ann").status_code == 204, "the erasure")
        skip(days=2)
        passed(bob, kept)
        assert listed(ann) == ok(ann.get("/threads"))["data"] == []
    treadle("export", tmp_path / "all", database_url=database_url, data_dir=tmp_path)
    assert "Brief me" in (exported := (tmp_path / "all").read_text())
    assert "Private" not in exported


def test_changes_that_race_an_occurrence_neither_lose_nor_double_it(deploy, database_url):
    replicas, chance = [deploy(database_url, [echo()]) for _ in range(2)], random.Random(1)
    api, due = replicas[0], clock.now() + timedelta(hours=1)
    ok(api.post("/threads", json={"id": "t"}), 201)
    all_ = [add(api, message="Hi", at=due.isoformat(), thread_id=chance.choice(["t", None])) for _ in range(8)]
    edits = [{"message": "Other"}, {"thread_id": "t"}, {"thread_id": None}, {"paused": False}]
    plan = [(chance.choice(replicas), chance.choice(all_), chance.choice(edits)) for _ in range(40)]
    with ThreadPoolExecutor(4) as pool:
        changed = pool.map(lambda step: change(step[0], step[1], **step[2]), plan)
        skip_to(due)
        list(changed)
    assert [len(runs(api, passed(api, each))) for each in all_] == [1] * 8
    assert sum(len(ok(api.get(f"/threads/{each['id']}/runs"))["data"]) for each in ok(api.get("/threads"))["data"]) == 8


@given(
    st.sampled_from(["Europe/London", "America/New_York", "Australia/Lord_Howe", "America/Santiago", "Asia/Kathmandu"]),
    st.integers(0, 3),
    st.integers(0, 59),
    st.integers(1, 7200),
)
@settings(max_examples=15)
def test_a_daily_line_is_due_once_a_day_all_year_however_late_each_run_is(zone, hour, minute, late):
    time, days = datetime(2031, 1, 1, tzinfo=UTC), []
    for _ in range(366):
        time = first_occurrence(f"{minute} {hour} * * *", zone, time + timedelta(seconds=late))
        days.append(time.astimezone(ZoneInfo(zone)).toordinal())
    assert days == list(range(days[0], days[0] + 366))
