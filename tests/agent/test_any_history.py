"""Whatever happens in a run, every provider accepts the thread's next request."""

import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.agent.drivers import decide
from tests.summaries.talk import history as long_history
from tests.summaries.talk import settled, summary_of, thread_of
from tests.support.mock_provider import FORMATS, Cut, Fail, MockProvider
from tests.support.service import ok, serving
from treadle import (
    Agent,
    Reply,
    RetryAgentRun,
    Settings,
    StopAgentRun,
    StructuredOutputError,
    ThreadStore,
    ToolCall,
    create_app,
    tool,
)
from treadle.embedded.loops import wait_for
from treadle.testing import call


def raising(error):
    def fail() -> None:
        raise error

    return tool(fail, name=type(error).__name__)


@tool(timeout=0.03)
async def hang() -> None:
    await asyncio.Event().wait()


TOOLS = [
    tool(lambda: {"n": 1}, name="db.read", risk="read_only"),
    tool(lambda: "", name="write"),
    tool(lambda: "x" * 3000, name="dump"),
    tool(lambda: None, name="erase", risk="destructive"),
    tool(lambda: "shown", name="show", attributes={"type": "interrupt"}),
    hang,
    *map(raising, (KeyError(), RetryAgentRun("Again."), StopAgentRun("Wait."))),
]

a_call = st.sampled_from(
    [
        *(call(each.name) for each in TOOLS),
        call("unknown"),
        call("pick"),
        call("write", wrong=1),
        call("write", wrong={"$ref": 0}),
        ToolCall(name="write", arguments='{"cut": "of'),
        call("agent.member.helper", task="Help."),
        call("agent.answer", n=1),
        call("agent.terminate", reason="done", summary=""),
    ]
)
replies = st.builds(
    Reply,
    text=st.sampled_from(["", " ", "A few words here."]),
    reasoning=st.sampled_from(["", "Let me think."]),
    finish=st.sampled_from(["stop", "stop", "stop", "length", "refusal"]),
    tool_calls=st.lists(a_call, max_size=4),
)
turns = st.fixed_dictionaries(
    {
        "steps": st.lists(st.one_of(replies, replies, replies, st.sampled_from([Fail(400), Cut()])), max_size=4),
        "cancel_at": st.none() | st.integers(1, 25),
        "decisions": st.lists(st.sampled_from(["accept", "deny"]), max_size=3),
        "options": st.fixed_dictionaries(
            {},
            optional={
                "max_iterations": st.integers(1, 2),
                "tool_call_limit": st.integers(0, 3),
                "max_total_tokens": st.integers(1, 200),
                "max_duration": st.just(0.02),
                "output_schema": st.just({"type": "object"}),
            },
        ),
    }
)


def play(driver, turn):
    options = {"client_tools": [{"name": "pick"}], **turn["options"]}
    for number, event in enumerate(driver.stream("Do it.", **options)):
        if number == turn["cancel_at"]:
            driver.agent.cancel_run_sync(event["run_id"])
    result = event["data"]
    for choice in turn["decisions"]:
        if turn["cancel_at"] is None and (pause := result["run"]["pause"]):
            decisions = [
                decide(each, "deny" if choice == "deny" else {"approval": "approve"}.get(each["kind"], "result"))
                for each in pause["pending"][-1:]
            ]
            try:
                result = driver.resume(result, *decisions, message="Also this." if choice == "deny" else None)
            except StructuredOutputError:
                return
    assert (result["run"]["error"] or {}).get("code") != "internal_error"
    driver.agent.cancel_run_sync(result["run"]["id"])


@pytest.fixture(scope="module")
def mock():
    with MockProvider() as mock:
        yield mock


