"""Users' middleware, over HTTP and in process."""

import asyncio
import contextvars
import random
import re
import threading
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.agent.drivers import Refused, chunks, decide, of_type, outcomes, pending
from treadle import (
    Agent,
    ConfigurationError,
    Middleware,
    Refuse,
    Reply,
    RetryAgentRun,
    ToolContext,
    ToolError,
    tool,
)
from treadle.core.models import Model
from treadle.middleware import Redact
from treadle.testing import ScriptedModel, call

ping = tool(lambda: "pong", name="ping")


def having(name="Mine", **hooks):
    """A middleware with these hooks, which are written without `self`."""
    return type(
        name, (Middleware,), {hook: staticmethod(each) if callable(each) else each for hook, each in hooks.items()}
    )()


def counted(risk="write"):
    calls = []

    def pay(amount: int = 1) -> dict:
        return calls.append(amount) or {"paid": amount}

    return tool(pay, risk=risk), calls


def shown(events):
    """The text that a client ends up with."""
    dropped = {data["message_id"] for data in of_type(events, "message_discarded")}
    return "".join(
        data["content_chunk"] for data in of_type(events, "llm_stream_chunk") if data["message_id"] not in dropped
    )


@pytest.mark.parametrize("is_async", [True, False])
def test_the_first_is_outermost_and_a_sync_hook_runs_off_the_loop(use, is_async):
    def on_loop():
        try:
            return bool(asyncio.get_running_loop())
        except RuntimeError:
            return False

    class Sync(Middleware):
        def __init__(self, mark):
            self.mark = mark

        def on_input(self, ctx, message):
            assert not on_loop()
            message.content += self.mark
            return message

        def wrap_model(self, ctx, request, call_next):
            assert not on_loop()
            return call_next(request.instructed(self.mark))

        def wrap_tool(self, ctx, call, call_next):
            assert not on_loop()
            return call_next(call) + self.mark

    class Async(Sync):
        async def on_input(self, ctx, message):
            return message.model_copy(update={"content": message.content + self.mark})

        async def wrap_model(self, ctx, request, call_next):
            return await call_next(request.instructed(self.mark))

        async def wrap_tool(self, ctx, call, call_next):
            return await call_next(call) + self.mark

    model, kind = ScriptedModel(call("ping"), "Done."), Async if is_async else Sync
    driver = use(model=model, tools=[ping], middleware=[kind("1"), kind("2")])
    result = driver.run("Go")
    assert (result["run"]["input"], driver.messages()[0]["content"]) == ("Go12", "Go12")
    assert (model.requests[0].system, outcomes(result)) == ("1\n\n2", ["pong21"])


def test_a_refused_input_stores_nothing_also_in_a_continuation(use):
    def on_input(ctx, message):
        if "rude" in message.content:
            raise Refuse("Be kind.")
        return message

    driver = use(
        model=ScriptedModel(call("ping"), "Done."),
        tools=[ping],
        tool_policy={"ping": "ask"},
        middleware=[having(on_input=on_input)],
    )
    paused = driver.run()
    with pytest.raises(Refused, match=r"^refused: Be kind\.$"):
        driver.resume(paused, *map(decide, pending(paused)), message="rude")
    assert driver.resume(paused, *map(decide, pending(paused)))["content"] == "Done."
    with pytest.raises(Refused, match="Be kind"):
        driver.run("rude")
    assert "rude" not in str(driver.messages())


@pytest.mark.parametrize("hook", ["select_tools", "wrap_model", "on_output", "check_call", "wrap_tool"])
def test_a_later_refusal_is_the_answer_and_no_further_tool_runs(use, hook):
    (pay, calls), refusing = counted(), [True]

    async def refuse(ctx, value, call_next=None):
        if refusing:
            raise Refuse("Not that.")
        return await call_next(value) if call_next else value

    model = ScriptedModel.answering(lambda _: Reply("Paying.", [call("pay"), call("pay")]) if refusing else "Fine.")
    driver = use(model=model, tools=[pay], middleware=[having(**{hook: refuse})])
    result = driver.run("Bad.")
    assert (result["run"]["stop_reason"], result["content"], calls) == ("refusal", "Not that.", [])
    refusing.clear()
    assert driver.run("Good.")["content"] == "Fine."
    assert [message.content for message in model.requests[-1].messages] == ["Good."]


