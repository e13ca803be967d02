"""Databases that go away, replicas that are cut off or hold locks, and runs that nobody can finish."""

import pytest
from fastapi import FastAPI

from tests.durability.agents import STORY, clerk, clerk_named
from tests.durability.proxy import COMMIT
from tests.durability.scene import LEASE, NEVER, approval, assert_whole, until
from tests.support.databases import end_leases
from tests.support.servers import wait_until
from tests.support.service import Client, ok, refused, serving, text_of, types
from treadle import Settings, create_app


@pytest.fixture
def proxy(proxies, url):
    return proxies(url)


def test_runs_ride_out_a_database_restart(postgres, replica, scene):
    api, story, charge = replica(postgres.new_database()), scene(), scene()
    charging = api.start(*charge.say("charge"))
    charge.wait_for("charge")
    with api.streaming(*story.say("story")) as events:
        seen = until(events, "llm_stream_chunk", 20)
        postgres.stop()
        try:
            story.go()
            charge.go()
            seen += until(events, "llm_stream_chunk")
            refused(answer := api.post_run("hello"), 503, "database_unavailable")
            assert answer.headers["retry-after"]
            assert (api.get("/health").status_code, api.get("/ready").status_code) == (200, 503)
        finally:
            postgres.start()
        seen += events

    assert seen == api.events(seen[0].run_id)
    assert (text_of(seen), "execution_resumed" in types(seen)) == (STORY, False)
    assert api.result(charging["id"])["execution"]["tool_calls"][1]["result"] == "charged"


def test_a_sync_tool_that_outlasts_the_lease_holds_up_nothing(url, proxy, replica, scene):
    charge, clock = scene(), scene()
    owner = replica(url, lease_seconds=2 * LEASE)  # which it must go on renewing, however busy the machine is
    run = owner.start(*charge.say("charge"))
    charge.wait_for("charge")
    # By the time that a third replica's run is taken over, a lease has gone by.
    replica(proxy.url, lease_seconds=2 * LEASE).start(*clock.say("search"))
    clock.wait_for("search")
    other = replica(url)
    proxy.cut()
    clock.wait_for("search", 2)
    ok(owner.get("/health"))
    assert text_of(owner.streamed("hello")) == "Did hello."
    charge.go()
    assert "execution_resumed" not in types(other.events(run["id"]))
    assert charge.calls == {"email": 1, "charge": 1}


def test_a_reader_of_a_replaced_owner_is_led_to_the_new_one(url, proxy, replica, scene):
    """The old owner is in a silent tool, so no write of its own tells it that it was replaced."""
    old, job = replica(proxy.url, lease_seconds=NEVER), scene()
    with old.streaming(*job.say("charge")) as events:
        seen = until(events, "tool_executing", 2)
        proxy.cut()
        end_leases(url)
        replica(url).result(seen[0].run_id)
        proxy.restore()
        assert_whole(seen := [*seen, *events])
    assert seen[-1].data["content"] == "Did charge."


def test_a_lock_on_one_thread_holds_up_no_other_run(url, proxy, replica, scene, pool):
    owner = replica(url, lease_seconds=NEVER)
    frozen, story = replica(proxy.url, lease_seconds=NEVER), scene()
    with owner.streaming(*story.say("story")) as events:
        seen = until(events, "llm_stream_chunk", 20)
        proxy.freeze_at(COMMIT, having=b"frozen title")
        renamed = pool.submit(frozen.patch, f"/threads/{story.thread}", json={"title": "frozen title"})
        assert proxy.tripped.wait(60)
        story.go()
        seen += until(events, "llm_stream_chunk")
        assert owner.run(*scene().say("errand"))["content"] == "Did errand."
        assert ok(owner.get(f"/runs/{seen[0].run_id}"))["status"] == "running"
        proxy.restore()
        assert text_of([*seen, *events]) == STORY
    assert ok(renamed.result())["title"] == "frozen title"


def line_up_another(api, case):
    """While a run waits in line, the one ahead of it stores its steps in transactions, which hold locks."""
    api.start(*case.say("errand"), on_conflict="enqueue")


def test_an_owner_that_freezes_with_its_run_locked_is_replaced(url, proxy, replica, scene):
    frozen, job = replica(proxy.url, lease_seconds=LEASE), scene()
    run = frozen.start(*job.say("charge"))
    job.wait_for("charge")
    line_up_another(frozen, job)
    proxy.freeze_at(COMMIT, having=b"charged")
    job.go()
    assert proxy.tripped.wait(60)
    assert replica(url).result(run["id"])["content"] == "Did charge."
    assert job.calls["charge"] == 1