@pytest.mark.parametrize("format", FORMATS)
@settings(max_examples=12)
@given(
    history=st.lists(turns, min_size=1, max_size=3),
    window=st.sampled_from([1, 2, 3, 5, 8, 200]),
    context_chars=st.sampled_from([None, 1500]),
    flags=st.fixed_dictionaries({"autoresearch": st.booleans(), "strict_dependency_mode": st.booleans()}),
    then=st.sampled_from(FORMATS),
)
def test_the_next_request_is_always_accepted(in_process, mock, format, history, window, context_chars, flags, then):
    shared = {"model": mock.model(format), "tools": TOOLS, "model_retries": 0}
    team = {"mode": "orchestration", "members": {"helper": Agent(name="helper", **shared)}}
    driver = in_process(max_history_messages=window, max_iterations=4, **shared, **team, **flags)
    mock.context_chars = context_chars
    mock.rejections.clear()
    for turn in history:
        steps = iter(turn["steps"])
        mock.default = lambda _, steps=steps: next(steps, '{"n": 1}')
        play(driver, turn)

        mock.default = "Hello."
        for model in dict.fromkeys([format, then]):
            assert driver.run("hi", model=mock.model(model), max_iterations=1)["content"] == "Hello."
        assert not mock.rejections

    stored = driver.messages()
    made = [each["id"] for message in stored for each in message["tool_calls"]]
    assert sorted(made) == sorted(message["tool_call_id"] for message in stored if message["role"] == "tool")


# With summaries, forks and crashes


summary_steps = st.sampled_from(["All is well.", "All is well.", " ", Fail(400), Cut(), Reply("Half", finish="length")])
long_turns = st.fixed_dictionaries(
    {
        "steps": st.lists(replies, max_size=3),
        "summary": summary_steps,
        "crash_at": st.none() | st.integers(1, 20),
        "fork_at": st.none() | st.floats(0, 1),
    }
)


def until_crash(agent, thread_id, crash_at):
    """The program's loop ends under the run and under any summary that is being made."""

    async def follow(seen):
        async for _ in agent.stream("Do it. " * 40, session_id=thread_id):
            seen.put_nowait(True)

    async def program():
        run = asyncio.create_task(follow(seen := asyncio.Queue()))
        run.add_done_callback(lambda _: seen.put_nowait(False))
        for _ in range(crash_at):
            if not await seen.get():
                break

    asyncio.run(program())


@settings(max_examples=6)
@given(
    format=st.sampled_from(FORMATS),
    history=st.lists(long_turns, min_size=2, max_size=4),
    context_chars=st.sampled_from([2000, 5000]),
)
def test_it_is_accepted_after_summaries_forks_and_crashes(served_and_stored, mock, format, history, context_chars):
    api, store = served_and_stored
    options = {"tools": TOOLS[:3], "model_retries": 0, "max_iterations": 3, "session_store": store}
    agent = Agent(model=mock.model(format), **options)
    mock.context_chars = context_chars
    mock.rejections.clear()

    def answering(steps, summary):
        return lambda request: summary if request.system.startswith("Write a summary") else next(steps, "Hello.")

    thread = thread_of(api, long_history(100, words=10))
    for turn in history:
        mock.default = answering(iter(turn["steps"]), turn["summary"])
        if turn["crash_at"]:
            until_crash(agent, thread, turn["crash_at"])
        else:
            agent.run_sync("Do it. " * 40, session_id=thread)
        if turn["fork_at"] is not None:
            stored = api.messages(thread)
            before = stored[int(turn["fork_at"] ** 0.1 * (len(stored) - 1))]["id"]
            thread = ok(api.post(f"/threads/{thread}/fork", json={"before_message_id": before}), 201)["id"]
        mock.default = answering(iter(()), "All is well.")
        assert agent.run_sync("hi", session_id=thread).content == "Hello."
        settled(api, thread)
        assert not mock.rejections

    stored = api.messages(thread)
    made = [each["id"] for message in stored for each in message["tool_calls"]]
    assert sorted(made) == sorted(message["tool_call_id"] for message in stored if message["role"] == "tool")
    assert summary_of(api, thread)["text"] in (None, "All is well.")


@pytest.fixture(scope="module")
def served_and_stored(tmp_path_factory):
    """A server that forks the threads on which a Python program runs its agent."""
    chosen = Settings(data_dir=tmp_path_factory.mktemp("shared"), _env_file=None)
    store = ThreadStore(settings=chosen)
    with serving(create_app([Agent(name="other", model="openai-chat:unused")], settings=chosen)) as api:
        yield api, store
    wait_for(store.aclose())
