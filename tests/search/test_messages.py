"""`GET /search`."""

import random
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime

import pytest

from tests.security.people import KEY
from tests.support.servers import wait_until
from tests.support.service import Replica, ok, refused
from tests.transfer.commands import treadle
from tests.transfer.make_fixtures import FIXTURES
from treadle import Agent, Message, Settings, Thread, ThreadStore, tool
from treadle.ranking import rank
from treadle.testing import ScriptedModel, call

from .helpers import caller, found, quiet, rows, search, thread


def test_messages_are_found_at_once_and_only_by_their_owner(serve, database_url):
    api = serve(quiet(), api_keys=[KEY])
    ann, others = caller(api, "ann"), [caller(api, "Ann"), caller(api, "ann", "acme"), caller(api)]
    ids = thread(ann, "trip", "We are flying to Zürich\0", "我们明天去北京开会", "Lunch?")
    ann.run("The flight was late, and " + "so on and " * 500 + "then Zurich at last", "later")

    best, long = search(ann, "zurich flies")
    assert (best["thread_id"], best["message_id"], best["snippet"]) == ("trip", ids[0], "We are flying to Zürich")
    assert long["snippet"].startswith("…") and long["snippet"].endswith("Zurich at last")
    assert best["score"] > long["score"] > 0
    assert [match["message_id"] for match in search(ann, "北京")] == [ids[1]]
    assert [each for each, _ in found(ann, "zurich", thread_id="later")] == ["later"]
    assert len(search(ann, "zurich", limit=1)) == 1
    assert search(ann, "nowhere") == search(ann, "?! %_\0'") == []
    for other in others:
        thread(other, "own", "Nothing")
        assert search(other, "zurich") == []
        refused(other.get("/search", params={"q": "zurich", "thread_id": "trip"}), 404, "thread_not_found")
    for bad in ({}, {"q": " "}, {"q": "x" * 2001}, {"q": "x", "limit": 0}, {"q": "x", "thread_id": "\0"}):
        refused(ann.get("/search", params=bad), 422)


@pytest.mark.parametrize(
    ("options", "shown"), [({}, 1), ({"stream_tool_results": False}, 0), ({"stream_tool_events": False}, 0)]
)
def test_hidden_tool_activity_stays_hidden(serve, options, shown):
    model = ScriptedModel(call("look"), "Done.")
    api = serve(Agent(model=model, tools=[tool(lambda: "the password", name="look")], **options))
    api.run("Go on")
    assert (len(search(api, "password")), len(search(api, "done"))) == (shown, 1)


def test_a_members_own_transcript_is_not_searched(serve):
    member = Agent(name="aide", mode="member", model=ScriptedModel("An answer"))
    model = ScriptedModel(call("agent.member.aide", task="A secret task"), "Done.")
    api = serve(Agent(model=model, mode="delegator", members={"aide": member}))
    api.run("Go on", "t")
    assert found(api, "secret answer") == [("t", "An answer")]


def test_forks_versions_and_deletes(serve, database_url):
    api = serve(quiet())
    ids = thread(api, "t", "apple", "banana", "cherry")
    fork = ok(api.post("/threads/t/fork", json={"before_message_id": ids[2]}), 201)["id"]
    assert found(api, "apple") == [("t", "apple")]
    assert found(api, "apple cherry", thread_id=fork) == [(fork, "apple")]

    api.run("damson", "t", replace_from=ids[1])
    assert found(api, "cherry") == []
    assert found(api, "banana") == [(fork, "banana")]
    assert found(api, "damson banana", thread_id="t") == [("t", "damson")]

    version = next(each["id"] for each in ok(api.get("/threads/t/versions"))["data"][0]["versions"] if each["id"])
    ok(api.post(f"/threads/t/versions/{version}/switch"))
    assert found(api, "damson cherry") == [("t", "cherry")]

    ok(api.delete("/threads/t"), 204)
    assert sorted(found(api, "apple banana cherry damson")) == [(fork, "apple"), (fork, "banana")]
    ok(api.delete(f"/threads/{fork}"), 204)
    assert rows(database_url, "search_passages") == []