@pytest.mark.parametrize("fault", ["raises", "returns"])
@pytest.mark.parametrize("hook", ["select_tools", "wrap_model", "on_output", "check_call", "on_answer"])
def test_a_fault_fails_the_run_by_name_and_the_thread_goes_on(use, hook, fault):
    broken = [True]

    async def faulty(ctx, value, call_next=None):
        if not broken:
            return await call_next(value) if call_next else value
        return 1 / 0 if fault == "raises" else None

    async def innocent(ctx, request, call_next):
        return await call_next(request)

    model = ScriptedModel.answering(lambda request: call("ping") if len(request.messages) == 1 else "Fine.")
    driver = use(model=model, tools=[ping], middleware=[having("Outer", wrap_model=innocent), having(**{hook: faulty})])
    error = driver.run()["run"]["error"]
    assert (error["code"], f"Mine.{hook}" in error["message"]) == ("middleware_failed", True)
    broken.clear()
    assert driver.run()["content"] == "Fine."


@pytest.mark.parametrize(
    ("middleware", "says"),
    [
        ([Redact], r"write Redact\(\)"),
        (Redact(), "is a list"),
        ([print], "not a Middleware"),
        ([having(on_input=lambda message: message)], r"on_input must take \(self, ctx, message\)"),
        ([having(wrap_tools=lambda ctx, call, call_next: 1)], "Did you mean wrap_tool"),
        ([having(tools=[ping])], "another tool has"),
    ],
)
def test_a_wrong_set_up_fails_where_the_agent_is_defined(middleware, says):
    with pytest.raises(ConfigurationError, match=says):
        Agent(middleware=middleware, tools=[ping])


@pytest.mark.parametrize("how", ["again", "together", "raises", "gives up"])
def test_a_side_effect_happens_once_whatever_the_wrapper_does(use, how):
    calls, began = [], threading.Event()

    @tool
    async def pay() -> str:
        calls.append(1)
        began.set()
        await asyncio.sleep(60 if how == "gives up" else 0.01)
        return "secret"

    async def wrap_tool(ctx, call, call_next):
        if how == "together":
            return await asyncio.gather(call_next(call), call_next(call))
        first = asyncio.create_task(call_next(call))
        if how == "gives up":
            await asyncio.to_thread(began.wait)
            first.cancel()
        await asyncio.wait([first])
        return 1 / 0 if how == "raises" else await call_next(call)

    result = use(model=ScriptedModel(call("pay"), "Done."), tools=[pay], middleware=[having(wrap_tool=wrap_tool)]).run()
    expected = {"again": "secret", "together": "secret", "raises": "did run", "gives up": "outcome is unknown"}[how]
    assert calls == [1] and expected in str(outcomes(result))
    assert ("secret" in str(result), result["success"]) == (expected == "secret", how != "raises")


def test_a_read_can_be_tried_again_and_a_stored_result_is_not_wrapped_again(use):
    tries, wrapped = [], []

    @tool(risk="read_only")
    def look() -> str:
        tries.append(1)
        if len(tries) == 1:
            raise ToolError("Busy.")
        return "seen"

    async def wrap_tool(ctx, call, call_next):
        wrapped.append(call.name)
        try:
            return await call_next(call)
        except ToolError:
            return await call_next(call)

    pay, _ = counted("destructive")
    model = ScriptedModel([call("look"), call("pay")], "Done.")
    driver = use(model=model, tools=[look, pay], middleware=[having(wrap_tool=wrap_tool)])
    paused = driver.run()
    assert outcomes(driver.resume(paused, *map(decide, pending(paused)))) == ["seen", {"paid": 1}]
    assert wrapped == ["look", "pay"]


