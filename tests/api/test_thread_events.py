import asyncio
import random
import threading
from contextlib import contextmanager

import pytest

from tests.durability.scene import approval, until
from tests.security.people import KEY, acting_as
from tests.support.service import Client, ok, read_events, refused, types
from tests.timers.agents import echo
from treadle import Agent
from treadle.testing import ScriptedModel


@contextmanager
def following(api, thread="t", last=None, **query):
    headers = {"Last-Event-ID": last} if last else {}
    with api.stream("GET", f"/threads/{thread}/events", headers=headers, params=query) as response:
        yield read_events(response)


def say(api, text, thread="t"):
    return ok(api.post(f"/threads/{thread}/messages", json={"content": text}), 201)


def up_to(events, text):
    seen = []
    for event in events:
        seen.append(event)
        if told(seen[-1:]) and event.data["message"]["content"] == text:
            return seen
    raise AssertionError(f"the stream ended without {text!r}: {seen}")


def told(events):
    return [event.data["message"] for event in events if event.type == "message_created"]


def without_ids(events):
    return [(event.type, event.run_id, event.data) for event in events]


def test_everything_comes_once_and_resumes_anywhere_on_any_replica(serve, database_url):
    api, other = serve(echo()), serve(echo())
    ok(api.post("/threads", json={"id": "t", "messages": [{"content": "Before"}]}), 201)
    with following(other) as events:
        first = api.run("Hi", "t")["run"]
        say(api, "Between")
        paused = api.run("refund", "t")["run"]
        live = until(events, "execution_paused")
        dropped, queued = (api.start(text, "t", on_conflict="enqueue") for text in ("Dropped", "Next"))
        ok(api.post(f"/runs/{dropped['id']}/cancel"))
        live += until(events, "execution_complete")
        ok(api.decide(paused["id"], approval(paused["pause"]["pending"][0])))
        api.result(queued["id"])
        say(api, "End")
        live += up_to(events, "End")

    with following(api) as events:
        replayed = up_to(events, "End")
    for seen in live, replayed:
        assert told(seen) == api.messages("t")
        for run in first, paused, dropped, queued:
            assert without_ids(each for each in seen if each.run_id == run["id"]) == without_ids(api.events(run["id"]))
        for cut in random.Random(1).sample(range(1, len(seen)), 12):
            with following(other, last=seen[cut - 1].id) as events:
                rest = up_to(events, "End")
            assert told(seen[:cut] + rest) == told(seen)
            assert sorted(map(repr, without_ids(rest))) == sorted(map(repr, without_ids(seen[cut:])))


def test_from_now_it_begins_with_the_run_under_way(serve):
    go = threading.Event()

    async def answer(request):
        await asyncio.to_thread(go.wait, 60 * (request.messages[-1].content == "Slow"))
        return "Done."

    api = serve(Agent(model=ScriptedModel.answering(answer)))
    api.run("Old", "t")
    run = api.start("Slow", "t")
    with following(api, after="now") as events:
        opened, *seen = until(events, "llm_request")
        go.set()
        seen += until(events, "execution_complete")
    assert (opened.type, opened.data["thread"]["active_run_id"]) == ("thread_opened", run["id"])
    assert without_ids(seen) == without_ids(api.events(run["id"]))


def test_a_fork_an_edit_a_delete_and_a_new_thread_of_that_id(serve, database_url):
    api = serve(echo())

    def chat(text):
        message = {"id": "first", "role": "user", "parts": [{"type": "text", "text": text}]}
        assert api.post("/agents/echo/ai-sdk", json={"id": "t", "messages": [message]}).is_success

    chat("Hi")
    with following(api, fork := ok(api.post("/threads/t/fork"), 201)["id"]) as events:
        assert told(up_to(events, "Heard: Hi")) == api.messages(fork)
    with following(api) as events:
        until(events, "execution_complete")
        chat("Hello")
        edited = up_to(events, "Heard: Hello")
        assert (edited[0].type, told(edited)) == ("thread_reset", api.messages("t"))
        with following(api) as later:
            assert told(up_to(later, "Heard: Hello")) == api.messages("t")
        ok(api.delete("/threads/t"), 204)
        assert types(events)[-1] == "thread_deleted"

    refused(api.get("/threads/t/events", params={"after": edited[-1].id}), 404, "thread_not_found")
    api.run("Anew", "t")
    with following(api, last=edited[-1].id) as events:
        again = up_to(events, "Heard: Anew")
    assert (again[0].type, told(again)) == ("thread_reset", api.messages("t"))


def test_with_many_runs_open_ids_stay_short(serve):
    api = serve(echo())
    paused = api.run("refund", "t")["run"]
    line = [api.start(str(number), "t", on_conflict="enqueue") for number in range(40)]
    with following(api, after="now") as events:
        last = until(events, "execution_paused")[-1].id
    assert len(last) < 100
    ok(api.post(f"/runs/{paused['id']}/cancel"))
    with following(api, last=last) as events:
        seen = up_to(events, "Heard: 39")
    assert [event.run_id for event in seen if event.type == "execution_start"] == [run["id"] for run in line]


def test_its_link_needs_no_header_and_ends_the_stream_as_it_expires(serve):
    api = serve(echo(), api_keys=[KEY], link_seconds=3)
    with acting_as(api, "ann") as ann, Client(api.url) as page:
        ok(ann.post("/threads", json={"id": "other"}), 201)
        link = ok(ann.post("/threads", json={"id": "a b?é", "messages": [{"content": "Hi"}]}), 201)["events_url"]
        with page.stream("GET", link) as response:
            assert types(read_events(response)) == ["message_created"]
        refused(page.get("/threads/other/events?" + link.partition("?")[2]), 401, "link_invalid")
        run_id = ann.run("Hi")["run"]["id"]
        namesake = ok(ann.post("/threads", json={"id": run_id}), 201)["events_url"]
        refused(page.get(namesake.replace("/threads/", "/runs/")), 401, "link_invalid")


@pytest.mark.parametrize("event_id", ["1.7", "z!", "zAAAA", "00000000-0-0-1_5.1.1"])
def test_a_bad_id_is_refused(serve, event_id):
    assert "not the id" in refused(serve(echo()).get("/threads/t/events", params={"after": event_id}), 422)
