import asyncio
import contextvars
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pytest
from pydantic import BaseModel

from tests.embedded.models import contents, echo, thread_of
from treadle import (
    Agent,
    AgentResult,
    ConfigurationError,
    Conflict,
    Decision,
    InvalidRequest,
    Message,
    ModelError,
    NotFound,
    StopAgentRun,
    StructuredOutputError,
    Thread,
    ToolContext,
    tool,
)
from treadle.testing import ScriptedModel, call

erase = tool(lambda: "erased", name="erase", risk="destructive")


class Ticket(BaseModel):
    due: date


def approve(result):
    return [Decision(tool_call_id=each.tool_call_id, action="approve") for each in result.run.pause.pending]


async def test_a_thread_is_updated_in_place():
    agent = Agent(model=ScriptedModel(call("ping"), "Up."), tools=[tool(lambda: "pong", name="ping")])
    thread, question = Thread(), Message(role="user", content="Up?")
    thread.add_message(question)
    result = await agent.run(thread)

    assert result.thread is thread and thread.messages[0] is question
    assert result.new_messages == thread.messages[1:] and thread.message_count == 4
    assert (result.success, result.content, result.structured_data) == (True, "Up.", None)
    (ping,) = result.execution.tool_calls
    assert (ping.tool_name, ping.arguments, ping.result, ping.error, ping.success) == ("ping", {}, "pong", None, True)
    spent = [message.metrics.get("usage", {}).get("total_tokens", 0) for message in result.new_messages]
    assert result.execution.total_tokens == sum(spent) and result.execution.duration_ms > 0
    assert [event.type for event in result.execution.events][-1] == "execution_complete"


def test_a_result_can_be_built_by_position():
    result = AgentResult(Thread(), [], "Hi.", None, 2, [])
    assert (result.content, result.validation_retries, result.retry_history, result.success) == ("Hi.", 2, [], True)


async def test_a_failed_run_is_a_result_and_its_thread_keeps_what_was_done():
    model = ScriptedModel(call("erase"), ModelError("No.", "provider_rejected"))
    result = await Agent(model=model, tools=[erase], tool_policy={"erase": "allow"}).run(thread := thread_of("Go."))
    assert (result.success, result.run.error.message, contents(thread)) == (False, "No.", ["Go.", "", "erased"])


async def test_a_response_type_is_for_one_run():
    agent = Agent(model=ScriptedModel('{"due": "2027-01-02"}', *["Soon."] * 5))
    assert (await agent.run("When?", response_type=Ticket)).structured_data == Ticket(due=date(2027, 1, 2))
    assert (await agent.run("When?")).content == "Soon."
    with pytest.raises(StructuredOutputError) as raised:
        await agent.run(thread := thread_of("When?"), response_type=Ticket)
    assert "4 attempts" in raised.value.message and contents(thread)[-1] == raised.value.last_response == "Soon."


async def test_a_pipeline_and_an_input_schema_may_be_for_one_run():
    agent = Agent(model=echo())
    options = {"output_model": ScriptedModel("Refined."), "parser_model": ScriptedModel("Parsed.")}
    assert (await agent.run("Draft.", **options)).content == "Parsed."
    with pytest.raises(InvalidRequest, match="due"):
        await agent.run({}, input_schema=Ticket)
    answered = (await agent.run("{}")).thread
    with pytest.raises(InvalidRequest, match="due"):
        await agent.run(answered, input_schema=Ticket)
    with pytest.raises(TypeError, match="no option 'max_rounds'"):
        await agent.run("Hi.", max_rounds=3)


class Legacy:
    def dict(self):
        return {"old": True}


@pytest.mark.parametrize(
    ("asked", "sent"),
    [
        ({"on": date(2027, 1, 2)}, '{"on":"2027-01-02"}'),
        ([], "[]"),
        (Ticket(due=date(2027, 1, 2)), '{"due":"2027-01-02"}'),
        (Legacy(), '{"old":true}'),
        (Message(role="user", content="Hi."), "Hi."),
        ("a\0\ud800", "a\0\ufffd"),
        ({"\ud800": "\udfff"}, '{"\ufffd":"\ufffd"}'),
    ],
    ids=["dict", "list", "model", "model-like", "message", "surrogate", "surrogate key"],
)
def test_input_takes_many_forms(asked, sent):
    assert Agent(model=echo()).run_sync(asked).content == sent