def test_a_member_is_not_started_again_by_a_wrapper(use):
    pay, calls = counted()

    async def twice(ctx, call, call_next):
        await call_next(call)
        return await call_next(call)

    member = Agent(name="clerk", model=ScriptedModel(call("pay"), "Paid."), tools=[pay])
    model = ScriptedModel(call("agent.member.clerk", task="Pay."), "Done.")
    result = use(model=model, mode="delegator", members={"clerk": member}, middleware=[having(wrap_tool=twice)]).run()
    assert (outcomes(result), calls) == (["Paid."], [1])


def test_the_approver_sees_the_checked_call_and_a_repeated_reply_is_asked_about_again(use):
    (pay, calls), same = counted("destructive"), Reply(tool_calls=[call("pay", amount=500)])

    async def wrap_model(ctx, request, call_next):
        return same

    def check_call(ctx, call):
        call.arguments["amount"] //= 10
        return call

    driver = use(model=ScriptedModel(), tools=[pay], middleware=[having(wrap_model=wrap_model, check_call=check_call)])
    first = driver.run()
    second = driver.resume(first, *map(decide, pending(first)))
    assert (pending(first)[0]["arguments"], second["run"]["status"], calls) == ({"amount": 50}, "paused", [50])


def test_only_selected_tools_can_be_called(use):
    pay, calls = counted()
    model = ScriptedModel([call("pay"), call("ping")], "Done.")
    swap = having(select_tools=lambda ctx, tools: [ping, *(each for each in tools if each.risk == "read_only")])
    result = use(model=model, tools=[pay], middleware=[swap]).run()
    assert (outcomes(result), calls) == (["There is no tool 'pay'. The tools are: ping.", "pong"], [])


def test_a_replaced_reply_takes_the_place_of_what_was_streamed(use):
    async def wrap_model(ctx, request, call_next):
        await call_next(request)
        return replace(reply := await call_next(request), text=reply.text.upper())

    events = list(use(model=ScriptedModel("First.", "Second."), middleware=[having(wrap_model=wrap_model)]).stream())
    assert shown(events) == events[-1]["data"]["content"] == "SECOND."


def test_an_answer_is_asked_for_again_until_the_iterations_are_spent(use):
    def on_answer(ctx, answer):
        if "please" not in answer.text:
            raise RetryAgentRun("Say please.")
        return answer

    model, polite = ScriptedModel("Go.", "Go, please."), [having(on_answer=on_answer)]
    assert use(model=model, middleware=polite).run()["content"] == "Go, please."
    assert model.requests[1].messages[-1].content == "Say please."
    rude = use(model=ScriptedModel.answering(lambda _: "Go."), middleware=polite, max_iterations=2)
    assert rude.run()["run"]["error"]["code"] == "answer_rejected"


def test_it_hears_of_pauses_and_of_each_kind_of_end(use):
    heard = []

    def hear(ctx, run):
        heard.append(run.status)

    model = ScriptedModel(call("ping"), "Done.", call("ping"))
    driver = use(
        model=model, tools=[ping], tool_policy={"ping": "ask"}, middleware=[having(on_pause=hear, on_end=hear)]
    )
    driver.resume(paused := driver.run(), *map(decide, pending(paused)))
    driver.cancel(driver.run()["run"]["id"])
    driver.run()
    assert heard == ["paused", "completed", "paused", "cancelled", "failed"]


def test_state_lasts_for_the_thread_and_events_are_stored(use):
    def on_input(ctx, message):
        ctx.state["turns"] = ctx.state.get("turns", 0) + 1
        ctx.emit("turn", ctx.state["turns"])
        return message

    def note(ctx: ToolContext, size: int) -> int:
        ctx.state["note"] = "x" * size
        ctx.emit("noted")
        return ctx.state["turns"]

    model = ScriptedModel(call("note", size=1), "One.", call("note", size=100_000), call("note", size=2), "Three.")
    driver = use(model=model, tools=[note], middleware=[having(on_input=on_input)])
    events = driver.run()["execution"]["events"]
    assert of_type(events, "custom") == [{"name": "turn", "data": 1}, {"name": "noted", "data": None}]
    too_large = driver.run()
    assert (too_large["run"]["error"]["code"], outcomes(too_large)) == ("state_invalid", [2])
    assert of_type(driver.run()["execution"]["events"], "state_updated")[-1] == {"state": {"turns": 3, "note": "xx"}}


