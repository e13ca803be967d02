"""Any replica serves any request."""

import pytest

from tests.durability.agents import FIRST_HALF, STORY
from tests.durability.scene import approval, assert_whole, until
from tests.support.service import ok, read_events, refused, text_of, types


def test_a_run_is_followed_through_another_replica(pair, scene):
    (owner, other), story = pair, scene()
    run = owner.start(*story.say("story"))
    with other.stream("GET", f"/runs/{run['id']}/events") as response:
        events = read_events(response)
        seen = until(events, "llm_stream_chunk", 20)
        assert text_of(seen) == FIRST_HALF
        story.go()
        seen += events
    assert seen == owner.events(run["id"])
    assert text_of(seen) == STORY


def test_a_reconnect_from_any_event_gives_the_rest_once(pair, scene):
    events = pair[0].streamed(*scene().say("errand"))
    for n, event in enumerate(events, 1):
        assert pair[n % 2].events(event.run_id, after=event.id) == events[n:]


def test_a_reload_in_the_middle_of_a_message_shows_its_text_once(pair, scene):
    (owner, other), story = pair, scene()
    with owner.streaming(*story.say("story")) as events:
        until(events, "llm_stream_chunk", 20)

    run_id = ok(other.get(f"/threads/{story.thread}"))["active_run_id"]
    assert story.transcript(other) == ["story"]
    story.go()
    assert text_of(other.events(run_id)) == STORY


def test_a_cancel_keeps_the_text_so_far_and_counts_its_usage(pair, scene):
    (owner, other), story = pair, scene()
    with owner.streaming(*story.say("story")) as events:
        seen = until(events, "llm_stream_chunk", 20)
        ok(other.post(f"/runs/{seen[0].run_id}/cancel"))
        seen += events

    run, said = seen[-1].data["run"], other.messages(story.thread)[-1]
    assert (run["status"], said["content"], said["status"]) == ("cancelled", FIRST_HALF, "incomplete")
    assert run["usage"]["completion_tokens"] == said["metrics"]["usage"]["completion_tokens"] > 0
    assert ok(other.post(f"/runs/{run['id']}/cancel")) == run


def test_a_cancel_through_another_replica_stops_parent_and_member(pair, scene):
    (owner, other), job = pair, scene()
    run = owner.start(*job.say("delegate"))
    job.wait_for("search")
    ok(other.post(f"/runs/{run['id']}/cancel"))

    assert_whole(other.events(run["id"]))
    runs = ok(other.get(f"/threads/{job.thread}/runs", params={"members": True}))["data"]
    assert [each["status"] for each in runs] == ["cancelled", "cancelled"]
    assert other.run("hello", job.thread)["content"] == "Did hello."


def test_line_separators_in_a_result_do_not_split_its_event(pair, scene):
    job = scene()
    job.go()
    live = pair[0].streamed(*job.say("search"))
    assert live == pair[1].events(live[0].run_id)
    assert [event.data["result"] for event in live if event.type == "tool_result"] == ["found\u2028it\u2029all\x85"]


def test_of_tabs_that_post_together_one_gets_the_thread(pair, scene, pool):
    story = scene()
    answers = list(pool.map(lambda api: api.post_run(*story.say("story"), background=True), pair * 4))
    assert sorted(answer.status_code for answer in answers) == [202] + [409] * 7
    assert story.transcript(pair[0]) == ["story"]


@pytest.mark.parametrize("on_conflict", ["reject", "enqueue", "interrupt", "steer"])
def test_one_key_that_reaches_both_replicas_together_makes_one_run(pair, scene, pool, on_conflict):
    job = scene()
    options = {"headers": {"Idempotency-Key": job.thread}, "on_conflict": on_conflict}
    results = list(pool.map(lambda api: api.run(*job.say("errand"), **options), pair * 4))
    assert len({result["run"]["id"] for result in results}) == 1
    assert job.transcript(pair[0]) == ["errand", "Step 0 now. ", "email done", "Did errand."]
    assert job.calls == {"email": 1}
    refused(pair[1].post_run("something else", job.thread, **options), 409, "idempotency_conflict")


def test_of_approvals_at_once_one_counts_and_the_other_call_still_waits(pair, scene, pool):
    job = scene()
    run = pair[0].run(*job.say("approve"))["run"]
    refund, erase = run["pause"]["pending"]
    answers = list(pool.map(lambda api: api.decide(run["id"], approval(refund)), pair * 3))

    assert sorted(answer.status_code for answer in answers) == [200] + [409] * 5
    assert pair[1].result(run["id"])["run"]["pause"]["pending"] == [erase]
    assert job.calls == {"refund": 1}
    assert ok(pair[1].decide(run["id"], approval(erase)))["content"] == "Did approve."
    assert job.calls == {"refund": 1, "erase": 1}


def test_two_calls_are_approved_at_once_through_different_replicas(pair, scene, pool):
    job = scene()
    run = pair[0].run(*job.say("approve"))["run"]
    list(pool.map(lambda api, call: ok(api.decide(run["id"], approval(call))), pair, run["pause"]["pending"]))
    assert pair[0].result(run["id"])["content"] == "Did approve."
    assert job.calls == {"refund": 1, "erase": 1}


def test_a_paused_run_is_cancelled_with_its_calls_answered(pair, scene):
    job = scene()
    run = pair[0].run(*job.say("approve"))["run"]
    ok(pair[1].post(f"/runs/{run['id']}/cancel"))
    assert_whole(events := pair[0].events(run["id"]))
    assert (types(events).count("tool_error"), events[-1].data["run"]["status"], job.calls) == (2, "cancelled", {})


def test_deleting_a_thread_ends_its_runs_and_streams_everywhere(pair, scene):
    (owner, other), story = pair, scene()
    with owner.streaming(*story.say("story")) as events:
        run_id = until(events, "llm_stream_chunk")[0].run_id
        waiting = other.start("next", story.thread, on_conflict="enqueue")
        ok(other.delete(f"/threads/{story.thread}"), 204)
        list(events)
    for gone in (run_id, waiting["id"]):
        refused(owner.get(f"/runs/{gone}"), 404)
    owner.run("again", story.thread)
    assert story.transcript(other) == ["again", "Did again."]
