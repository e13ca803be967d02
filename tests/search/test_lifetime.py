"""Messages, documents and memories through an export, a move to a tenant and an erasure."""

from tests.organisations.people import Storage
from tests.security.people import KEY
from tests.support.servers import wait_until
from tests.support.service import ok
from tests.transfer.commands import treadle
from treadle import Knowledge

from .helpers import add, caller, found, passages, quiet, rows, thread

OPTIONS = {"api_keys": [KEY]}


def agent():
    return quiet(knowledge=[Knowledge("handbook", scope="user")], memory=True)


def fill(client, word):
    thread(client, word, f"note {word}")
    add(client, f"note {word}", id=word)
    ok(client.post("/memories", json={"text": f"note {word}"}), 201)
    return findings(client)


def findings(client):
    messages = [snippet for _, snippet in found(client, "note")]
    documents = [match["text"] for match in passages(client, "note")]
    return [sorted(each) for each in (messages, documents, [m["text"] for m in ok(client.get("/memories"))["data"]])]


def test_an_import_brings_it_all_back(serve, database_url, tmp_path):
    before = fill(caller(serve(agent(), **OPTIONS), "ann", "acme"), "quokka")
    treadle("export", tmp_path / "all.jsonl", database_url=database_url, data_dir=tmp_path / "data")
    assert "indexed_to" not in (tmp_path / "all.jsonl").read_text()
    assert "Imported 1 thread" in treadle("import", tmp_path / "all.jsonl", data_dir=tmp_path / "new")

    api = serve(agent(), **OPTIONS, database_url=None, data_dir=tmp_path / "new")
    assert findings(caller(api, "ann", "acme")) == before == [["note quokka"]] * 3
    assert findings(caller(api, "ann")) == [[]] * 3


def test_a_move_joins_it_with_a_namesakes(serve, database_url, tmp_path):
    api = serve(agent(), **OPTIONS)
    before, after = caller(api, "ann"), caller(api, "ann", "acme")
    fill(before, "quokka"), fill(after, "wombat")
    treadle("move-to-tenant", "acme", "--user", "ann", database_url=database_url, data_dir=tmp_path / "data")
    assert findings(after) == [["note quokka", "note wombat"]] * 3
    assert findings(before) == [[]] * 3


def test_an_erasure_leaves_nothing(serve, database_url, tmp_path, request, thesaurus):
    api = serve(agent(), **OPTIONS, embedding_model="ollama:thesaurus")
    fill(caller(api, "annabel"), "quokka"), fill(caller(api, "bob"), "wombat")
    wait_until(lambda: len(rows(database_url, "search_vectors")) == 4, "the vectors")
    assert caller(api).delete("/admin/users/annabel").is_success
    assert Storage(request, database_url, tmp_path).found("annabel", "quokka", "wombat") == ["wombat"]
    assert findings(caller(api, "bob")) == [["note wombat"]] * 3
