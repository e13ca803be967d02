"""A message for a busy thread, and a run for a full process."""

from pathlib import Path

from tests.durability.agents import FIRST_HALF, STORY
from tests.durability.scene import assert_whole, until
from tests.support.service import Replica, ok, refused

AN_HOUR_SLOW = """
import datetime, time
from treadle.core import records
true_time = time.time_ns
time.time_ns = lambda: true_time() - 3600 * 10**9

class Slow(datetime.datetime):  # the built-in class reads the system's clock itself, and cannot be changed
    now = lambda zone: datetime.datetime.now(zone) - datetime.timedelta(hours=1)

records.datetime = Slow
from tests.durability.agents import clerk
"""


def test_enqueued_runs_go_in_order_and_a_cancelled_one_is_left_out(pair, scene):
    story = scene()
    pair[0].start(*story.say("story"))
    runs = [pair[n % 2].start(f"turn{n}", story.thread, on_conflict="enqueue") for n in range(4)]
    assert {run["status"] for run in runs} == {"queued"}
    ok(pair[0].post(f"/runs/{runs[1]['id']}/cancel"))
    assert_whole(events := pair[1].events(runs[1]["id"]))
    assert events[-1].data["run"]["status"] == "cancelled"
    assert story.transcript(pair[0]) == ["story"]

    story.go()
    assert pair[0].result(runs[-1]["id"])["thread"]["active_run_id"] is None
    turns = [text for n in (0, 2, 3) for text in (f"turn{n}", f"Did turn{n}.")]
    assert story.transcript(pair[1]) == ["story", STORY, *turns]


def test_interrupt_ends_earlier_runs_and_keeps_all_that_was_said(pair, scene):
    story = scene()
    with pair[0].streaming(*story.say("story")) as events:
        first = until(events, "llm_stream_chunk", 20)[0].run_id
    waiting = pair[0].start("waiting", story.thread, on_conflict="enqueue")["id"]
    assert pair[1].run("stop", story.thread, on_conflict="interrupt")["content"] == "Did stop."
    assert [pair[0].result(run_id)["run"]["status"] for run_id in (first, waiting)] == ["cancelled"] * 2
    assert story.transcript(pair[0]) == ["story", FIRST_HALF, "waiting", "stop", "Did stop."]


def test_a_steering_message_is_read_before_the_next_model_call(pair, scene):
    job = scene()
    run = pair[0].start(*job.say("search"))
    job.wait_for("search")
    for api in pair:
        steered = api.start("turn", job.thread, on_conflict="steer", headers={"Idempotency-Key": job.thread})
        assert steered["id"] == run["id"]
    job.go()
    assert pair[1].result(run["id"])["content"] == "Did turn."
    assert [message["role"] for message in pair[0].messages(job.thread)] == [
        *("user", "assistant", "tool", "user", "assistant")
    ]


def test_a_steering_message_during_the_last_answer_keeps_the_run_going(pair, scene):
    story = scene()
    with pair[0].streaming(*story.say("story")) as events:
        seen = until(events, "llm_stream_chunk")
        pair[1].start("more", story.thread, on_conflict="steer")
        story.go()
        assert_whole([*seen, *events])
    assert story.transcript(pair[1]) == ["story", STORY, "more", "Did more."]


def test_every_message_of_a_stampede_reaches_the_thread_once(pair, scene, pool):
    crowd, modes = scene(), ("enqueue", "interrupt", "steer")
    sent = [f"m{n}" for n in range(30)]
    list(pool.map(lambda n: pair[n % 2].run(sent[n], crowd.thread, on_conflict=modes[n % 3]), range(len(sent))))

    messages = pair[0].messages(crowd.thread)
    assert sorted(message["content"] for message in messages if message["role"] == "user") == sorted(sent)
    assert [message["sequence"] for message in messages] == list(range(1, len(messages) + 1))
    thread = ok(pair[1].get(f"/threads/{crowd.thread}"))
    assert (thread["active_run_id"], thread["message_count"]) == (None, len(messages))


def test_past_the_cap_runs_queue_and_past_the_queue_they_are_refused(database_url, replica, scene):
    api = replica(database_url, max_runs=1, max_queued_runs=2)
    story, cancelled, queued, turned_away = (scene() for _ in range(4))
    runs = [api.start(*story.say("story")), api.start(*cancelled.say("errand")), api.start(*queued.say("errand"))]
    assert [run["status"] for run in runs] == ["running", "queued", "queued"]

    refused(answer := api.post_run(*turned_away.say("errand")), 429, "queue_full")
    assert answer.headers["retry-after"] == "1"
    refused(api.get(f"/threads/{turned_away.thread}"), 404)

    ok(api.post(f"/runs/{runs[1]['id']}/cancel"))
    assert api.result(runs[1]["id"])["run"]["status"] == "cancelled"
    assert cancelled.transcript(api) == ["errand"]
    assert cancelled.calls == queued.calls == {}
    story.go()
    assert api.result(runs[2]["id"])["content"] == "Did errand."


def test_a_full_replica_leaves_its_queue_to_one_with_room(server, replica, scene):
    full = replica(url := server.new_database(), max_runs=1)
    full.start(*scene().say("story"))
    queued = full.start(*scene().say("errand"))
    replica(url)
    assert full.result(queued["id"])["content"] == "Did errand."


def test_a_replica_with_a_slow_clock_keeps_its_place_in_line(postgres, tmp_path, replica, scene):
    url, story, root = postgres.new_database(), scene(), Path(__file__).parents[2]
    (file := tmp_path / "slow.py").write_text(AN_HOUR_SLOW)
    api = replica(url)
    with Replica(tmp_path, file, TREADLE_DATABASE_URL=url, PYTHONPATH=root) as slow:
        api.start(*story.say("story"))
        first = api.start("first", story.thread, on_conflict="enqueue")
        second = slow.client.start("second", story.thread, on_conflict="enqueue")
        assert second["id"] < first["id"]
        assert slow.client.run("third", story.thread, on_conflict="interrupt")["content"] == "Did third."
    assert story.transcript(api)[-4:] == ["first", "second", "third", "Did third."]
