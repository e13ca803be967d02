import asyncio
from contextlib import suppress

import pytest

from tests.agent.drivers import Refused, decide, of_type, outcomes, pending
from treadle import ModelError, Reply, Usage, tool
from treadle.testing import ScriptedModel, call

ping = tool(lambda: "pong", name="ping")


def tireless(request):
    return [call("ping"), call("ping")] if request.allow_tool_calls else "So far, pong."


def test_the_iteration_limit_ends_with_a_closing_call(use):
    model = ScriptedModel.answering(tireless)
    result = use(model=model, tools=[ping]).run()
    assert (result["content"], result["run"]["stop_reason"]) == ("So far, pong.", "iteration_limit")
    assert of_type(result["execution"]["events"], "iteration_limit") == [{"iterations_used": 10}]
    assert len(model.requests) == 11


def test_calls_in_the_closing_reply_are_dropped(use):
    model = ScriptedModel.answering(lambda _: Reply("More!", tool_calls=[call("ping")]))
    result = use(model=model, tools=[ping]).run(max_iterations=1)
    assert (outcomes(result), result["content"]) == (["pong"], "More!")


def test_the_call_limit_is_hard_and_counts_across_pauses(use):
    driver = use(model=ScriptedModel.answering(tireless), tools=[ping], tool_policy={"ping": "ask"}, tool_call_limit=3)
    result = driver.run()
    while result["run"]["status"] == "paused":
        result = driver.resume(result, *map(decide, pending(result)))
    assert outcomes(result) == ["pong"] * 3 + ["Not run: the limit of 3 tool calls is reached."]
    assert (result["run"]["stop_reason"], result["run"]["total_tool_calls"]) == ("tool_call_limit", 3)


def test_nothing_runs_past_the_token_limit(use):
    model = ScriptedModel.answering(lambda _: Reply(tool_calls=[call("ping")], usage=Usage(total_tokens=60)))
    result = use(model=model, tools=[ping]).run(max_total_tokens=100)
    assert outcomes(result) == ["pong", "Not run: the run has reached its token limit."]
    assert (result["run"]["stop_reason"], len(model.requests)) == ("token_limit", 2)


@pytest.mark.parametrize("ignored", [(), asyncio.CancelledError], ids=["obedient", "stubborn"])
def test_the_time_limit_stops_a_tool_and_leaves_the_thread_usable(use, ignored):
    async def hang() -> None:
        with suppress(ignored):
            await asyncio.Event().wait()

    for limit in 0.5, 2, 8:  # on a busy machine, a short one may pass before the tool is called
        driver = use(model=ScriptedModel(call("hang"), "Hello."), tools=[hang], max_duration=limit)
        assert driver.run()["run"]["stop_reason"] == "time_limit"
        if len(driver.messages()) > 1:
            break
    assert [message["role"] for message in driver.messages()] == ["user", "assistant", "tool"]


def test_the_time_limit_holds_after_a_late_message_has_kept_the_run_going(over_http):
    async def answer_then_stall(request):
        if len(request.messages) > 1:
            return await asyncio.sleep(5, "Too late.")
        await asyncio.sleep(0.15)  # past the run's last write, which would have brought the message
        await driver.steer("One more thing.")
        return "Done."

    driver = over_http(model=ScriptedModel.answering(answer_then_stall), max_duration=0.6)
    assert driver.run()["run"]["stop_reason"] == "time_limit"


def test_a_client_may_only_lower_a_limit(over_http):
    with pytest.raises(Refused, match="only lower"):
        over_http(model=ScriptedModel()).run(max_iterations=11)


def test_a_cut_answer_is_marked(use):
    assert use(model=ScriptedModel(Reply("It is", finish="length"))).run()["run"]["stop_reason"] == "length"


# History


@pytest.mark.parametrize("window", range(1, 9))
def test_every_window_keeps_the_task_and_whole_groups(in_process, window):
    model = ScriptedModel.answering(tireless)
    driver = in_process(model=model, tools=[ping], max_history_messages=window, max_iterations=2)
    for turn in range(3):
        model.requests.clear()
        driver.run(f"Task {turn}")
        for request in model.requests:
            sent = [message for message in request.messages if message.id != "aside"]
            assert f"Task {turn}" in [message.content for message in sent]
            assert [made.id for m in sent for made in m.tool_calls] == [
                m.tool_call_id for m in sent if m.role == "tool"
            ]
            assert len(sent) <= max(window, 4)  # the task and its last group always go
    assert len(driver.messages()) == 3 * 8


def test_history_is_cut_in_large_steps(use):
    model = ScriptedModel.answering(lambda _: "Yes.")
    driver = use(model=model, max_history_messages=20)
    for turn in range(20):
        driver.run(f"Turn {turn}")
    assert len({request.messages[0].content for request in model.requests}) == 3
    assert max(len(request.messages) for request in model.requests) <= 20


def narrow(request):
    size = sum(len(message.content) for message in request.messages)
    return ModelError("Too long.", "context_overflow") if size > 3000 else "Fits."


def test_an_overflow_trims_further_and_tries_again(use):
    driver = use(model=ScriptedModel.answering(narrow))
    assert [driver.run("x" * 1400)["content"] for _ in range(4)] == ["Fits."] * 4
    assert driver.run("x" * 4000)["run"]["error"]["code"] == "context_overflow"
    assert driver.run("hi")["content"] == "Fits."


def test_an_overflow_shortens_a_long_result(use):
    model = ScriptedModel(call("dump"), *[narrow] * 5)
    assert use(model=model, tools=[tool(lambda: "x" * 30_000, name="dump")]).run()["content"] == "Fits."
