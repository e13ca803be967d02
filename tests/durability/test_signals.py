"""Real processes that are killed, frozen and told to stop."""

import signal
from pathlib import Path

from tests.durability.agents import FIRST_HALF, STORY
from tests.durability.scene import NEVER, assert_whole, until
from tests.support.databases import end_leases
from tests.support.service import Replica, refused, text_of, types


def begin_three(api, scene):
    """A run in the middle of its text, one in a write tool, and one in a read-only tool."""
    story, charge, search = scene(), scene(), scene()
    with api.streaming(*story.say("story")) as events:
        seen = until(events, "llm_stream_chunk", 20)
    charging, searching = api.start(*charge.say("charge"))["id"], api.start(*search.say("search"))["id"]
    charge.wait_for("charge")
    search.wait_for("search")

    def finish_on(other):
        search.wait_for("search", 2)
        for each in (story, search):
            each.go()
        events = seen + other.events(seen[0].run_id, after=seen[-1].id)
        assert_whole(events)
        assert text_of(events) == STORY
        assert [event.data["reason"] for event in events if event.type == "execution_resumed"] == ["recovered"]
        assert story.transcript(other) == ["story", STORY]

        email, interrupted = other.result(charging)["execution"]["tool_calls"]
        assert email["result"] == "email done"
        assert "not run again" in interrupted["error"]
        assert charge.calls == {"email": 1, "charge": 1}
        assert other.result(searching)["content"] == "Did search."
        return charge, charging, events

    return finish_on


def test_after_a_kill_the_runs_finish_elsewhere(url, process, replica, scene):
    victim = process(url)
    finish_on = begin_three(victim.client, scene)
    victim.kill()
    finish_on(replica(url))


def test_a_frozen_owner_that_wakes_changes_nothing(postgres, process, replica, scene):
    frozen = process(url := postgres.new_database())
    finish_on = begin_three(frozen.client, scene)
    frozen.process.send_signal(signal.SIGSTOP)
    charge, run_id, _ = finish_on(other := replica(url))
    before = other.events(run_id), other.messages(charge.thread)

    charge.go()
    frozen.process.send_signal(signal.SIGCONT)
    assert (frozen.client.events(run_id), frozen.client.messages(charge.thread)) == before
    assert frozen.client.run("hello", charge.thread)["content"] == "Did hello."
    assert other.messages(charge.thread)[:-2] == before[1]


def test_a_restart_on_sqlite_recovers_without_waiting_for_the_lease(tmp_path, process, replica, scene):
    victim = process(url := f"sqlite:///{tmp_path / 'runs.db'}", lease_seconds=NEVER)
    finished = victim.client.streamed("hello")
    finish_on = begin_three(victim.client, scene)
    victim.kill()
    finish_on(restarted := replica(url))

    assert restarted.events(finished[0].run_id) == finished
    assert restarted.get(f"/runs/{finished[0].run_id}/events", params={"after": finished[-1].id}).status_code == 204


def test_a_second_process_on_one_sqlite_file_works_as_a_replica(tmp_path, process, replica, scene):
    first = process(url := f"sqlite:///{tmp_path / 'runs.db'}", lease_seconds=NEVER)
    job = scene()
    run = first.client.start(*job.say("charge"))
    job.wait_for("charge")
    second = replica(url)
    refused(second.post_run("hello", job.thread), 409, "thread_busy")
    job.go()
    assert "execution_resumed" not in types(second.events(run["id"]))

    finish_on = begin_three(first.client, scene)
    first.kill()
    end_leases(url)
    finish_on(second)


def test_a_deploy_hands_runs_over_and_fails_no_request(url, process, replica, scene, pool):
    old = process(url, lease_seconds=NEVER)
    new, story, blocking, charge = replica(url), scene(), scene(), scene()
    answer = pool.submit(old.client.run, *blocking.say("search"))
    charging = old.client.start(*charge.say("charge"))
    blocking.wait_for("search")
    charge.wait_for("charge")
    with old.client.streaming(*story.say("story")) as events:
        seen = until(events, "llm_stream_chunk", 20)
        old.process.terminate()
        seen += events  # it ends cleanly, with no last event

    assert text_of(seen) == FIRST_HALF
    blocking.wait_for("search", 2)
    story.go()
    assert_whole(seen := seen + new.events(seen[0].run_id, after=seen[-1].id))
    assert text_of(seen) == STORY

    assert old.process.poll() is None  # it waits for its write tool
    charge.go()
    assert [call["result"] for call in new.result(charging["id"])["execution"]["tool_calls"]] == [
        "email done",
        "charged",
    ]
    assert charge.calls == {"email": 1, "charge": 1}
    blocking.go()
    assert answer.result()["content"] == "Did search."
    old.process.wait(15)
    assert "Traceback" not in old.log.read_text()


def test_the_last_replica_stops_on_time_and_names_the_run_that_it_leaves(postgres, process, replica, scene, pool):
    last = process(url := postgres.new_database(), lease_seconds=NEVER, shutdown_seconds=0.5)
    charge = scene()
    answer = pool.submit(last.client.post_run, *charge.say("charge"))
    charge.wait_for("charge")
    last.process.terminate()
    refused(answer.result(), 503, "shutting_down")
    last.process.wait(15)

    result = replica(url).result(answer.result().headers["x-run-id"])
    assert "not run again" in result["execution"]["tool_calls"][1]["error"]
    assert (result["content"], charge.calls["charge"]) == ("Did charge.", 1)


def test_plain_uvicorn_hands_over_at_the_signal_too(tmp_path, replica, scene):
    (tmp_path / "site_app.py").write_text(
        "from tests.durability.agents import clerk\nfrom treadle import create_app\napp = create_app([clerk])"
    )
    url, story = f"sqlite:///{tmp_path / 'runs.db'}", scene()
    environment = {"TREADLE_DATABASE_URL": url, "TREADLE_LEASE_SECONDS": NEVER, "PYTHONPATH": Path(__file__).parents[2]}
    with Replica(tmp_path, "site_app:app", command=["uvicorn"], **environment) as old:
        with old.client.streaming(*story.say("story")) as events:
            run_id = until(events, "llm_stream_chunk")[0].run_id
            old.process.terminate()
            assert "execution_complete" not in [event.type for event in events]
        old.process.wait(15)
    story.go()
    assert replica(url).result(run_id)["content"] == STORY
