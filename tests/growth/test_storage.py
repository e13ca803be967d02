"""What a run stores, and how often."""

import asyncio
import random
import string

import pytest
from pydantic import BaseModel

from tests.support.servers import wait_until
from tests.support.service import ok, refused
from treadle import Agent, ToolContext, tool
from treadle.testing import ScriptedModel, call

from .stored import copies, rows, sizes

KEY = "a-service-key-for-the-tests"


def words(count):
    rng = random.Random(0)
    return " ".join("".join(rng.choices(string.ascii_lowercase, k=rng.randint(1, 8))) for _ in range(count))


def wait_for_pruning(url):
    wait_until(lambda: not any(row.prune_after for row in rows(url)["runs"]), "pruning")


def as_sent(events):
    return [vars(event) for event in events]


@pytest.mark.parametrize("delay", [0, pytest.param(0.02, marks=pytest.mark.slow)])
def test_a_chat_of_200_words(serve, database_url, delay):
    api = serve(Agent(model=ScriptedModel(words(200), delay=delay)))
    before = sizes(database_url).total()
    run_id = (sent := api.streamed("Tell me a story, please."))[0].run_id
    assert sizes(database_url).total() - before <= 12_000
    assert len(sent) > 200
    assert as_sent(api.events(run_id)) == as_sent(sent)
    assert as_sent(api.events(run_id, after=sent[99].id)) == as_sent(sent[100:])


def test_a_chat_of_200_words_after_pruning(serve, database_url):
    api = serve(Agent(model=ScriptedModel(words(200))), chunk_retention_seconds=0.1)
    before = sizes(database_url).total()
    sent = api.streamed("Tell me a story, please.")
    wait_for_pruning(database_url)
    assert sizes(database_url).total() - before <= 4000
    lasting = [event for event in sent if event.type != "llm_stream_chunk"]
    assert as_sent(api.events(sent[0].run_id)) == as_sent(lasting)


def test_progress_is_coalesced_and_pruned(serve, url):
    @tool
    async def count(ctx: ToolContext) -> str:
        """Count."""
        for done in range(1, 100_001):
            ctx.progress(done, 100_000)
            if done % 10_000 == 0:
                await asyncio.sleep(0)
        return "Counted."

    api = serve(Agent(model=ScriptedModel(call("count"), "Done."), tools=[count]), database_url=url)
    sent = api.streamed("Count.")
    reports = [event.data["progress"] for event in sent if event.type == "tool_progress"]
    assert (reports[:3], reports[-1], sorted(reports)) == ([1, 2, 3], 100_000, reports)
    assert len(reports) <= 130
    assert [event.type for event in sent if event.type.startswith("tool_")][-1] == "tool_result"
    assert as_sent(api.events(sent[0].run_id)) == as_sent(sent)
    assert sizes(url).total() < 12_000


def test_old_progress_is_dropped(serve, database_url):
    @tool
    def count(ctx: ToolContext) -> str:
        """Count."""
        ctx.progress(1, message="HALFWAY")
        return "Counted."

    api = serve(Agent(model=ScriptedModel(call("count"), "Done."), tools=[count]), chunk_retention_seconds=0.1)
    assert "tool_progress" in [event.type for event in api.streamed("Count.")]
    wait_for_pruning(database_url)
    assert not copies(database_url, "HALFWAY")


class Order(BaseModel):
    note: str


def marked(name):
    return f"{'Some words ahead of it, to keep it out of the title. ' * 2}MARKED-{name}."


def test_each_message_is_stored_once(serve, database_url):
    @tool(risk="destructive")
    def refund() -> str:
        """Refund."""
        return marked("result")

    @tool
    def look() -> dict:
        """Look."""
        return {"found": marked("json")}

    model = ScriptedModel([call("refund"), call("look")], marked("answer"), "Next.", "Noted.")
    agents = Agent(name="desk", model=model, tools=[refund, look]), Agent(name="form", model=model, input_schema=Order)
    api = serve(*agents, chunk_retention_seconds=0.1)
    paused = api.run(marked("question"), "chat", agent="desk")["run"]
    assert copies(database_url, "MARKED-question") == {"messages": 1}

    api.start(marked("steered"), "chat", agent="desk", on_conflict="steer")
    queued = api.start(marked("queued"), "chat", agent="desk", on_conflict="enqueue")
    approval = {"tool_call_id": paused["pause"]["pending"][0]["tool_call_id"], "action": "approve"}
    assert ok(api.decide(paused["id"], approval, message=marked("continued")))["content"] == marked("answer")
    assert api.result(queued["id"])["run"]["input"] == marked("queued")
    given = {"note": marked("input")}
    run = api.run(None, "chat", agent="form", input=given)["run"]
    assert run["input"] == api.events(run["id"])[0].data["run"]["input"] == given

    wait_for_pruning(database_url)  # until then, chunks repeat an answer
    names = "question", "steered", "queued", "continued", "result", "json", "answer", "input"
    found = {name: copies(database_url, f"MARKED-{name}") for name in names}
    assert found == {name: {"messages": 1} for name in names}


def test_text_counts_toward_stored_bytes(serve, database_url):
    agent = Agent(model=ScriptedModel.answering(lambda _: "y" * 4000))
    api = serve(agent, api_keys=[KEY], user_max_stored_bytes=20_000)
    api.headers.update({"Authorization": f"Bearer {KEY}", "X-User-Id": "ann"})
    answer = api.run("x" * 4000, "chat")["new_messages"][0]
    forks = [ok(api.post("/threads/chat/fork"), 201)["id"] for _ in range(10)]  # which store no text
    api.run(None, "chat", replace_from=answer["id"])
    ok(api.post("/threads/chat/messages", json={"content": "z" * 4000}), 201)
    stored = rows(database_url)
    assert sum(row.text_bytes for row in stored["threads"]) == sum(len(row.body) for row in stored["messages"])

    more = {"content": "z" * 4000}
    refused(api.post_run(more, "chat"), 413, "storage_limit")
    refused(api.post("/threads/chat/messages", json=more), 413, "storage_limit")
    refused(api.post("/threads", json={"messages": [more]}), 413, "storage_limit")
    refused(api.post("/attachments", files={"file": ("notes.txt", b"z" * 4000)}), 413, "storage_limit")
    api.run(more, headers={"X-User-Id": "bob"})

    ok(api.delete("/threads/chat"), 204)  # the forks keep its first two messages
    refused(api.post_run("z" * 12_000, forks[0]), 413, "storage_limit")
    api.run(more, forks[0])


def test_a_limit_on_bytes_adds_no_statement_to_a_run(serve, url, work):
    def statements(limit):
        agent = Agent(model=ScriptedModel.answering(lambda _: "Hello."))
        api = serve(agent, database_url=url, api_keys=[KEY], user_max_stored_bytes=limit)
        api.headers.update({"Authorization": f"Bearer {KEY}", "X-User-Id": "ann"})
        api.run("Hi.")
        work.reset()
        api.run("Hi.")
        return sum(
            "treadle_owners" in each or "treadle_attachments" in each or "sum(treadle_threads" in each
            for each in work.statements
        )

    assert statements(10**6) == statements(0) == 1