def test_an_owner_that_freezes_in_the_middle_of_a_statement_is_replaced(postgres, proxies, replica, scene):
    """PostgreSQL's own timeouts do not cover the time between parsing a statement and running it."""
    proxy = proxies(url := postgres.new_database())
    frozen, job = replica(proxy.url, lease_seconds=LEASE), scene()
    run = frozen.start(*job.say("search"))
    job.wait_for("search")
    line_up_another(frozen, job)
    proxy.freeze_at(rb"^B", having=b"prune_after=")
    job.go()
    assert proxy.tripped.wait(60)
    assert replica(url, lease_seconds=LEASE).result(run["id"])["content"] == "Did search."


def test_a_thread_is_deleted_from_under_a_silent_owner(url, proxy, replica, scene):
    owner, story = replica(proxy.url, lease_seconds=NEVER), scene()
    with owner.streaming(*story.say("story")) as events:
        until(events, "llm_stream_chunk", 20)
        proxy.cut()
        ok((other := replica(url)).delete(f"/threads/{story.thread}"), 204)
        other.run("again", story.thread)
        story.go()
        proxy.restore()
        assert "execution_complete" not in types(events)
    assert story.transcript(owner) == ["again", "Did again."]


def test_a_run_is_given_up_after_too_many_recoveries(url, proxy, replica, scene):
    job = scene()
    run = replica(proxy.url, lease_seconds=NEVER).start(*job.say("search"))
    job.wait_for("search")
    proxy.cut()
    end_leases(url)
    other = replica(url, max_recoveries=0)
    assert other.result(run["id"])["run"]["error"]["code"] == "too_many_recoveries"
    assert_whole(other.events(run["id"]))
    assert other.run("hello", job.thread)["content"] == "Did hello."
    assert job.calls == {"search": 1}


def test_a_run_fails_once_no_replica_serves_its_agent(postgres, proxies, replica, scene):
    proxy = proxies(url := postgres.new_database())
    job = scene()
    run = replica(proxy.url, lease_seconds=NEVER).start(*job.say("search"))
    proxy.cut()
    end_leases(url)
    other = replica(url, clerk_named("newcomer"), lease_seconds=LEASE / 5)
    assert other.result(run["id"])["run"]["error"]["code"] == "agent_not_found"
    assert other.run("hello", job.thread)["content"] == "Did hello."


def test_a_run_that_cannot_be_loaded_blocks_no_other_and_goes_on_when_it_can(postgres, replica, scene):
    api, spoiled, sound = replica(url := postgres.new_database()), scene(), scene()
    first, second = (api.run(*job.say("approve"))["run"] for job in (spoiled, sound))

    def edit(old, new):
        where = f"body LIKE '%{first['id']}%'"
        postgres.sql(f"UPDATE treadle_messages SET body = replace(body, '{old}', '{new}') WHERE {where}", url)

    edit('"role"', '"from_a_newer_release"')
    ok(api.decide(first["id"], *map(approval, first["pause"]["pending"]), background=True), 202)
    assert ok(api.decide(second["id"], *map(approval, second["pause"]["pending"])))["content"] == "Did approve."
    assert ok(api.get(f"/runs/{first['id']}"))["status"] == "queued"
    edit('"from_a_newer_release"', '"role"')
    assert api.result(first["id"])["content"] == "Did approve."


def test_old_chunks_are_pruned_and_the_rest_stays(database_url, replica):
    api = replica(database_url, chunk_retention_seconds=0.1)
    events = api.streamed("hello")
    lasting = [event for event in events if event.type != "llm_stream_chunk"]
    assert len(lasting) < len(events)
    wait_until(lambda: api.events(events[0].run_id) == lasting, "the chunks to go")


def test_a_mounted_app_with_no_lifespan_runs_and_leaves_its_runs_to_the_next(postgres, tmp_path, replica, scene):
    url, job, host = postgres.new_database(), scene(), FastAPI()
    host.mount("/agents", create_app([clerk], settings=Settings(database_url=url, data_dir=tmp_path, _env_file=None)))
    with serving(host) as outer, Client(f"{outer.url}/agents") as api:
        run = api.start(*job.say("charge"))
        job.wait_for("charge")
    assert replica(url).result(run["id"])["content"] == "Did charge."
    assert job.calls == {"email": 1, "charge": 1}
