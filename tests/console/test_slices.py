"""The routes that the console reads a thread by, on each database."""

import sqlite3
from contextlib import closing

from tests.console import agents
from tests.support.service import ok, refused
from tests.transfer.make_fixtures import FIXTURES


def read(client, thread, **query):
    return ok(client.get(f"/console/threads/{thread}", params=query))


def test_a_slice_is_found_at_the_end_beside_a_sequence_or_around_a_message(serve, database_url):
    client = serve(agents.shop)
    ok(client.post("/threads", json={"id": "long", "messages": [{"content": f"{at}"} for at in range(1, 201)]}), 201)
    hundredth = client.messages("long")[99]["id"]
    for query, first, last in [
        ({}, 141, 200),
        ({"before": 31}, 1, 30),
        ({"after": 0}, 1, 60),
        ({"around": hundredth}, 70, 159),
        ({"around": "gone"}, 141, 200),
    ]:
        found = read(client, "long", **query)
        assert (found["first"], found["last"]) == (first, last)
        assert [int(message["content"]) for message in found["messages"]] == list(range(first, last + 1))
    refused(client.get("/console/threads/long", params={"after": 2**31}), 422)


def test_a_slice_has_its_runs_with_their_members_and_tasks_also_in_a_fork(serve, database_url, gate):
    client = serve(agents.shop)
    client.run("delegate say so", "busy")
    client.run(f"audit {gate}", "busy")
    for thread in ("busy", ok(client.post("/threads/busy/fork"), 201)["id"]):
        runs = sorted((run["agent"], run["kind"]) for run in read(client, thread)["runs"])
        assert runs == [("clerk", "turn"), ("shop", "task"), ("shop", "turn"), ("shop", "turn")]


def test_a_turn_that_ended_without_a_message_is_named_until_the_thread_goes_on(serve, database_url):
    client = serve(agents.shop)
    client.run("proxy", "failing")
    again = client.run(None, "failing")["run"]
    assert read(client, "failing")["unanswered_run_id"] == again["id"]
    ok(client.post("/threads/failing/messages", json={"content": "Never mind."}), 201)
    assert read(client, "failing")["unanswered_run_id"] is None


def test_a_title_is_found_with_or_without_its_accents(serve, database_url):
    client = serve(agents.shop)
    for title in ("ZÜRICH", "Zurich", "Łódź", "한국"):
        ok(client.post("/threads", json={"title": title}), 201)
    for words, titles in [("zürich", {"ZÜRICH", "Zurich"}), ("lodz", {"Łódź"}), ("한", {"한국"}), ("하", set())]:
        assert {thread["title"] for thread in ok(client.get("/threads", params={"q": words}))["data"]} == titles


def test_a_title_from_the_last_release_is_found_without_its_accents(serve, tmp_path):
    (tmp_path / "data").mkdir()
    with closing(sqlite3.connect(tmp_path / "data/treadle.db")) as db, db:
        db.executescript((FIXTURES / "0.1.0/treadle.sql").read_bytes().decode())
        db.execute("""UPDATE treadle_threads SET title = '"Zürich"', folded_title = 'zürich', owner = '', id = uid""")
    assert ok(serve(agents.shop).get("/threads", params={"q": "zurich"}))["data"][0]["title"] == "Zürich"
