import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.agent.drivers import Refused, calls, chunks, decide, outcomes, pending
from treadle import StopAgentRun, tool
from treadle.testing import ScriptedModel, call


@pytest.fixture
def done():
    return []


@pytest.fixture
def tools(done):
    @tool(risk="destructive")
    def refund(order: int) -> str:
        done.append(order)
        return f"refunded {order}"

    def note(text: str) -> str:
        done.append(text)
        return "noted"

    return [refund, note]


def test_a_destructive_call_and_those_after_it_wait_for_approval(use, tools, done):
    plan = [call("note", text="before"), call("refund", order=7), call("note", text="after")]
    driver = use(model=ScriptedModel(plan, "Refunded."), tools=tools)
    paused = driver.run()
    (asked,) = pending(paused)
    assert (paused["run"]["status"], asked["kind"], asked["arguments"]) == ("paused", "approval", {"order": 7})
    assert done == ["before"]
    with pytest.raises(Refused, match="thread_busy"):
        driver.run()
    with pytest.raises(Refused, match="waits for a decision"):
        driver.resume(paused)

    assert driver.resume(paused, decide(asked))["content"] == "Refunded."
    with pytest.raises(Refused, match="already_decided"):
        driver.resume(paused, decide(asked))
    assert done == ["before", 7, "after"]


def test_an_approver_may_edit_the_arguments(use, tools, done):
    model = ScriptedModel(call("refund", order=7), "Refunded.")
    driver = use(model=model, tools=tools)
    paused = driver.run()
    with pytest.raises(Refused, match="do not fit"):
        driver.resume(paused, decide(pending(paused)[0], arguments={"order": "x"}))
    result = driver.resume(paused, decide(pending(paused)[0], arguments={"order": 8}))
    assert (done, calls(result)[0]["arguments"]) == ([8], {"order": 8})
    assert '{"order":8}' in model.requests[1].messages[-1].content


def test_a_denial_reaches_the_model_with_the_message_that_came_with_it(use, tools, done):
    model = ScriptedModel(call("refund", order=7), "As you wish.")
    driver = use(model=model, tools=tools)
    paused = driver.run()
    driver.resume(paused, decide(pending(paused)[0], "deny", reason="Too old."), message="Offer a voucher.")
    told = [message.content for message in model.requests[1].messages[-2:]]
    assert (done, told) == ([], ["The user denied this call: Too old.", "Offer a voucher."])


def test_deciding_one_of_two_calls_leaves_the_run_paused_for_the_other(use, tools, done):
    driver = use(model=ScriptedModel([call("refund", order=1), call("refund", order=2)], "Both."), tools=tools)
    first, second = pending(paused := driver.run())
    assert pending(driver.resume(paused, decide(first))) == [second]
    assert done == [1]
    assert (driver.resume(paused, decide(second))["content"], done) == ("Both.", [1, 2])


def test_calls_run_in_the_models_order_whatever_the_order_of_decisions(use, tools, done):
    plan = [call("refund", order=1), call("note", text="between"), call("refund", order=2), call("pick")]
    driver = use(model=ScriptedModel(plan, "All."), tools=tools)
    first, second, pick = pending(paused := driver.run(client_tools=[{"name": "pick"}]))
    waiting = driver.resume(paused, decide(second), decide(pick, "result", output="May"))
    assert (pending(waiting), done, outcomes(waiting)) == ([first], [], [None, None, None, "May"])
    assert (driver.resume(paused, decide(first))["content"], done) == ("All.", [1, "between", 2])


def test_two_approvals_at_once_run_the_tool_once(use, tools, done):
    driver = use(model=ScriptedModel(call("refund", order=1), "Once."), tools=tools)
    paused = driver.run()
    with ThreadPoolExecutor() as pool:
        tries = [pool.submit(driver.resume, paused, decide(pending(paused)[0])) for _ in range(2)]
    assert ([each.result()["content"] for each in tries if not each.exception()], done) == (["Once."], [1])


def test_a_policy_overrules_the_risk(use, tools, done):
    model = ScriptedModel([call("refund", order=1), call("wipe"), call("note", text="x")])
    policy = {"refund": "allow", "wipe": "deny", "note": "ask"}
    paused = use(model=model, tools=[*tools, tool(lambda: done.append("wiped"), name="wipe")], tool_policy=policy).run()
    assert (done, [each["tool_name"] for each in pending(paused)]) == ([1], ["note"])
    assert "policy" in outcomes(paused)[1]
    assert [spec.name for spec in model.requests[0].tools] == ["refund", "note"]


def test_a_client_tool_pauses_until_its_result_comes(use):
    schema = {"properties": {"month": {"type": "integer"}}, "required": ["month"]}
    driver = use(model=ScriptedModel(call("pick"), call("pick", month=5), "Booked."))
    paused = driver.run(client_tools=[{"name": "pick", "parameters": schema}])
    assert [each["kind"] for each in pending(paused)] == ["client_tool"]
    result = driver.resume(paused, decide(pending(paused)[0], "result", output={"day": 4}))
    invalid, picked = outcomes(result)
    assert "month" in invalid and (picked, result["content"]) == ({"day": 4}, "Booked.")


def stop() -> None:
    raise StopAgentRun("Ask a manager.")


@pytest.mark.parametrize(
    ("halt", "reason"),
    [(stop, "Ask a manager."), (tool(lambda: "shown", name="stop", attributes={"type": "interrupt"}), "interrupt")],
)
def test_a_tool_can_pause_the_run(use, tools, done, halt, reason):
    plan = [call("note", text="before"), call("stop"), call("note", text="after")]
    model = ScriptedModel(plan, "Went on.")
    driver = use(model=model, tools=[*tools, halt])
    paused = driver.run()
    assert (paused["run"]["pause"], done) == ({"reason": reason, "pending": []}, ["before"])
    assert (driver.resume(paused, message="They agree.")["content"], done) == ("Went on.", ["before", "after"])
    assert model.requests[1].messages[-1].content == "They agree."


def test_a_cancelled_pause_frees_the_thread(use, tools, done):
    model = ScriptedModel(call("refund", order=1), "Hello.")
    driver = use(model=model, tools=tools)
    driver.cancel(driver.run()["run"]["id"])
    assert (driver.run("hi")["content"], done) == ("Hello.", [])
    assert "cancelled" in model.requests[1].messages[2].content


def test_a_cancel_in_a_slow_tool_answers_every_call(use, tools):
    async def slow() -> None:
        await asyncio.Event().wait()

    model = ScriptedModel([call("note", text="x"), call("slow"), call("note", text="y")], "Hello.")
    driver = use(model=model, tools=[*tools, slow])
    for event in driver.stream():
        if event["type"] == "tool_executing" and event["data"]["tool_name"] == "slow":
            driver.cancel(event["run_id"])
    assert event["data"]["run"]["status"] == "cancelled"
    driver.run("hi")
    finished, begun, unbegun = (message.content for message in model.requests[1].messages[2:5])
    assert finished == "noted" and "outcome is unknown" in begun and "before this call" in unbegun


def test_a_cancel_keeps_the_text_that_was_seen(use):
    driver, events = use(model=ScriptedModel("word " * 5000, delay=0.002)), []
    for event in driver.stream():
        events.append(event)
        if event["type"] == "llm_stream_chunk" and len(chunks(events)) == 5:
            driver.cancel(event["run_id"])
    kept = driver.messages()[-1]
    assert (kept["status"], kept["content"]) == ("incomplete", "".join(chunks(events)))
    assert events[-1]["data"]["run"]["usage"]["estimated"] and events[-1]["data"]["total_tokens"] > 0
