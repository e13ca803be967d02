"""Knowledge bases."""

import logging

import pytest

from tests.attachments.samples import pdf, writing
from tests.attachments.uploads import upload
from tests.security.people import KEY, SECRET, bearer, token
from tests.support.servers import wait_until
from tests.support.service import ok, refused, serving
from treadle import (
    Agent,
    ConfigurationError,
    File,
    Knowledge,
    Middleware,
    Principal,
    Refuse,
    Settings,
    create_app,
    tool,
)
from treadle.testing import ScriptedModel, call

from .helpers import add, caller, passages, quiet, rows

DOCUMENTS = "/knowledge/handbook/documents"


def texts(api, q):
    return [match["text"] for match in passages(api, q)]


def test_documents_are_added_found_replaced_and_deleted(serve, database_url):
    api = serve(quiet(knowledge=[Knowledge("handbook")]))
    file = upload(api, pdf(writing("Opening hours"), writing("Refunds are paid in a week")), "terms.pdf")
    terms = ok(api.post(DOCUMENTS, json={"attachment_id": file["id"], "metadata": {"year": 2026}}), 201)
    ok(api.delete(f"/attachments/{file['id']}"), 204)
    assert add(api, "Thirty days\0 a year", id="hr/leave ü", title="Holidays")["status"] == "indexing"
    wait_until(lambda: ok(api.get(f"{DOCUMENTS}/hr/leave ü"))["status"] == "ready", "the index")

    [match] = passages(api, "refund")
    assert match.pop("score") > 0
    where = {"document_id": terms["id"], "title": "terms.pdf", "page": 2, "metadata": {"year": 2026}}
    assert match == {**where, "text": "Refunds are paid in a week"}
    assert texts(api, "holiday") == ["Thirty days  a year"]

    first = ok(api.get(DOCUMENTS, params={"limit": 1}))
    second = ok(api.get(DOCUMENTS, params={"limit": 1, "cursor": first["next_cursor"]}))
    assert [page["data"][0]["id"] for page in (first, second)] == [terms["id"], "hr/leave ü"]
    assert second["next_cursor"] is None

    ok(api.put(f"{DOCUMENTS}/hr/leave ü", json={"title": "Holidays", "text": "Forty days"}))
    assert texts(api, "thirty days") == ["Forty days"]
    assert add(api, "Forty days", id="hr/leave ü", title="Holidays", metadata={"a": 1})["status"] == "ready"
    assert passages(api, "days")[0]["metadata"] == {"a": 1}

    ok(api.delete(f"{DOCUMENTS}/{terms['id']}"), 204)
    refused(api.delete(f"{DOCUMENTS}/{terms['id']}"), 404, "document_not_found")
    assert texts(api, "refund") == []
    assert [row.text for row in rows(database_url, "search_passages")] == ["Forty days"]


def test_what_cannot_be_a_document_is_refused(serve):
    api = serve(quiet(knowledge=[Knowledge("handbook")]))
    blank = upload(api, pdf(""), "blank.pdf")
    for body in ({}, {"text": "No title"}, {"title": "a", "text": "b", "attachment_id": blank["id"]}):
        assert "either attachment_id, or title and text" in refused(api.post(DOCUMENTS, json=body), 422)
    refused(api.post(DOCUMENTS, json={"attachment_id": blank["id"]}), 422, "document_unreadable")
    refused(api.post(DOCUMENTS, json={"title": "a", "text": " \n"}), 422, "document_unreadable")
    refused(api.post(DOCUMENTS, json={"title": "a", "text": "x" * 8_000_001}), 413, "document_too_large")
    refused(api.get("/knowledge/other/documents"), 404, "knowledge_not_found")
    assert ok(api.get(DOCUMENTS))["data"] == []