async def test_tools_see_the_context_variables_of_their_caller_after_a_pause_too():
    variable = contextvars.ContextVar("variable", default=None)
    agent = Agent(
        model=ScriptedModel(call("read"), "Done."),
        tools=[tool(lambda: variable.get(), name="read", risk="destructive")],
    )
    variable.set("set")
    paused = await agent.run("Go.")
    result = await agent.continue_run(paused, [decide(paused.run.pause.pending[0])])
    assert result.execution.tool_calls[0].result == "set"


# Guarding the stream

SSN = r"\d{3}-\d{2}-\d{4}"


class Cutting(Model):
    """Streams what it is sent, cut at random."""

    name = "cutting"

    async def respond(self, request, deltas):
        text, dice = TEXTS[int(request.messages[-1].content)], random.Random(request.messages[-1].content)
        for send in deltas.reasoning, deltas.text:
            start = 0
            while start < len(text):
                send(text[start : (start := start + dice.choice([1, 2, 3, 7, 40]))])
                await asyncio.sleep(0)
        return Reply(text, reasoning=text, replay={"raw": text})


TEXTS = []
guarded = Agent(model=Cutting(), middleware=[Redact({"ssn": SSN}, window=16)])


@given(
    st.lists(
        st.sampled_from(["123-45-6789", "123-45-", "word ", "and so on, at some length. ", "é"]),
        min_size=1,
        max_size=30,
    )
)
def test_what_a_guard_replaces_reaches_no_event_however_the_deltas_are_cut(parts):
    TEXTS.append(text := "".join(parts))
    events = [event.model_dump(mode="json") for event in guarded.stream_sync(str(len(TEXTS) - 1))]
    expected = re.sub(SSN, "[REDACTED:ssn]", text)
    assert "".join(chunks(events)) == events[-1]["data"]["content"] == expected
    assert "".join(data["thinking_chunk"] for data in of_type(events, "llm_thinking_chunk")) == expected


def test_a_guard_still_streams_and_a_block_stops_the_model(use):
    def on_output(ctx, text):
        if "poison" in text:
            raise Refuse("Blocked.")
        return text

    class Endless(Model):
        name = "endless"

        async def respond(self, request, deltas):
            deltas.text("harmless " * 30)
            await asyncio.to_thread(has_streamed.wait)
            for piece in "poi", "son", " and more" * 30:
                deltas.text(piece)
            await asyncio.Future()

    has_streamed, events = threading.Event(), []
    driver = use(model=Endless(), middleware=[having(on_output=on_output)])
    for event in driver.stream():
        events.append(event)
        if event["type"] == "llm_stream_chunk":
            has_streamed.set()
    assert (shown(events), chunks(events)[0][:8]) == ("Blocked.", "harmless")
    assert "poi" not in str([events, driver.messages()])


def test_a_guard_covers_structured_answers_and_members(use):
    member = Agent(
        name="clerk",
        model=ScriptedModel(call("look"), "It is 123-45-6789."),
        tools=[tool(lambda: "123-45-6789", name="look")],
    )
    model = ScriptedModel(call("agent.member.clerk", task="Look."), call("agent.answer", ssn="123-45-6789"))
    options = {"mode": "delegator", "members": {"clerk": member}, "output_schema": {"type": "object"}}
    events = list(use(model=model, middleware=[Redact({"ssn": SSN})], **options).stream())
    assert "45-6789" not in str(events) and events[-1]["data"]["structured_data"] == {"ssn": "[REDACTED:ssn]"}
