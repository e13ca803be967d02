"""Starting runs and following them, on every database."""

import asyncio
import threading
from itertools import islice

import pytest

from tests.support.service import ok, refused, text_of, types
from treadle import Agent, ModelError, Reply, ToolError, tool
from treadle.testing import ScriptedModel, call

pytestmark = pytest.mark.usefixtures("database_url")

LONG = " ".join(f"word{n}" for n in range(200))


@tool(risk="read_only")
async def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def adder(request):
    last = request.messages[-1]
    return f"It is {last.content}." if last.role == "tool" else call("add", a=2, b=3)


def test_a_streamed_run_tells_each_step_and_stores_it(serve):
    api = serve(Agent(model=ScriptedModel.answering(adder), tools=[add]))
    events = api.streamed("2 + 3?", "sums")

    assert types(events) == [
        *("execution_start", "message_created"),
        *("iteration_start", "llm_request", "llm_response", "message_created"),
        *("tool_selected", "tool_executing", "tool_result", "message_created"),
        *("iteration_start", "llm_request", *["llm_stream_chunk"] * 3, "llm_response", "message_created"),
        "execution_complete",
    ]
    assert text_of(events) == events[-1].data["content"] == "It is 5."
    run, messages = events[-1].data["run"], api.messages("sums")
    assert (run["status"], run["stop_reason"], run["total_tool_calls"]) == ("completed", "end_turn", 1)
    assert run == ok(api.get(f"/runs/{run['id']}")) == ok(api.get("/threads/sums/runs"))["data"][0]
    assert messages == [event.data["message"] for event in events if event.type == "message_created"]
    assert run["usage"]["total_tokens"] == sum(m["metrics"]["usage"]["total_tokens"] for m in messages[1::2]) > 0
    thread = ok(api.get("/threads/sums"))
    assert (thread["message_count"], thread["active_run_id"], thread["title"]) == (4, None, "2 + 3?")
    [day] = ok(api.get("/usage"))["data"]
    assert (day["runs"], day["total_tokens"]) == (1, run["usage"]["total_tokens"])


def test_blocking_and_background_runs_give_the_same_result(serve):
    api = serve(Agent(model=ScriptedModel.answering(adder), tools=[add]))
    response = api.post_run("2 + 3?")
    assert response.headers["location"] == f"/runs/{response.headers['x-run-id']}"

    for result in (ok(response), api.result(api.start("2 + 3?")["id"])):
        assert (result["content"], result["success"]) == ("It is 5.", True)
        assert [message["role"] for message in result["new_messages"]] == ["assistant", "tool", "assistant"]
        [summary] = result["execution"]["tool_calls"]
        assert (summary["arguments"], summary["result"], summary["success"]) == ({"a": 2, "b": 3}, 5, True)
        told = [event["type"] for event in result["execution"]["events"]]
        assert told[-1] == "execution_complete"
        assert "llm_stream_chunk" not in told


def test_a_client_that_drops_after_any_event_gets_exactly_the_rest(serve):
    model = ScriptedModel.answering(adder, delay=0.01)
    api = serve(Agent(model=model, tools=[add]))
    expected = types(api.streamed("2 + 3?"))

    for count in range(1, len(expected) + 1):
        with api.streaming("2 + 3?") as events:
            seen = list(islice(events, count))
        whole = seen + api.events(seen[0].run_id, after=seen[-1].id)
        assert types(whole) == expected
        assert whole == api.events(seen[0].run_id)
    assert len(model.requests) == 2 * (len(expected) + 1)
    assert api.get(f"/runs/{whole[0].run_id}/events", params={"after": whole[-1].id}).status_code == 204


def test_a_reader_far_behind_a_long_run_misses_nothing(serve):
    gate = threading.Event()

    async def last_words(_request):
        await asyncio.to_thread(gate.wait)
        return "End."

    text = "word " * 3000
    api = serve(Agent(model=ScriptedModel(Reply(text, [call("add", a=1, b=1)]), last_words), tools=[add]))
    with api.streaming("Go") as events:
        run_id = next(event for event in events if event.type == "tool_result").run_id
    threading.Timer(0.2, gate.set).start()
    assert text_of(api.events(run_id)) == text + "End."


def test_cancel_keeps_the_text_that_was_seen_and_counts_it(serve):
    api = serve(Agent(model=ScriptedModel(LONG, "Hello.", delay=0.02)))
    with api.streaming("Talk", "t") as events:
        seen = list(islice(events, 24))
        run = ok(api.post(f"/runs/{seen[0].run_id}/cancel"))
        seen += events

    assert run["status"] == "cancelled"
    assert run == ok(api.post(f"/runs/{run['id']}/cancel"))
    kept = api.messages("t")[-1]
    assert (kept["status"], kept["content"]) == ("incomplete", text_of(seen))
    assert LONG.startswith(kept["content"])
    assert run["usage"]["estimated"]
    assert run["usage"]["completion_tokens"] > 0
    assert types(seen).count("execution_complete") == 1
    assert api.run("hi", "t")["content"] == "Hello."


