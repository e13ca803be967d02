import base64
import copy
import sqlite3
from contextlib import closing

import pytest

from tests.embedded.models import contents, echo, thread_of
from tests.support.mock_provider import FORMATS, MockProvider
from tests.tools.mcp_server import PIXEL
from treadle import (
    Agent,
    Capabilities,
    ConfigurationError,
    File,
    InvalidRequest,
    Message,
    NotFound,
    Settings,
    Thread,
    ThreadStore,
    ToolContext,
    tool,
)
from treadle.testing import ScriptedModel, call


def say(thread, text):
    thread.add_message(Message(role="user", content=text))
    return thread


async def test_threads_are_saved_listed_and_deleted(database_url, tmp_path):
    store = ThreadStore(database_url, settings=Settings(data_dir=tmp_path, _env_file=None))
    first = await store.save(thread_of("One.", metadata={"team": "a"}))
    second = await store.save(thread_of("Two."))
    await store.save(thread_of("Theirs.", user_id="other"))
    assert contents(await store.get(first.id)) == ["One."]
    assert [thread.title for thread in await store.list()] == ["Two.", "One."]
    assert [contents(thread) for thread in await store.list(limit=1, offset=1)] == [["One."]]
    assert [thread.id for thread in await store.list(metadata={"team": "a"})] == [first.id]
    assert await store.get(first.id, user_id="other") is None

    await Agent(model=echo(), session_store=store).run("More.", session_id=second.id)
    await store.aclose()
    assert contents(await store.get(second.id)) == ["Two.", "More.", "Two.|More."]
    assert [await store.delete(first.id), await store.delete(first.id)] == [True, False]
    with pytest.raises(NotFound):
        await store.update_metadata(first.id, {"gone": True})


