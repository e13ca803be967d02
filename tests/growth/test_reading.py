"""What a read costs does not depend on how much else there is."""

import sqlite3
from contextlib import closing

import pytest

from tests.growth.turns import ask_and_regenerate
from tests.support.service import ok, types
from treadle import Agent, tool
from treadle.testing import ScriptedModel, call

MB = 2**20


def pages(api, path, **params):
    while True:
        yield (response := api.get(path, params={"limit": 1000, **params}))
        if not (cursor := ok(response)["next_cursor"]):
            return
        params["cursor"] = cursor


def test_pages_and_results_are_bounded_in_bytes(serve, database_url):
    @tool
    def fetch(number: int) -> str:
        """Fetch."""
        return f"{number} ".ljust(MB // 2, "é")

    api = serve(Agent(model=ScriptedModel([call("fetch", number=n) for n in range(10)], "Done."), tools=[fetch]))
    result = api.run("Fetch.", "chat")
    run_id = result["run"]["id"]
    for path, order in ("/threads/chat", {}), ("/threads/chat", {"order": "desc"}), (f"/runs/{run_id}", {}):
        found = list(pages(api, f"{path}/messages", **order))
        sequences = [message["sequence"] for page in found for message in page.json()["data"]]
        assert sequences == sorted(range(1, 14), reverse=bool(order))
        assert max(len(page.content) for page in found) < 2.1 * MB

    assert result["content"] == "Done."
    assert [each["success"] for each in result["execution"]["tool_calls"]] == [True] * 7
    rest = pages(api, f"/runs/{run_id}/messages", cursor=result["next_cursor"])
    whole = result["new_messages"] + [message for page in rest for message in page.json()["data"]]
    assert [message["sequence"] for message in whole] == list(range(2, 14))
    details = result["execution"]
    later = api.events(run_id, details["more_events_after"])
    assert [*(event["type"] for event in details["events"]), *types(later)].count("tool_result") == 10
    assert len(api.get(f"/runs/{run_id}/result").content) < 22 * MB


def test_a_page_of_runs_is_bounded_in_bytes(serve, database_url):
    api = serve(Agent(model=ScriptedModel.answering(lambda _: "Read."), max_history_messages=1))
    ids = [api.run("x" * 250_000, "chat")["run"]["id"] for _ in range(10)]
    found = list(pages(api, "/threads/chat/runs"))
    assert [run["id"] for page in found for run in page.json()["data"]] == ids[::-1]
    assert max(len(page.content) for page in found) < 2.1 * MB


def test_a_metadata_filter_is_an_index_look_up(serve, url, work):
    api = serve(Agent(model=ScriptedModel()), database_url=url)
    ok(api.post("/threads", json={"id": "wanted", "metadata": {"project": "apollo", "kind": "chat"}}), 201)
    ok(api.post("/threads", json={"id": "usual", "metadata": {"kind": "chat"}}), 201)
    with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as db, db:
        numbers = "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 100000)"
        same = "owner, title, folded_title, metadata, message_count, last_place, created_at"
        usual = "FROM numbers, treadle_threads WHERE id = 'usual'"
        thread = f"(uid, id, updated_at, {same}) SELECT n, n, updated_at + n, {same}"
        tag = "SELECT n, (SELECT tag FROM treadle_thread_tags WHERE thread_uid = uid)"
        db.execute(f"{numbers} INSERT INTO treadle_threads {thread} {usual}")
        db.execute(f"{numbers} INSERT INTO treadle_thread_tags {tag} {usual}")

    for asked, first in (
        ({"metadata.project": "apollo"}, ["wanted"]),
        ({"metadata.kind": "chat", "metadata.project": "apollo"}, ["wanted"]),
        ({"metadata.kind": "chat"}, ["100000"]),
        ({"metadata.project": "gemini"}, []),
    ):
        work.reset()
        assert [thread["id"] for thread in ok(api.get("/threads", params=asked))["data"][:1]] == first
        assert work.steps < 50_000  # looking at a thread takes about twenty


@pytest.mark.parametrize("by_fork", [False, True])
def test_a_thread_is_read_as_quickly_after_many_regenerations(serve, url, work, by_fork):
    api, thread = serve(Agent(model=ScriptedModel.answering(lambda _: "So it went on.")), database_url=url), "chat"
    costs = []
    for turn in range(1, 41):
        thread = ask_and_regenerate(api, thread, by_fork)
        if turn in (10, 40):
            work.reset()
            assert len(ok(api.get(f"/threads/{thread}/messages", params={"limit": 10, "order": "desc"}))["data"]) == 10
            costs.append((work.count("treadle_messages"), work.count("treadle_shares"), work.steps))
    assert costs[0][:2] == costs[1][:2] == ((4, 2) if by_fork else (2, 0))
    assert costs[1][2] < 1.5 * costs[0][2] + 500
