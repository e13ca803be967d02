"""Summaries through forks, edits, restarts, exports and deletion."""

import asyncio
import sqlite3
from contextlib import closing

from tests.durability.scene import replica_in_thread
from tests.summaries.talk import Keeper, facts, history, settled, summarized, summary_of, text, thread_of
from tests.support.servers import wait_until
from tests.support.service import ok
from tests.transfer.commands import treadle
from treadle import Agent, Settings, ThreadStore
from treadle.embedded.loops import wait_for


def with_late_fact():
    messages = history(160)
    messages[60]["content"] = "FACT-late"
    return messages


def test_a_fork_takes_no_summary_of_what_it_lacks(serve, database_url):
    model = Keeper(facts)
    api = serve(Agent(model=model))
    thread = summarized(api, with_late_fact())
    before = api.messages(thread)[60]["id"]
    whole, early = (
        ok(api.post(f"/threads/{thread}/fork", json=body), 201)["id"] for body in ({}, {"before_message_id": before})
    )
    summary = summary_of(api, thread)
    ok(api.delete(f"/threads/{thread}"), 204)
    assert summary_of(api, whole) == summary
    assert api.run("And?", early)["content"] == "FACT-first"
    api.run("And?", whole)
    assert "<summary>\nFACT-first FACT-late\n" in text(model.turns[-1])


def test_an_edit_takes_its_messages_out_of_the_summary(serve, database_url):
    api = serve(Agent(model=Keeper(facts)))
    thread = summarized(api, with_late_fact())
    assert api.run("And?", thread)["content"] == "FACT-first FACT-late"
    assert api.run("Instead.", thread, replace_from=api.messages(thread)[60]["id"])["content"] == "FACT-first"
    assert summary_of(api, thread)["through_sequence"] < 60


def test_another_process_goes_on_from_the_last_piece(database_url, tmp_path):
    async def stalls(request):
        if len(first.summaries) == 3:
            await asyncio.Event().wait()
        return facts(request)

    first, second = Keeper(summary=stalls, window=1000), Keeper(window=1000)
    with replica_in_thread(database_url, tmp_path, Agent(model=first)) as api:
        thread = thread_of(api, history(400))
        api.run("Hi.", thread)
        wait_until(lambda: len(first.summaries) == 3, "the third piece")
    with replica_in_thread(database_url, tmp_path, Agent(model=second)) as api:
        assert settled(api, thread)["text"] == "FACT-first"
    assert text(second.summaries[0]) == text(first.summaries[2])


def test_a_summary_is_exported_imported_and_deleted(serve, tmp_path):
    model = Keeper(facts)
    api = serve(Agent(model=model))
    thread = summarized(api)
    treadle("export", tmp_path / "export", data_dir=tmp_path / "data")
    treadle("import", tmp_path / "export", data_dir=tmp_path / "other")
    other = serve(Agent(model=model), data_dir=tmp_path / "other")
    assert summary_of(other, thread) == summary_of(api, thread)
    other.run("And?", thread)
    assert "<summary>\nFACT-first\n" in text(model.turns[-1])

    ok(other.delete(f"/threads/{thread}"), 204)
    [path] = (tmp_path / "other").glob("*.db")
    with closing(sqlite3.connect(path)) as db:
        assert "FACT-first" not in "".join(db.iterdump())


def test_a_summary_is_erased_with_its_user(serve, tmp_path):
    api = serve(Agent(model=Keeper()), authenticate=lambda _request: "ann")
    summarized(api)
    store = ThreadStore(settings=Settings(data_dir=tmp_path / "data", _env_file=None))
    with closing(sqlite3.connect(next((tmp_path / "data").glob("*.db")))) as db:
        assert db.execute("SELECT DISTINCT text FROM treadle_summaries").fetchall() == [("FACT-first",)]
        wait_for(store.erase_user("ann"))
        assert "FACT-first" not in "".join(db.iterdump())
    wait_for(store.aclose())


def test_a_thread_that_needs_no_summary_never_looks_for_one(serve, tmp_path):
    api = serve(Agent(model=Keeper(window=100_000)))
    with closing(sqlite3.connect(next((tmp_path / "data").glob("*.db")))) as db:
        db.execute("DROP TABLE treadle_summaries")
    thread = thread_of(api, history(140))
    assert api.run("Hi.", thread)["content"] == "Noted."
    ok(api.post(f"/threads/{thread}/fork"), 201)
