"""A workflow's steps, in process. A sleep makes it run again from the top, as a crash would."""

import asyncio
import queue
import random
import threading
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest
from pydantic import BaseModel

from treadle import (
    Agent,
    ConfigurationError,
    Decision,
    InvalidRequest,
    ToolContext,
    WorkflowContext,
    tool,
    workflow,
)
from treadle.testing import ScriptedModel, call, skip_time

BLINK = 0.03


class Receipt(BaseModel):
    total: Decimal
    day: date


@dataclass
class Point:
    x: int


class Declined(Exception):
    def __init__(self, card, code):
        super().__init__(f"Card {card} was declined.")
        self.code = code


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (Receipt, Receipt(total=Decimal("1.10"), day=date(2027, 1, 2))),
        (list[Point], [Point(1)]),
        (tuple[int, str], (1, "a")),
        (dict[int, datetime], {1: datetime(2027, 1, 1, tzinfo=UTC)}),
        (bytes, b"\xff\x00"),
        (float, float("inf")),
        (int, 10**30),
        (int, None),
        (None, {"plain": [1, "\u2028"]}),
    ],
)
async def test_a_result_comes_back_the_same_with_its_type(kind, value):
    seen, calls = [], []

    def make():
        return calls.append(1) or value

    make.__annotations__ = {"return": kind} if kind else {}

    @workflow
    async def flow(ctx: WorkflowContext):
        seen.append(await ctx.step("make", make))
        await ctx.sleep("blink", BLINK)

    assert (await flow.run()).success
    assert (seen, [type(each) for each in seen], calls) == ([value] * 2, [type(value)] * 2, [1])


@pytest.mark.parametrize("error", [Declined("4242", 51), KeyError("k"), FileNotFoundError(2, "No such file")])
async def test_an_exception_comes_back_the_same(error):
    seen = []

    def fail():
        raise error

    @workflow
    async def flow(ctx):
        try:
            await ctx.step("fail", fail)
        except type(error) as caught:
            seen.append((str(caught), vars(caught), getattr(caught, "errno", None)))
        await ctx.sleep("blink", BLINK)

    assert (await flow.run()).success
    assert seen == [(str(error), vars(error), getattr(error, "errno", None))] * 2


async def test_retries_and_timeouts():
    calls = Counter()

    async def flaky() -> str:
        calls["flaky"] += 1
        if calls["flaky"] < 3:
            raise ConnectionError
        return "third"

    async def hang(name: str) -> None:
        calls[name] += 1
        await asyncio.Event().wait()

    @workflow
    async def flow(ctx: WorkflowContext) -> str:
        for name in "write", "read":
            with pytest.raises(TimeoutError):
                await ctx.step(name, hang, name, timeout=0.01, retries=1, idempotent=name == "read")
        return await ctx.step("flaky", flaky, retries=2)

    with skip_time():
        assert (await flow.run()).content == "third"
    assert calls == {"flaky": 3, "write": 1, "read": 2}


@pytest.mark.parametrize("seed", range(8))
async def test_any_mix_of_branches_runs_each_step_once_and_replays_in_the_same_order(seed):
    dice, calls, orders = random.Random(seed), Counter(), []
    plans = [[dice.choice([0, 0.002, 0.01, "sleep"]) for _ in range(4)] for _ in range(4)]

    async def work(name, seconds):
        calls[name] += 1
        await asyncio.sleep(seconds)

    @workflow
    async def flow(ctx: WorkflowContext):
        orders.append(order := [])

        async def branch(number, plan):
            for index, what in enumerate(plan):
                name = f"{number}.{index}"
                await (ctx.sleep(name, BLINK) if what == "sleep" else ctx.step(name, work, name, what))
                order.append(name)

        await asyncio.gather(*(branch(*each) for each in enumerate(plans)))
        await ctx.sleep("last", BLINK)

    assert (await flow.run()).success
    assert set(calls.values()) == {1} and len(orders) > 1 and len(orders[-1]) == 16
    assert all(order == orders[-1][: len(order)] for order in orders)


