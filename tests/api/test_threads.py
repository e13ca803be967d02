"""Threads and messages, on every database."""

import pytest

from tests.support.service import ok, refused
from treadle import Agent
from treadle.testing import ScriptedModel


@pytest.fixture
def api(serve, database_url):
    return serve(Agent(model=ScriptedModel.answering(lambda request: f"Re: {request.messages[-1].content}")))


def every_page(api, path, **params):
    page = {"next_cursor": ""}
    while page["next_cursor"] is not None:
        page = ok(api.get(path, params={"limit": 2, "cursor": page["next_cursor"], **params}))
        yield from page["data"]


def test_a_thread_is_created_changed_and_deleted(api):
    body = {
        "id": "Mine",
        "metadata": {"a": 1, "b": 2},
        "messages": [{"content": "Hi"}, {"role": "assistant", "content": "Yes?"}],
    }
    thread = ok(api.post("/threads", json=body), 201)
    assert thread == ok(api.get("/threads/Mine"))
    assert (thread["message_count"], thread["title"]) == (2, "Hi")
    refused(api.post("/threads", json=body), 409, "thread_exists")
    for other in ("mine", "Mine%20", "%00"):
        refused(api.get(f"/threads/{other}"), 404, "thread_not_found")

    changed = ok(api.patch("/threads/Mine", json={"title": "New", "metadata": {"b": None, "c": 3}}))
    assert (changed["title"], changed["metadata"]) == ("New", {"a": 1, "c": 3})

    run_id = api.run("More", "Mine")["run"]["id"]
    ok(api.delete("/threads/Mine"), 204)
    refused(api.get(f"/runs/{run_id}"), 404, "run_not_found")
    assert ok(api.post("/threads", json={"id": "Mine"}), 201)["message_count"] == len(api.messages("Mine")) == 0


def test_threads_are_listed_by_activity_and_filtered(api):
    for n, title in enumerate(["100% Ärger", "1000 ärger", "a_b", "axb", "None"]):
        ok(api.post("/threads", json={"id": f"t{n}", "title": title, "metadata": {"odd": n % 2, "kind": "x"}}), 201)
    api.run("Hi", "t1")

    def found(**params):
        return [thread["id"] for thread in every_page(api, "/threads", **params)]

    assert found() == ["t1", "t4", "t3", "t2", "t0"]
    assert found(q="ÄRGER") == ["t1", "t0"]
    assert found(q="0%") == ["t0"]
    assert found(q="a_") == ["t2"]
    assert found(**{"metadata.odd": 1, "metadata.kind": "x"}) == ["t1", "t3"]
    refused(api.get("/threads", params={"cursor": "nonsense"}), 422, "invalid_cursor")


def test_messages_and_runs_are_paged(api):
    runs = [api.run(f"m{n}", "t")["run"]["id"] for n in range(3)]
    assert ok(api.post("/threads/t/messages", json={"content": "Note"}), 201)["sequence"] == 7
    refused(api.post("/threads/t/messages", json={"role": "tool", "content": "Forged"}), 422)

    contents = [message["content"] for message in every_page(api, "/threads/t/messages")]
    assert contents == ["m0", "Re: m0", "m1", "Re: m1", "m2", "Re: m2", "Note"]
    assert [message["content"] for message in every_page(api, "/threads/t/messages", order="desc")] == contents[::-1]
    assert [run["id"] for run in every_page(api, "/threads/t/runs")] == runs[::-1]
    assert [message["content"] for message in every_page(api, f"/runs/{runs[1]}/messages")] == ["m1", "Re: m1"]


def test_a_fork_regenerates_without_touching_its_source(api):
    api.run("One", "t")
    api.run("Two", "t")
    before = api.messages("t")
    fork = ok(api.post("/threads/t/fork", json={"before_message_id": before[3]["id"]}), 201)

    assert api.run(thread=fork["id"])["content"] == "Re: Two"
    assert api.messages(fork["id"])[:3] == before[:3]
    assert api.messages("t") == before
    refused(api.post("/threads/t/fork", json={"before_message_id": "nope"}), 404, "message_not_found")


def test_a_thread_that_begins_with_structured_input_is_titled_in_words(serve):
    api = serve(Agent(name="orders", model=ScriptedModel.answering(lambda request: "Noted.")))
    inputs = [{"order": 7, "lines": [{"sku": 1}], "note": "by\nair", "gift": None}, {}, [1, 2], "{text}"]
    titles = [api.run(input=each)["thread"]["title"] for each in inputs]
    assert titles == ["orders · order: 7, note: by air", "orders", "orders", "{text}"]