@pytest.mark.parametrize("seed", range(3))
def test_after_any_history_search_finds_what_the_threads_show(serve, seed):
    api, chance, threads = serve(quiet()), random.Random(seed), []
    for step in range(30):
        action = chance.choice(["new", "say", "fork", "fork", "edit", "edit", "delete", "search"]) if threads else "new"
        chosen = threads and chance.choice(threads)
        asked = [message["id"] for message in api.messages(chosen) if message["role"] == "user"] if chosen else []
        if action == "new":
            threads.append(api.run(f"word {step}")["run"]["thread_id"])
        elif action == "fork":
            before = chance.choice([None, *asked])
            threads.append(ok(api.post(f"/threads/{chosen}/fork", json={"before_message_id": before}), 201)["id"])
        elif action == "delete":
            ok(api.delete(f"/threads/{threads.pop(threads.index(chosen))}"), 204)
        elif action == "search":
            search(api, "word")
        else:
            api.run(f"word {step}", chosen, replace_from=chance.choice(asked) if asked and action == "edit" else None)

    shown = {each: {m["id"] for m in api.messages(each) if m["role"] == "user"} for each in threads}
    matches = search(api, "word", limit=100)
    assert sorted(match["message_id"] for match in matches) == sorted(set().union(*shown.values()))
    assert all(match["message_id"] in shown[match["thread_id"]] for match in matches)
    for each, ids in shown.items():
        assert {match["message_id"] for match in search(api, "word", limit=100, thread_id=each)} == ids


@pytest.mark.slow
def test_a_large_index_scores_by_bm25_before_and_after_a_delete(serve, database_url):
    api, chance = serve(quiet()), random.Random(0)

    def text():
        return " ".join(f"w{int(chance.paretovariate(0.7))}" for _ in range(chance.randint(1, 12)))

    # Each text is followed by one that never matches, so that no neighbour adds to its score.
    texts = {name: [each for _ in range(400) for each in (text(), "filler")] for name in "abc"}
    for name in texts:
        thread(api, name, *texts[name])

    def check():
        expected = [score for _, score in rank([each for some in texts.values() for each in some], "w9 w14 w30")[:20]]
        scores = [match["score"] for match in search(api, "w9 w14 w30", limit=20)]
        assert [score / scores[0] for score in scores] == pytest.approx([score / expected[0] for score in expected])
        assert scores[0] == pytest.approx(expected[0] * 1.05, rel=0.01)  # they are new

    def buckets_of_both_blocks():
        check()
        buckets = rows(database_url, "search_buckets")
        return {row.block for row in buckets} == {0, 1} and buckets

    buckets = wait_until(buckets_of_both_blocks, "the buckets")
    texts["d"] = ["w9 w14", "filler"]  # after the buckets of its block
    thread(api, "d", *texts["d"])
    check()
    ok(api.delete("/threads/a"), 204)
    del texts["a"]
    check()
    fewer = wait_until(buckets_of_both_blocks, "new buckets")
    assert sum(len(row.postings) for row in fewer) < 0.7 * sum(len(row.postings) for row in buckets)
    check()


async def test_neighbours_and_dates_help(serve, tmp_path):
    api = serve(quiet())
    store = ThreadStore(settings=Settings(data_dir=tmp_path / "data", _env_file=None))
    said = {"march": (3, ["The hotel"]), "may": (5, ["The hotel"]), "rome": (1, ["And in Rome?", "The hotel"])}
    for name, (month, texts) in said.items():
        at = datetime(2024, month, 14, tzinfo=UTC)
        await store.save(Thread(id=name, messages=[Message(role="user", content=t, created_at=at) for t in texts]))
    await store.aclose()

    def first(query):
        return next(name for name, snippet in found(api, query) if snippet == "The hotel")

    queries = "hotel", "hotel rome", "the hotel in March", "hotel 2024-01-14", "hotel on 14 March 2024"
    assert list(map(first, queries)) == ["may", "rome", "march", "rome", "march"]


