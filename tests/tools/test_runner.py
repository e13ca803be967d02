import asyncio
import contextvars
import json
import subprocess
import sys
import threading
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import StrEnum
from uuid import UUID

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field, field_serializer

from tests.tools.calls import call, context
from treadle.core.encoding import from_json
from treadle.core.errors import RetryAgentRun, StopAgentRun, ToolError
from treadle.core.files import File
from treadle.tools import ToolContext, ToolOutcome, ToolRunner, ToolSource, tool


def returning(value):
    return tool(lambda: value, name="give")


def without_suspending(coroutine):
    with pytest.raises(StopIteration) as stop:
        coroutine.send(None)
    return stop.value.value


class Colour(StrEnum):
    RED = "red"


class Order(BaseModel):
    day: date
    note: str = ""
    secret: str = Field("key", exclude=True)

    @field_serializer("day", when_used="json")
    def year(self, day):
        return day.year


class Report(BaseModel):
    chart: File
    secret: str = Field("key", exclude=True)


@dataclass
class Point:
    x: float
    raw: bytes | None = None


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (None, None),
        (2**70, 2**70),
        ([float("nan"), float("inf")], [None, None]),
        ({1: date(2026, 1, 2), "d": Decimal("0.10"), "s": {3}}, {"1": "2026-01-02", "d": "0.10", "s": [3]}),
        (UUID(int=0), "00000000-0000-0000-0000-000000000000"),
        (Order(day=date(2026, 1, 2)), {"day": 2026, "note": ""}),
        (Point(float("nan")), {"x": None, "raw": None}),
        ({"\ud800": ["a\udfff\0"]}, {"�": ["a�\0"]}),
        ({"a": 1}.keys(), ["a"]),
        (Point(iter([1, 2])), {"x": [1, 2], "raw": None}),
    ],
)
async def test_a_result_becomes_json(value, expected):
    outcome = await call(returning(value))
    assert (json.loads(outcome.content), outcome.is_json, outcome.is_error) == (expected, True, False)


@pytest.mark.parametrize(("value", "text"), [('{"a": 1}', '{"a": 1}'), ("", ""), ("\ud800", "�"), (Colour.RED, "red")])
async def test_a_string_is_the_content(value, text):
    assert await call(returning(value)) == ToolOutcome(text)


async def test_files_and_bytes_are_taken_out_wherever_they_are():
    chart = File("chart.png", b"\x89PNG")
    assert await call(returning(chart)) == ToolOutcome("[Attached file: chart.png, 4 bytes]", files=(chart,))
    outcome = await call(returning([Report(chart=chart), Point(1, b"\xff")]))
    assert outcome.files == (chart, File("result-2", b"\xff"))
    assert json.loads(outcome.content) == [
        {"chart": "[Attached file: chart.png, 4 bytes]"},
        {"x": 1, "raw": "[Attached file: result-2, 1 bytes]"},
    ]


async def test_a_returned_file_keeps_its_encoding():
    prices = File("prices.csv", "価格".encode("cp932"), "cp932")
    for result in (prices, [prices], Report(chart=prices)):
        assert (await call(returning(result))).files == (prices,)
    other = await call(returning({"filename": "a", "data": b"YQ==", "encoding": "base64"}))
    assert json.loads(other.content)["encoding"] == "base64"


async def test_a_result_with_no_json_form_says_that_the_tool_ran():
    cycle = []
    cycle += [cycle, cycle]
    for value in (cycle, 10**5000):
        outcome = await call(returning(value))
        assert not outcome.is_error and "did run" in outcome.content


TEXT = st.text(st.characters(exclude_categories=()) | st.just("\ud800"), max_size=4)
LEAVES = st.none() | st.floats() | st.decimals() | st.dates() | st.binary() | TEXT | st.builds(File, TEXT, st.binary())


@given(st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner) | st.builds(Point, inner)))
async def test_any_result_can_be_stored_and_read_back(value):
    outcome = await call(returning([value]))
    assert not outcome.is_error and len(from_json(outcome.content.encode())) == 1


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        ({}, "/n: Field required"),
        ({"n": "x"}, "valid integer"),
        ({"n": 1, "m": 2}, "'m'"),
        ({"n": 1, "ctx": 2}, "'ctx'"),
    ],
)
async def test_a_tool_never_runs_on_bad_arguments(arguments, why):
    ran = []

    @tool
    def double(n: int, ctx: ToolContext):
        ran.append(n)

    assert ToolRunner().check(double, {"n": 1}) is None
    assert why in (problem := ToolRunner().check(double, arguments))
    assert await call(double, arguments) == ToolOutcome(problem, is_error=True)
    assert not ran


def raising(error, kind):
    def sync():
        raise error

    async def asynchronous():
        raise error

    return sync if kind == "sync" else asynchronous