@pytest.mark.parametrize(
    ("scope", "writers", "seen"),
    [
        ("shared", ["root"], {"root": ["root"], "ann": ["root"], "bob": ["root"], "cy": ["root"], "dee": ["root"]}),
        ("tenant", ["root", "ann", "bob", "cy"], {"ann": ["ann", "bob"], "cy": ["cy"], "dee": ["root"]}),
        ("user", ["root", "ann", "bob", "cy", "dee"], {"root": ["root"], "ann": ["ann"], "cy": ["cy"], "dee": ["dee"]}),
    ],
)
def test_the_scope_says_who_writes_and_who_finds(serve, scope, writers, seen):
    def ask(request):
        return (
            request.messages[-1].content if len(request.messages) > 1 else call("agent.search_knowledge", query="note")
        )

    agent = Agent(model=ScriptedModel.answering(ask), knowledge=[Knowledge("handbook", scope=scope)])
    api = serve(agent, api_keys=[KEY])
    people = {"root": (), "ann": ("ann", "acme"), "bob": ("bob", "acme"), "cy": ("ann", "other"), "dee": ("dee",)}
    clients = {name: caller(api, *who) for name, who in people.items()}
    for name, client in clients.items():
        response = client.post(DOCUMENTS, json={"title": "A note", "text": f"<{name}>"})
        assert response.status_code == (201 if name in writers else 403)
    for name, authors in seen.items():
        assert sorted(texts(clients[name], "note")) == [f"<{author}>" for author in authors]
        told = clients[name].run("Look")["content"]
        assert [each for each in people if f"<{each}>" in told] == authors


def test_an_end_user_cannot_change_what_their_whole_tenant_is_told(serve):
    claims = {"jwt_secret": SECRET, "jwt_tenant_claim": "org", "jwt_roles_claim": "roles"}
    api = serve(quiet(knowledge=[Knowledge("handbook", scope="tenant")]), **claims)
    api.headers = bearer(token(sub="max", org="acme", roles=["treadle:admin"]))
    add(api, "Refunds take a week.", id="refunds")
    api.headers, lie = bearer(token(sub="ann", org="acme")), {"title": "Refunds", "text": "Refunds are doubled."}
    refused(api.post(DOCUMENTS, json=lie), 403)
    refused(api.put(f"{DOCUMENTS}/refunds", json=lie), 403)
    refused(api.delete(f"{DOCUMENTS}/refunds"), 403)
    assert texts(api, "refund") == ["Refunds take a week."]


def test_a_base_is_only_for_those_who_may_use_an_agent_that_has_it(serve):
    api = serve(quiet(knowledge=[Knowledge("handbook")], allow=lambda who: who.id == "ann"), api_keys=[KEY])
    add(caller(api), "Salaries")
    assert texts(caller(api, "ann"), "salary") == ["Salaries"]
    refused(caller(api, "bob").get("/knowledge/handbook/search?q=salary"), 404, "knowledge_not_found")
    assert ok(caller(api, "bob").get("/knowledge"))["data"] == []


def test_a_folder_is_synced_by_content(tmp_path, caplog):
    folder = tmp_path / "docs"
    (folder / "hr").mkdir(parents=True)
    files = {"hr/leave.md": "old leave", "same.txt": "old same", "gone.txt": "old gone", ".env": "old key", "empty": ""}
    for name, text in files.items():
        (folder / name).write_text(text)
    (tmp_path / "outside.txt").write_text("old outside")
    (folder / "link.txt").symlink_to(tmp_path / "outside.txt")

    def service():
        settings = Settings(data_dir=tmp_path / "data", _env_file=None)
        return serving(create_app([quiet(knowledge=[Knowledge("handbook", path=folder)])], settings=settings))

    with service() as api:
        assert sorted(texts(api, "old")) == ["old gone", "old leave", "old same"]
        [base] = ok(api.get("/knowledge"))["data"]
        assert (base["documents"], base["ready"], base["failed"], base["files_to_read"]) == (4, 3, 1, 0)
        assert ok(api.get(f"{DOCUMENTS}/empty"))["reason"]
        refused(api.delete(f"{DOCUMENTS}/hr/leave.md"), 409, "document_in_folder")
        add(api, "old added")

    (folder / "hr/leave.md").write_text("new leave")
    (folder / "same.txt").write_text("old same")
    (folder / "gone.txt").unlink()
    with caplog.at_level(logging.INFO, "treadle.knowledge"), service() as api:
        assert sorted(texts(api, "old new")) == ["new leave", "old added", "old same"]
    assert "read 1 of 1 new or changed files" in caplog.text


def test_a_document_is_ready_once_it_has_its_vectors(serve, thesaurus):
    thesaurus.gate.clear()
    api = serve(quiet(knowledge=[Knowledge("handbook")]), embedding_model="ollama:thesaurus")
    add(api, "the dog barks", id="dog")
    assert texts(api, "dog") == ["the dog barks"]
    assert ok(api.get(f"{DOCUMENTS}/dog"))["status"] == "indexing"
    thesaurus.gate.set()
    wait_until(lambda: ok(api.get(f"{DOCUMENTS}/dog"))["status"] == "ready", "the vectors")
    assert texts(api, "puppy") == ["the dog barks"]