def test_cancel_during_a_slow_tool_answers_every_call(serve):
    @tool
    async def slow() -> None:
        await asyncio.sleep(60)

    model = ScriptedModel([call("add", a=1, b=2), call("slow"), call("add", a=0, b=0)], "Hello.")
    api = serve(Agent(model=model, tools=[add, slow]))
    with api.streaming("Go", "t") as events:
        busy = next(e for e in events if e.type == "tool_executing" and e.data["tool_name"] == "slow")
        assert busy.run_id in refused(api.post_run("Another", "t"), 409, "thread_busy")
        refused(api.post("/threads/t/messages", json={"content": "Another"}), 409, "thread_busy")
        ok(api.post(f"/runs/{busy.run_id}/cancel"))

    assert api.run("hi", "t")["content"] == "Hello."
    _, _, done, cut, never, _ = model.requests[-1].messages
    assert done.content == "3"
    assert "unknown" in cut.content
    assert "before this call" in never.content


def test_a_failed_attempt_is_discarded_and_a_failed_run_keeps_its_results(serve):
    @tool
    def refund() -> str:
        return "refunded"

    @tool
    def closed() -> str:
        raise ToolError("The shop is closed.")

    model = ScriptedModel(
        ModelError("Busy", wait=0.01),
        [call("refund"), call("closed")],
        ModelError("Wrong key", "provider_auth"),
        "Fine.",
    )
    api = serve(Agent(model=model, tools=[refund, closed]))
    result = api.run("Refund", "t")

    assert not result["success"]
    assert result["run"]["error"] == {"code": "provider_auth", "message": "Wrong key", "retryable": False}
    assert [m["content"] for m in api.messages("t")] == ["Refund", "", "refunded", "The shop is closed."]
    assert [event["type"] for event in result["execution"]["events"]][-2:] == ["execution_error", "execution_complete"]
    assert api.run(thread="t")["content"] == "Fine."


def test_an_approval_pauses_and_its_tool_runs_once(serve):
    refunded = []

    @tool(risk="destructive")
    def refund(order: int) -> str:
        refunded.append(order)
        return "done"

    api = serve(Agent(model=ScriptedModel(call("refund", order=7), "Refunded."), tools=[refund]))
    run = api.run("Refund 7")["run"]
    assert (run["status"], refunded) == ("paused", [])
    approval = {"tool_call_id": run["pause"]["pending"][0]["tool_call_id"], "action": "approve"}

    assert ok(api.decide(run["id"], approval))["content"] == "Refunded."
    refused(api.decide(run["id"], approval), 409, "already_decided")
    assert refunded == [7]


def test_awkward_text_is_stored_and_streamed_whole(serve):
    awkward = "nul \0, lines \u2028\u2029\x85, quote ' \" %s \\ 😀"

    @tool(risk="read_only")
    def echo() -> dict:
        return {awkward: awkward + "\ud800"}

    api = serve(Agent(model=ScriptedModel(call("echo"), awkward), tools=[echo]))
    events = api.streamed({"content": awkward, "metadata": {awkward: 10**30}}, "t", metadata={awkward: awkward})

    assert text_of(events) == awkward
    assert next(e for e in events if e.type == "tool_result").data["result"] == {awkward: awkward + "\ufffd"}
    assert events == api.events(events[0].run_id)
    assert api.messages("t")[0]["metadata"] == {awkward: 10**30}
    lone = api.post("/threads/t/runs", content=rb'{"message": "\ud800"}', headers={"content-type": "application/json"})
    refused(lone, 422, "invalid_json")


def test_results_larger_than_a_database_takes_at_once_are_kept(serve, database_url):
    @tool(risk="read_only")
    async def dump(megabytes: int) -> str:
        return "line 'one'\n" * (megabytes * 2**20 // 11)

    sizes = [5, 5, 17]
    api = serve(Agent(model=ScriptedModel([call("dump", megabytes=size) for size in sizes], "Done."), tools=[dump]))
    path = f"/runs/{api.run('Go.')['run']['id']}/messages"
    results = [ok(api.get(path, params={"cursor": before}))["data"][0] for before in (2, 3, 4)]
    kept = [api.get(each["attachments"][0]["url"]).text if each["attachments"] else each["content"] for each in results]
    assert [text.count("line 'one'\n") for text in kept] == [size * 2**20 // 11 for size in sizes]