@pytest.mark.parametrize("kind", ["sync", "async"])
@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (ToolError("No such order.\ud800"), ToolOutcome("No such order.�", is_error=True)),
        (RetryAgentRun("Use the id."), ToolOutcome("Use the id.", is_error=True, signal="retry")),
        (StopAgentRun("Ask a person."), ToolOutcome("Ask a person.", signal="stop")),
    ],
)
async def test_deliberate_exceptions_speak_as_written(error, expected, kind):
    assert await call(raising(error, kind)) == expected


@pytest.mark.parametrize("kind", ["sync", "async"])
@pytest.mark.parametrize("error", [ValueError, TimeoutError, SystemExit, asyncio.CancelledError])
async def test_other_exceptions_show_only_their_class(error, kind, caplog):
    outcome = await call(raising(error("secret"), kind))
    assert outcome == ToolOutcome(f"The tool failed with {error.__name__}.", is_error=True)
    assert "secret" in caplog.text and "Traceback" in caplog.text


async def test_stop_iteration_in_a_thread_does_not_hang_the_call():
    assert (await call(raising(StopIteration(), "sync"))).is_error


async def test_a_failing_task_group_is_no_cancel():
    async def fan_out():
        async with asyncio.TaskGroup() as group:
            group.create_task(raising(ValueError(), "async")())

    async def twice():
        return await call(fan_out), await call(returning("next"))

    failed, following = await asyncio.create_task(twice())
    assert failed.is_error and following.content == "next"


@pytest.mark.parametrize("risk", ["read_only", "write"])
async def test_a_timeout_says_whether_the_outcome_is_unknown(risk):
    seen = []

    @tool(timeout=0.01, risk=risk)
    async def slow(ctx: ToolContext):
        try:
            await asyncio.Event().wait()
        finally:
            seen.append(ctx.cancelled)

    outcome = await call(slow)
    assert outcome.is_error and "timed out" in outcome.content and seen == [True]
    assert ("unknown" in outcome.content) == (risk == "write")


async def test_a_cancel_passes_through_and_the_thread_sees_it():
    started, release, ended = threading.Event(), threading.Event(), threading.Event()
    seen, reports = [], []

    def slow(ctx: ToolContext):
        seen.append(ctx.cancelled)
        started.set()
        release.wait()
        seen.append(ctx.cancelled)
        ctx.progress(1)
        ended.set()

    task = asyncio.create_task(call(slow, ctx=context(reports)))
    await asyncio.to_thread(started.wait)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    release.set()
    await asyncio.to_thread(ended.wait)
    assert (seen, reports) == ([False, True], [])


def test_hung_tools_neither_starve_others_nor_block_exit(pytestconfig):
    code = """if True:
        import asyncio, threading
        from tests.tools.calls import call
        from treadle.tools import tool

        async def main():
            hang = tool(lambda: threading.Event().wait(), name="hang", timeout=0.01)
            assert all(each.is_error for each in await asyncio.gather(*(call(hang) for _ in range(100))))
            print((await call(tool(lambda: "fine", name="quick"))).content)

        asyncio.run(main())
    """
    done = subprocess.run([sys.executable, "-c", code], cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert done.stdout == "fine\n", done.stderr


async def test_a_sync_tool_has_the_context_and_reports_on_the_loop():
    request = contextvars.ContextVar("request")
    request.set("r1")
    reports = []
    ctx = context(attachments=["a"])
    ctx.on_progress = lambda *report: reports.append((threading.current_thread(), *report))

    def work(ctx: ToolContext):
        for step in range(100):
            ctx.progress(step, 100)
        return f"{request.get()} {ctx.read_sync(ctx.attachments[0]).decode()}"

    assert (await call(work, ctx=ctx)).content == "r1 bytes of a"
    assert reports == [(threading.current_thread(), step, 100, None) for step in range(100)]
    assert not ctx.cancelled


async def test_an_async_tool_runs_inline():
    async def work(ctx: ToolContext):
        ctx.progress(1)
        await ctx.progress(2, message="nearly")
        with pytest.raises(RuntimeError, match="await"):
            ctx.read_sync("a")
        return (await ctx.read("a")).decode()

    reports, runner = [], ToolRunner([work])
    ctx = context(reports)
    tools = without_suspending(runner.available())
    assert without_suspending(runner.run(tools["work"], {}, ctx)).content == "bytes of a"
    ctx.progress(3)
    assert reports == [(1, None, None), (2, None, "nearly")]


async def test_changing_tools_leaves_a_running_step_its_own():
    runner = ToolRunner([returning(1)])
    held = await runner.available()
    runner.set([*held.values(), tool(lambda: 2, name="more")])
    assert list(await runner.available()) == ["give", "more"]
    runner.set([])
    assert (list(held), await runner.available()) == (["give"], {})


async def test_a_broken_source_costs_only_its_own_tools_and_is_closed_though_removed():
    class Broken(ToolSource):
        closed = False

        async def tools(self):
            raise OSError

        async def aclose(self):
            self.closed = True

    runner = ToolRunner([source := Broken(), returning(1)])
    assert list(await runner.available()) == ["give"]
    runner.set([])
    await runner.aclose()
    assert source.closed