async def test_a_race_has_the_same_winner_on_every_replay():
    winners = []

    @workflow
    async def flow(ctx: WorkflowContext):
        timer, paid = asyncio.create_task(ctx.sleep("timer", 0.3)), asyncio.create_task(ctx.wait_for("paid"))
        done, waiting = await asyncio.wait([timer, paid], return_when=asyncio.FIRST_COMPLETED)
        winners.append("timer" if timer in done else "paid")
        for task in waiting:
            task.cancel()
        await ctx.sleep("past the timer", 0.35)

    run = await flow.start()
    await flow.signal(run, "paid")
    assert (await flow.wait(run)).success
    assert len(winners) > 1 and set(winners) == {"paid"}


async def test_setting_a_workflow_aside_does_not_run_its_clean_up_steps():
    calls = []

    @workflow
    async def flow(ctx: WorkflowContext):
        try:
            await ctx.sleep("blink", BLINK)
            calls.append("woke")
        finally:
            await ctx.step("release", calls.append, "release")

    assert (await flow.run()).success
    assert calls == ["woke", "release"]


async def test_state_and_events_are_not_repeated_by_a_replay():
    @workflow
    async def flow(ctx: WorkflowContext):
        for number in range(3):
            ctx.state["count"] = ctx.state.get("count", 0) + 1
            ctx.emit("lap", number)
            await ctx.step(f"step {number}", ctx.emit, "inside", number) if number else None
            await ctx.sleep(f"blink {number}", BLINK)

    result = await flow.run()
    custom = [(event.data.name, event.data.data) for event in result.execution.events if event.type == "custom"]
    assert result.thread.state == {"count": 3}
    assert custom == [("lap", 0), ("lap", 1), ("inside", 1), ("lap", 2), ("inside", 2)]


async def test_a_step_gets_a_key_and_reports_progress():
    def export(ctx: ToolContext) -> str:
        ctx.progress(1, 2)
        return ctx.idempotency_key

    @workflow
    async def flow(ctx: WorkflowContext) -> str:
        return await ctx.step("export", export)

    events = [event async for event in flow.stream()]
    assert events[-1].data.content == f"{events[0].run_id}:export"
    assert [event.data.progress for event in events if event.type == "tool_progress"] == [1]


@pytest.mark.parametrize(
    ("code", "says"),
    [
        (lambda ctx: asyncio.gather(ctx.step("a", int), ctx.step("a", int)), "'a' is used twice"),
        (lambda ctx: ctx.step("", int), "printable"),
        (lambda ctx: ctx.step("big", lambda: "x" * 3_000_000), "'big' did run, but its result is over the limit"),
        (lambda ctx: ctx.step("odd", lambda: object()), "'odd' did run, but its result (object)"),
        (lambda ctx: ctx.step("outer", ctx.sleep, "inner", 1), "inside another"),
        (lambda ctx: ctx.sleep("nap", datetime(2030, 1, 1)), "time zone"),
        (lambda ctx: ctx.sleep("nap", "soon"), "takes seconds"),
        (lambda ctx: ctx.run("child", print), "takes an Agent"),
    ],
)
async def test_a_mistake_is_named(code, says):
    @workflow
    async def flow(ctx: WorkflowContext):
        await code(ctx)

    assert says in (await flow.run()).run.error.message


async def test_a_wrong_definition_or_input_is_refused():
    async def counted(ctx: WorkflowContext, count: int): ...
    async def no_context(count: int): ...

    for function in no_context, lambda ctx: None:
        with pytest.raises(ConfigurationError):
            workflow(function)
    with pytest.raises(InvalidRequest, match="count"):
        await workflow(counted).run({"count": "many"})