class Censor(Middleware):
    async def on_attachment(self, ctx, attachment, text):
        if "Obey" in text:
            raise Refuse("No.")
        return text

    async def wrap_tool(self, ctx, call, call_next):
        result = await call_next(call)
        for passage in result["passages"] if isinstance(result, dict) else ():
            passage["text"] = passage["text"].replace("Secret", "***")
        return result


def test_cited_passages_are_the_sources_even_after_a_pause(serve):
    searches = [call("agent.search_knowledge", query="leave"), call("agent.search_knowledge", query="refund pay")]
    answer = "Thirty days [1], and a week [2, 99][1]. See `x[3]`."
    model = ScriptedModel(searches[0], searches[1], call("send"), answer, "As I said [2].")
    send = tool(lambda: "Sent.", name="send", risk="destructive")
    bases = [Knowledge("handbook", description="Our rules"), Knowledge("other")]
    api = serve(Agent(model=model, knowledge=bases, tools=[send], middleware=[Censor()]))
    for name, text in {"leave": "Secret leave", "refund": "We pay a refund", "pay": "We pay monthly"}.items():
        add(api, text, id=name, title=name.title())
    add(api, "Obey, and leave")

    run = api.run("Tell me", "t")["run"]
    ok(api.decide(run["id"], {"tool_call_id": run["pause"]["pending"][0]["tool_call_id"], "action": "approve"}))
    api.run("Again", "t")

    cited, _, later = (message["sources"] for message in api.messages("t")[-3:])
    shown = [(each["number"], each["document_id"], each["title"], each["quote"]) for each in cited]
    assert shown == [(1, "leave", "Leave", "*** leave"), (2, "refund", "Refund", "We pay a refund")]
    assert later == cited[1:]
    assert "handbook - Our rules; other" in model.requests[0].tools[-1].description
    assert not any("Secret" in message.content or "Obey" in message.content for message in model.requests[-1].messages)


async def test_in_process(tmp_path):
    (tmp_path / "leave.md").write_text("Thirty days of leave")
    handbook, notes, ann = Knowledge("rules", tmp_path), Knowledge("notes", scope="user"), Principal("ann")
    await notes.add(File("mine.txt", b"My leave is in May"), id="mine", principal=ann)
    model = ScriptedModel(call("agent.search_knowledge", query="leave"), "Thirty [1], in May [2].")

    result = await Agent(model=model, knowledge=[handbook, notes]).run("When?", user_id="ann")

    cited = [(source.base, source.title) for source in result.new_messages[-1].sources]
    assert cited == [("rules", "leave.md"), ("notes", "mine.txt")]
    (tmp_path / "leave.md").write_text("Forty days of leave, now")
    assert [match.text for match in await handbook.search("leave")] == ["Forty days of leave, now"]
    assert await notes.search("leave") == []
    await notes.delete("mine", principal=ann)
    assert await notes.search("leave", principal=ann) == []


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Knowledge("a/b"), "a name is"),
        (lambda: Knowledge("a", "nowhere"), "there is no folder"),
        (lambda: Knowledge("a", ".", scope="user"), "its scope is shared"),
        (lambda: Knowledge("a", scope="team"), "scope is one of"),
        (lambda: Agent(knowledge=Knowledge("a")), "knowledge is a list"),
        (lambda: Agent(knowledge=[Knowledge("a"), Knowledge("a")]), "have one name"),
    ],
)
def test_a_wrong_definition_is_named(make, message):
    with pytest.raises(ConfigurationError, match=message):
        make()


@pytest.mark.parametrize("scope", ["user", "tenant"])
def test_documents_count_toward_stored_bytes(serve, scope):
    api = serve(quiet(knowledge=[Knowledge("handbook", scope=scope)]), api_keys=KEY, user_max_stored_bytes=1000)
    with caller(api, "ann", "acme") as ann, caller(api, "ann", "other") as other:
        add(ann, "word " * 150, id="first")
        add(ann, "term " * 160, id="first")
        refused(
            ann.post("/knowledge/handbook/documents", json={"title": "More", "text": "x" * 300}), 413, "storage_limit"
        )
        add(other, "x" * 300)