def test_data_of_the_last_release_and_imports_are_indexed_unasked(serve, tmp_path):
    (tmp_path / "data").mkdir()
    with closing(sqlite3.connect(tmp_path / "data/treadle.db")) as database:
        database.executescript((FIXTURES / "0.1.0/treadle.sql").read_bytes().decode())
    shutil.copytree(FIXTURES / "0.1.0/attachments", tmp_path / "data/attachments")
    assert "Imported" in treadle("import", FIXTURES / "0.1.0/export.jsonl", data_dir=tmp_path / "imported")

    indexed = []
    for folder in (tmp_path / "data", tmp_path / "imported"):
        serve(quiet(), data_dir=folder)
        passages = wait_until(lambda: rows(f"sqlite:///{folder}/treadle.db", "search_passages"), "the index")  # noqa: B023
        indexed.append(sorted((row.owner, row.text) for row in passages))
    assert indexed[0] == indexed[1]


def test_a_damaged_row_holds_up_no_other(serve, tmp_path):
    api = serve(quiet())
    thread(api, "t", "word one", "word two")
    assert len(search(api, "word")) == 2
    with closing(sqlite3.connect(tmp_path / "data/treadle.db", timeout=30)) as database, database:
        columns = "transcript, sequence, id, body"
        database.execute(f"INSERT INTO treadle_messages ({columns}) SELECT uid, 3, 'bad', '{{' FROM treadle_threads")
    thread(api, "u", "word three")
    assert len(search(api, "word")) == 3


@pytest.mark.slow
def test_a_crash_in_the_midst_of_indexing_loses_and_doubles_nothing(database_url, tmp_path):
    settings = {"TREADLE_DATABASE_URL": database_url, "TREADLE_MODEL": "openai:unused", "OPENAI_API_KEY": "none"}
    with Replica(tmp_path, **settings) as first:
        for n in range(8):
            ok(first.client.post("/threads", json={"messages": [{"content": f"{n} {m}"} for m in range(500)]}), 201)
        wait_until(lambda: rows(database_url, "search_blocks"), "the indexing to begin")
    with Replica(tmp_path, **settings):
        wait_until(lambda: all(row.indexed_at for row in rows(database_url, "messages")), "the indexing to end")
    texts = [row.text for row in rows(database_url, "search_passages")]
    assert len(texts) == len(set(texts)) == sum(row.passages for row in rows(database_url, "search_blocks")) == 4000


def test_replicas_index_each_message_once(serve, database_url):
    one, other = serve(quiet()), serve(quiet())
    for n in range(10):
        thread(one, f"t{n}", *["word"] * 5)
        assert len(search(other if n % 2 else one, "word", limit=100)) == 5 * (n + 1)
    assert len(rows(database_url, "search_passages")) == 50


ONLY_CHATS = """
import sys
from tests.search.helpers import quiet, rows
from tests.support.servers import wait_until
from tests.support.service import serving
from treadle import Settings, create_app

with serving(create_app([quiet()], settings=Settings(database_url=sys.argv[1], data_dir=sys.argv[2]))) as api:
    api.run("Hello")
    wait_until(lambda: rows(sys.argv[1], "search_passages"), "the index")
assert "numpy" not in sys.modules
"""


@pytest.mark.slow
def test_a_service_that_only_chats_loads_no_numpy(tmp_path, request):
    command = [sys.executable, "-c", ONLY_CHATS, f"sqlite:///{tmp_path}/chat.db", tmp_path]
    done = subprocess.run(command, cwd=request.config.rootpath, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
