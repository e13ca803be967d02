"""Search with an embedding model."""

import pytest

from tests.security.people import KEY
from tests.support.databases import pgvector_server
from tests.support.servers import wait_until
from tests.support.service import ok, refused, serving
from treadle import ConfigurationError, Knowledge, Price, Settings, create_app
from treadle.features import FEATURES
from treadle.service.runtime import Setup, open_runtime

from .helpers import add, caller, found, passages, quiet, rows, thread

MODEL = "ollama:thesaurus"


def best(api, query, **more):
    return next((snippet for _, snippet in found(api, query, **more)), None)


def check_search_by_meaning(api, database_url):
    ann, bob = caller(api, "ann"), caller(api, "bob")
    thread(ann, "a", "my car broke down", "poison pen", "the dog barks")
    thread(ann, "b", "rain all day")
    thread(bob, "c", "his puppy")
    wait_until(lambda: best(ann, "puppy") and best(bob, "dog") and len(found(ann, "drizzle")) == 3, "the vectors")

    assert (best(ann, "puppy"), best(ann, "automobile")) == ("the dog barks", "my car broke down")
    assert ("a", "poison pen") in found(ann, "pen")
    assert found(bob, "automobile") == [("c", "his puppy")]
    assert found(ann, "puppy", thread_id="b") == [("b", "rain all day")]
    ok(ann.delete("/threads/a"), 204)
    assert found(ann, "puppy") == [("b", "rain all day")]
    assert len(rows(database_url, "search_vectors")) == 2


def test_a_search_goes_by_meaning_too(serve, database_url, thesaurus):
    check_search_by_meaning(serve(quiet(), api_keys=[KEY], embedding_model=MODEL), database_url)


@pytest.mark.slow
def test_postgres_compares_the_vectors_where_it_has_pgvector(serve, thesaurus):
    with pgvector_server() as server:
        url = server.new_database()
        settings = Settings(database_url=url, api_keys=[KEY], embedding_model=MODEL, _env_file=None)
        with serving(create_app([quiet()], settings=settings)) as api:
            check_search_by_meaning(api, url)
        assert server.sql("SELECT count(embedding) FROM treadle_search_vectors", url.rpartition("/")[2]) == "2"


def test_embeddings_are_paid_by_whoever_caused_them_and_stop_at_a_budget(database_url, tmp_path, thesaurus):
    limits = {"user_daily_usd": 6, "user_daily_tokens": 1}
    settings = Settings(
        database_url=database_url, data_dir=tmp_path, api_keys=[KEY], embedding_model=MODEL, _env_file=None, **limits
    )
    prices = {"thesaurus": Price(input=10**6, output=0), "scripted": Price(input=0, output=0)}  # a dollar a word
    with serving(create_app([quiet(knowledge=[Knowledge("handbook")])], settings=settings, prices=prices)) as api:
        root, ann = caller(api), caller(api, "ann")

        def spent():
            found = ok(root.get("/admin/usage", params={"group_by": "user", "agent": "treadle.embeddings"}))["data"]
            return {each["user_id"]: each["cost_usd"] for each in found}

        add(root, "car park")
        thread(ann, "a", "the dog barks")
        found(ann, "bark", thread_id=ok(ann.post("/threads", json={}), 201)["id"])  # which indexes, and finds nothing
        wait_until(lambda: spent() == {None: 2, "ann": 3}, "the passages to be paid for")
        assert passages(ann, "my automobile") and best(ann, "puppy") == "the dog barks"
        assert (best(ann, "puppy"), best(ann, "dog"), spent()) == (None, "the dog barks", {None: 2, "ann": 6})
        refused(ann.post_run("Hi"), 429, "budget_spent")  # and not for her daily tokens


def test_a_model_that_is_down_leaves_the_search_by_words(serve, thesaurus):
    api = serve(quiet(), embedding_model=MODEL)
    thread(api, "a", "my car broke down")
    wait_until(lambda: best(api, "automobile"), "the vectors")
    thread(api, "b", "the dog barks")
    assert best(api, "barks") == "the dog barks"  # with its vector, or before it
    thesaurus.is_down = True
    assert (best(api, "dog"), best(api, "automobile")) == ("the dog barks", None)


def test_another_model_makes_the_vectors_again(tmp_path, thesaurus):
    for model in (MODEL, "ollama:reversed"):
        settings = Settings(data_dir=tmp_path, embedding_model=model, _env_file=None)
        with serving(create_app([quiet()], settings=settings)) as api:
            if model == MODEL:
                thread(api, "a", "my car broke down", "rain all day")
            assert wait_until(lambda: best(api, "automobile"), "the vectors") == "my car broke down"


@pytest.mark.parametrize("name", ["minilm", "anthropic:claude", "openai:"])
async def test_a_wrong_name_stops_the_start(tmp_path, name):
    with pytest.raises(ConfigurationError, match="TREADLE_EMBEDDING_MODEL as PROVIDER:NAME"):
        async with open_runtime(
            Settings(data_dir=tmp_path, embedding_model=name, _env_file=None), Setup(features=FEATURES)
        ):
            pass


@pytest.mark.slow
def test_the_local_model(serve):
    api = serve(quiet(), embedding_model="local:all-MiniLM-L6-v2")
    thread(api, "a", "My sedan needs new brakes", "The terrier barks at night", "It poured all day")
    assert wait_until(lambda: best(api, "dog noise"), "the vectors") == "The terrier barks at night"