async def test_three_days_with_a_child_and_a_question_take_no_time():
    sent = []

    @tool(risk="destructive")
    def send(text: str):
        sent.append(text)

    writer = Agent(name="writer", model=ScriptedModel(call("send", text="Hello"), "Thank you."), tools=[send])

    @workflow
    async def total(ctx: WorkflowContext, cents: int) -> Receipt:
        await ctx.sleep("a day", timedelta(days=1))
        return Receipt(total=Decimal(cents) / 100, day=date(2027, 1, 2))

    @workflow
    async def onboard(ctx: WorkflowContext, order: int) -> dict:
        await ctx.sleep("cool-off", timedelta(days=3))
        receipt, draft = await asyncio.gather(
            ctx.run("total", total, {"cents": 110}), ctx.run("draft", writer, "Thank")
        )
        count = await ctx.ask("copies", draft.content, schema=int)
        return {"total": str(receipt.structured_data.total), "copies": count, "said": len(draft.new_messages)}

    with skip_time():
        result = await onboard.run({"order": 7})
        [approval] = result.run.pause.pending
        result = await onboard.continue_run(result, [Decision(tool_call_id=approval.tool_call_id, action="approve")])
        [question] = result.run.pause.pending
        assert (question.kind, question.arguments) == ("question", {"question": "Thank you."})
        answer = {"tool_call_id": question.tool_call_id, "action": "result"}
        with pytest.raises(InvalidRequest, match="does not fit copies"):
            await onboard.continue_run(result, [answer | {"output": "two"}])
        result = await onboard.continue_run(result, [answer | {"output": 2}])
    assert (result.structured_data, result.content) == ({"total": "1.1", "copies": 2, "said": 3}, None)
    assert sent == ["Hello"] and result.run.usage.total_tokens > 0


@pytest.mark.parametrize("has_child", [False, True])
async def test_a_branchs_last_change_of_state_and_a_finally_block_count_once(has_child):
    def count(ctx, name):
        ctx.state[name] = ctx.state.get(name, 0) + 1

    @workflow
    async def child(ctx: WorkflowContext):
        for number in range(3):
            await ctx.sleep(f"blink {number}", 2 * BLINK)

    @workflow
    async def flow(ctx: WorkflowContext):
        async def branch():
            await ctx.step("step", int)
            count(ctx, "branch")

        try:
            await asyncio.gather(branch(), ctx.run("child", child) if has_child else ctx.sleep("blink", 5 * BLINK))
            await ctx.sleep("again", BLINK)
            ctx.emit("woke")
        finally:
            count(ctx, "finally")
            ctx.emit("over")

    result = await flow.run()
    assert result.thread.state == {"branch": 1, "finally": 1}
    assert [event.data.name for event in result.execution.events if event.type == "custom"] == ["woke", "over"]


async def test_a_cancel_of_the_codes_own_making_fails_the_run():
    @workflow
    async def flow(ctx: WorkflowContext):
        branch = asyncio.create_task(ctx.sleep("nap", 60))
        branch.cancel()
        await branch

    assert "CancelledError" in (await asyncio.wait_for(flow.run(), 20)).run.error.message


async def test_a_step_may_run_another_workflow_in_process():
    @workflow
    async def inner(ctx: WorkflowContext) -> int:
        return await ctx.step("count", len, "four")

    async def run_inner():
        return (await inner.run()).structured_data

    @workflow
    async def outer(ctx: WorkflowContext) -> int:
        return await ctx.step("inner", run_inner)

    assert (await outer.run()).structured_data == 4


async def test_a_sync_step_sees_that_it_has_timed_out():
    may_look, seen = threading.Event(), queue.Queue()

    def slow(ctx: ToolContext):
        may_look.wait()
        seen.put(ctx.cancelled)

    @workflow
    async def flow(ctx: WorkflowContext):
        await ctx.step("slow", slow, timeout=BLINK)

    assert not (await flow.run()).success
    may_look.set()
    assert seen.get(timeout=20) is True