async def test_a_store_with_no_url_is_the_one_that_is_served(serve, tmp_path, monkeypatch):
    monkeypatch.setenv("TREADLE_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.chdir(tmp_path)
    client, thread = serve(Agent(model=echo())), thread_of("From Python.")
    thread.add_message(Message(role="system", content="A secret."))
    await ThreadStore().save(thread)
    client.run("From a browser.", thread.id)
    assert "secret" not in str(client.messages(thread.id))
    assert contents(await ThreadStore().get(thread.id))[-1] == "From Python.|From a browser."


async def test_a_stale_thread_loses_nothing_of_its_own_or_of_others(store):
    mine = await store.save(thread_of("One.", metadata={"kept": 1, "dropped": 1}))
    theirs = await store.save(say(await store.get(mine.id), "Theirs."))
    await store.update_metadata(thread_id=mine.id, metadata={"kept": 2})
    mine.title, mine.metadata = "Renamed", {"kept": 1, "new": 1}
    await store.save(say(mine, "Mine."))
    for thread in mine, await store.save(theirs):
        assert contents(thread) == ["One.", "Theirs.", "Mine."]
        assert (thread.title, thread.metadata) == ("Renamed", {"kept": 2, "new": 1})


async def test_a_stored_message_cannot_be_changed(store):
    thread = await store.save(thread_of("One."))
    thread.messages[0].content = "Changed."
    with pytest.raises(InvalidRequest, match="new Thread"):
        await store.save(thread)
    assert contents(await store.save(Thread(messages=thread.messages))) == ["Changed."]


async def test_with_no_store_a_thread_is_just_a_list():
    agent, thread = Agent(model=echo()), thread_of("a", id="fixed")
    await agent.run(thread)
    branch = copy.deepcopy(thread)
    assert (await agent.run(say(thread, "b"))).content == "a|b"
    assert (await agent.run(say(branch, "c"))).content == "a|c"
    del thread.messages[:2]
    assert (await agent.run(say(thread, "d"))).content == "b|d"
    thread.messages[0].content = "B"
    assert (await agent.run(say(thread, "e"))).content == "B|d|e"
    assert (await agent.run(thread_of("f", id="fixed"))).content == "f"
    assert (await agent.run(say(Thread.model_validate_json(branch.model_dump_json()), "g"))).content == "a|c|g"


async def test_a_thread_may_be_corrected_after_its_run_was_refused():
    agent, thread = Agent(model=echo()), thread_of("wrong", "b")
    with pytest.raises(InvalidRequest):
        await agent.run(thread, input_schema={"type": "object"})
    thread.messages[0].content = "a"
    assert (await agent.run(thread)).content == "a|b"


async def test_a_database_that_cannot_be_opened_is_named_each_time(tmp_path):
    (tmp_path / "junk.db").write_text("This is no database. " * 10)
    for _ in range(2):
        with pytest.raises(ConfigurationError, match="junk"):
            await ThreadStore(f"sqlite:///{tmp_path}/junk.db").list()


async def test_media_reaches_only_a_model_that_takes_it_and_may_be_sent_it():
    async def size(ctx: ToolContext) -> int:
        return len(await ctx.read(ctx.attachments[0]))

    message = Message(role="user", content="Look.")
    message.add_attachment(filename="pixel.png", base64=PIXEL)
    seeing, blind = (
        ScriptedModel("Seen."),
        ScriptedModel(call("size"), ".", ".", capabilities=Capabilities(media=frozenset())),
    )
    await Agent(model=seeing).run(message)
    with pytest.raises(InvalidRequest, match=r"no text form.*extra `ocr`"):
        await Agent(model=blind).run(message)
    result = await Agent(model=blind, tools=[size], send_media_to_model=False).run(message)
    assert result.execution.tool_calls[0].result == len(base64.b64decode(PIXEL))
    assert (await Agent(model=blind, enforce_provider_capabilities=False).run(message)).success
    assert [bool(request.media) for request in seeing.requests + blind.requests] == [True, False, False, False]


async def test_system_messages_reach_the_model_also_after_a_reload(store):
    thread = Thread(messages=[Message(role="system", content="Be terse."), Message(role="user", content="Hi.")])
    agent = Agent(model=(model := echo()), instructions="Be kind.", session_store=store)
    await agent.run(thread)
    await agent.run("Again.", session_id=thread.id)
    assert [request.system for request in model.requests] == ["Be kind.\n\nBe terse."] * 2


@pytest.mark.parametrize("format", FORMATS)
def test_a_history_built_by_hand_is_sent_validly_and_never_run(format):
    def made(call_id, arguments):
        calls = [{"id": call_id, "type": "function", "function": {"name": "pay", "arguments": arguments}}]
        return Message(role="assistant", content=None, tool_calls=calls)

    paid = []
    messages = [
        Message(role="assistant", content="Welcome.", tool_calls=None),
        Message(role="tool", tool_call_id="orphan", content="Lost."),
        made("call_1", '{"n": 1}'),
        Message(role="tool", tool_call_id="call_1", name="pay", content="Paid."),
        made("call_1", "{bad"),
        Message(role="tool", tool_call_id="call_1", name="pay", content="Again."),
        made("odd id/" * 9, ""),
    ]
    with MockProvider("Fine.") as mock:
        agent = Agent(model=mock.model(format), tools=[tool(lambda: paid.append(1), name="pay")])
        result = agent.run_sync(Thread(messages=messages))
    assert (mock.rejections, result.content, paid) == ([], "Fine.", [])
    assert messages[2].tool_calls[0].arguments == {"n": 1}


async def test_attachments_go_with_their_thread_from_run_to_run_and_into_a_store(store, tmp_path):
    (tmp_path / "path.txt").write_text("from a path")
    message = Message(role="user", content="Read these.")
    message.add_attachment(b"from bytes", "bytes.txt")
    message.add_attachment("test", "text.txt")
    message.add_attachment("data:text/plain,from%20a%20URL", "url.txt")
    message.add_attachment(filename="base64.txt", base64=base64.b64encode(b"from base64").decode())
    message.add_attachment(tmp_path / "path.txt")
    texts = ["from bytes", "test", "from a URL", "from base64", "from a path", "from a tool"]
    model = ScriptedModel(call("make"), *["Read."] * 4)
    tools = [tool(lambda: File("made.txt", b"from a tool"), name="make")]

    agent, thread = Agent(model=model, tools=tools), Thread(messages=[message])
    await agent.run(thread)
    await agent.run(say(thread, "Again."))
    thread.messages.pop()
    await agent.run(thread)
    await store.save(thread)
    loaded = await store.get(thread.id)
    await Agent(model=model, session_store=store).run(say(loaded, "And again."))

    for request in model.requests[1:]:
        sent = "".join(each.content for each in request.messages)
        assert [sent.count(f"\n{text}\n") for text in texts] == [1] * 6
    assert [(await file.read()).decode() for each in loaded.messages for file in each.attachments] == texts


async def test_saving_processes_pending_attachments(store):
    thread = thread_of("Look.")
    thread.messages[0].add_attachment(b"%PDF-1.7 and then nothing", "broken.pdf")
    thread.messages[0].add_attachment(b"a,b\n1,2\n", "good.csv")
    await store.save(await store.save(thread))
    found = [(file.mime_type, file.status) for file in thread.messages[0].attachments]
    assert found == [("application/pdf", "unreadable"), ("text/csv", "processed")]


@pytest.mark.slow
async def test_a_turn_writes_the_same_however_long_the_thread(store, tmp_path):
    """Counted in the database itself, by triggers, so that a rewrite counts as well as an insert."""
    agent, thread = Agent(model=ScriptedModel.answering(lambda _: "Yes."), session_store=store), Thread()
    await store.save(thread)
    with closing(sqlite3.connect(tmp_path / "data" / "treadle.db", isolation_level=None)) as db:
        tables = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        db.executescript("CREATE TABLE written (size); INSERT INTO written VALUES (0)")
        for table in tables:
            size = "+".join(f'length(quote(new."{row[1]}"))' for row in db.execute(f"PRAGMA table_info({table})"))
            for change in "INSERT", "UPDATE":
                count = f"UPDATE written SET size = size + {size}"
                db.execute(f"CREATE TRIGGER {table}_{change} AFTER {change} ON {table} BEGIN {count}; END")
        totals = []
        for turn in range(500):
            await agent.run(say(thread, "Is it?"))
            if turn % 50 == 49:
                totals += db.execute("SELECT size FROM written").fetchone()
    assert 0 < totals[-1] - totals[-2] < 1.2 * totals[0]