@pytest.mark.parametrize(
    ("asked", "options", "cause"),
    [
        (None, {}, "Run an agent on"),
        (Thread(), {}, "nothing to answer"),
        (object(), {}, "cannot be written as JSON"),
        ({"file": b"x"}, {}, "holds bytes"),
        ("Hi.", {"metadata": {"lock": object()}}, "metadata cannot be written"),
        ("Hi.", {"metadata": ["x"]}, "metadata is a dict"),
        (Message(role="user", content="Hi.", metadata={"x": object()}), {}, "metadata cannot be written"),
        ("Hi.", {"user_id": 7}, "user_id is a string"),
        ("Hi.", {"session_id": "\ud800"}, "session_id is a string"),
        (Thread(), {"session_id": "other"}, "not both"),
        (Thread(user_id="a"), {"user_id": "b"}, "belongs to user 'a'"),
        ("Hi.", {"client_tools": [{"name": "a b"}]}, "client_tools"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_before_any_model_call(asked, options, cause):
    with pytest.raises(InvalidRequest, match=cause):
        Agent(model=ScriptedModel()).run_sync(asked, **options)


def test_surrogates_anywhere_never_leave_a_run_stuck():
    thread = thread_of("\ud800", "\udfff", title="\ud800", metadata={"\ud800": date(2027, 1, 2)})
    thread.add_message(Message(role="system", content="\ud800"))
    model = ScriptedModel(call("erase"), "Fine.")
    agent = Agent(model=model, tools=[erase], instructions="\ud800", debug_mode=True, debug_logger=len)
    paused = agent.run_sync(thread, metadata={"\ud800": "\ud800"})
    denial = {"tool_call_id": paused.run.pause.pending[0].tool_call_id, "action": "deny", "reason": "\ud800"}
    assert agent.continue_run_sync(paused, [denial], message="\ud800").content == "Fine."


def test_a_missing_key_is_named_before_anything_is_stored(monkeypatch):
    monkeypatch.delenv("ANTHROPIC_BASE_URL")
    with pytest.raises(ConfigurationError, match="ANTHROPIC_API_KEY"):
        Agent(model="anthropic:claude-sonnet-5-6").run_sync("Hi.")


def test_a_model_is_prepared_and_closed_with_its_loop():
    steps = []

    class Careful(ScriptedModel):
        async def prepare(self):
            steps.append("prepared")

        async def aclose(self):
            steps.append("closed")

    agent = Agent(model=Careful(lambda _: steps.append("called") or "Hi."))
    asyncio.run(agent.run("Hi."))
    assert steps == ["prepared", "called", "closed"]


async def test_async_tools_run_on_the_callers_loop_with_its_context():
    request_id, seen = contextvars.ContextVar("request_id"), []

    async def look() -> None:
        seen.append((asyncio.get_running_loop(), request_id.get(None)))

    agent = Agent(model=ScriptedModel(call("look"), "."), tools=[look])
    request_id.set(7)
    await agent.run("Look.")
    assert seen == [(asyncio.get_running_loop(), 7)]


async def test_run_sync_works_inside_a_loop_and_from_many_threads():
    agent = Agent(model=echo())
    assert [(await agent.run("a")).content, agent.run_sync("b").content] == ["a", "b"]
    with ThreadPoolExecutor(8) as pool:
        assert [result.content for result in pool.map(agent.run_sync, "cdefghij")] == list("cdefghij")
        own_loops = pool.map(lambda text: asyncio.run(agent.run(text)), "klmn")
        assert [result.content for result in own_loops] == list("klmn")


async def test_run_sync_works_while_the_loop_that_it_blocks_has_runs_of_its_own():
    agent = Agent(model=echo())
    await agent.run("Warm.")
    others = [asyncio.create_task(agent.run(str(n))) for n in range(5)]
    for _ in range(20):
        await asyncio.sleep(0)
        assert agent.run_sync("Blocking.").content == "Blocking."
    assert [(await task).content for task in others] == list("01234")


def consulting(kind):
    expert = Agent(name="expert", model=echo())

    async def awaiting() -> str:
        return (await expert.run("inner")).content

    async def blocking() -> str:
        return expert.run_sync("inner").content

    functions = {"awaiting": awaiting, "blocking": blocking, "sync": lambda: expert.run_sync("inner").content}
    model = ScriptedModel(call("consult"), lambda request: request.messages[-1].content)
    return Agent(model=model, tools=[tool(functions[kind], name="consult")])


@pytest.mark.parametrize("kind", ["awaiting", "blocking", "sync"])
def test_a_tool_may_run_another_agent(serve, kind):
    assert consulting(kind).run_sync("outer").content == "inner"
    assert serve(consulting(kind)).run("outer")["content"] == "inner"


def test_a_session_remembers_across_loops_and_is_its_users_own():
    def whoami(ctx: ToolContext) -> str:
        return f"{ctx.user_id} in {ctx.thread_id}"

    agent = Agent(model=echo())
    agent.run_sync("a", session_id="remembered", user_id="one")
    result = asyncio.run(agent.run("b", session_id="remembered", user_id="one"))
    assert (contents(result.thread), result.run.user_id) == (["a", "a", "b", "a|b"], "one")
    assert agent.run_sync("c", session_id="remembered", user_id="two").content == "c"
    asking = Agent(model=ScriptedModel(call("whoami"), "."), tools=[whoami])
    assert asking.run_sync("?", session_id="s", user_id="u").execution.tool_calls[0].result == "u in s"


def test_a_paused_run_is_continued_by_id_with_its_type_and_owner():
    agent = Agent(model=ScriptedModel(call("erase"), '{"due": "2027-01-02"}'), tools=[erase])
    paused = asyncio.run(agent.run("Go.", user_id="one", response_type=Ticket))
    run_id, decisions = paused.run.id, approve(paused)
    del paused
    Agent(model=echo()).run_sync("Tidies up what nobody holds.")
    with pytest.raises(NotFound):
        agent.continue_run_sync(run_id, decisions, user_id="two")
    with pytest.raises(InvalidRequest, match="cannot continue"):
        Agent(name="other").continue_run_sync(run_id, decisions)
    result = agent.continue_run_sync(run_id, decisions)
    assert (result.structured_data, len(result.thread.messages)) == (Ticket(due=date(2027, 1, 2)), 4)


async def test_a_continuation_streams_only_what_is_new():
    agent = Agent(model=ScriptedModel(call("erase"), "Gone."), tools=[erase])
    paused = await agent.run(thread := thread_of("Go."))
    kinds = [event.type async for event in agent.continue_stream(paused, approve(paused))]
    assert (kinds[0], kinds[-1], contents(thread)[-1]) == ("execution_resumed", "execution_complete", "Gone.")


async def test_a_new_message_lifts_a_pause_unless_a_decision_is_awaited():
    def stop() -> None:
        raise StopAgentRun("Your turn.")

    agent = Agent(model=ScriptedModel(call("stop"), call("erase")), tools=[stop, erase])
    await agent.run(thread := thread_of("One."))
    thread.add_message(Message(role="user", content="Two."))
    paused = await agent.run(thread)
    with pytest.raises(Conflict, match="waits for a decision"):
        await agent.run(thread)
    assert [await agent.cancel_run(run) for run in (paused, paused, "run_unknown")] == [True, False, False]
    assert thread.active_run_id is None and "cancelled" in thread.messages[-1].content


async def test_cancelling_the_caller_cancels_the_run():
    entered = asyncio.Event()

    async def slow() -> None:
        entered.set()
        await asyncio.Event().wait()

    agent = Agent(model=ScriptedModel(call("slow"), "Hello."), tools=[slow])
    caller = asyncio.create_task(agent.run(thread := thread_of("Go.")))
    await entered.wait()
    with pytest.raises(Conflict, match="under way"):
        await agent.run(thread)
    caller.cancel()
    with pytest.raises(asyncio.CancelledError):
        await caller
    assert thread.active_run_id is None and "cancelled" in thread.messages[-1].content
    assert (await agent.run(thread)).content == "Hello."


async def test_a_caller_may_be_cancelled_at_any_moment():
    agent, thread = Agent(model=ScriptedModel.answering(lambda _: "a b c", delay=0.002)), Thread()
    for wait in range(25):
        thread.add_message(Message(role="user", content=f"Turn {wait}"))
        caller = asyncio.create_task(agent.run(thread))
        await asyncio.sleep(wait / 1500)
        caller.cancel()
        await asyncio.wait([caller])
        assert caller.cancelled() or caller.result().success
    result = await agent.run(thread)
    assert result.content == "a b c"
    assert [each.content for each in thread.messages if each.role == "user"] == [f"Turn {n}" for n in range(25)]


async def test_leaving_a_stream_cancels_the_run():
    agent, thread = Agent(model=ScriptedModel("word " * 5000, "Hello.", delay=0.01)), thread_of("Go.")
    async for event in agent.stream(thread):
        if event.type == "llm_stream_chunk":
            break
    thread.add_message(Message(role="user", content="hi"))
    async for event in agent.stream(thread):
        if event.type == "execution_complete":
            break
    assert [(each.role, each.status) for each in thread.messages[1:3]] == [
        ("assistant", "incomplete"),
        ("user", "complete"),
    ]
    assert contents(thread)[-1] == "Hello."


@pytest.mark.parametrize("debug_mode", [False, True])
def test_a_response_is_printed_for_a_person(capsys, debug_mode):
    model = ScriptedModel(call("ping"), "Up \x1b[2J\x9b now.")
    agent = Agent(model=model, tools=[tool(lambda: "pong", name="ping")], debug_mode=debug_mode, debug_logger=len)
    assert agent.print_response("Up?").success
    lines = capsys.readouterr().out.splitlines()
    expected = ["-> ping {}", '<- ping "pong"', "Up \\u001b[2J\\u009b now."]
    assert [line for line in lines if line in expected] == expected
    assert any(line.startswith("llm_response") for line in lines) == debug_mode == (lines != expected)


def test_a_response_is_printed_as_json_lines(capsys):
    Agent(model=echo()).print_response("a\x9b\u2028b", event_format="json")
    events = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert (events[0]["type"], events[-1]["data"]["content"]) == ("execution_start", "a\x9b\u2028b")
