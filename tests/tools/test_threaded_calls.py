"""Sync tools that hang."""

import asyncio
import threading

import pytest

from tests.support.servers import wait_until
from tests.tools.calls import call
from treadle.telemetry.metrics import registry
from treadle.tools import tool

GAUGES = ("tool_threads", "hung_tool_threads", "waiting_tool_calls")


def gauges():
    return [registry.get_sample_value(f"treadle_{name}") for name in GAUGES]


@pytest.fixture
def release():
    event = threading.Event()
    yield event
    event.set()
    wait_until(lambda: not any(each.name.startswith("tool hang") for each in threading.enumerate()), "the calls to end")


async def test_a_thousand_hung_calls_hold_one_tools_share_and_the_rest_never_run(release):
    ran, before = [], gauges()
    hang = tool(lambda: (ran.append(1), release.wait()), name="hang", timeout=0.05)
    said = [each.content for each in await asyncio.gather(*(call(hang) for _ in range(1_000)))]
    assert [sum(words in each for each in said) for words in ("outcome is unknown", "did not run")] == [100, 900]
    assert gauges() == [before[0] + 100, before[1] + 100, 0]
    assert (await call(tool(lambda: "fine", name="quick"))).content == "fine"

    waiting = asyncio.create_task(call(tool(lambda: "again", name="hang")))
    await asyncio.sleep(0)
    assert gauges()[2] == 1
    release.set()
    assert (await waiting).content == "again"
    while gauges()[0] > before[0]:
        await asyncio.sleep(0.01)
    assert len(ran) == 100 and gauges()[1] <= before[1]


async def test_many_tools_share_one_bound(release):
    hanging = [tool(lambda: release.wait(), name=f"hang{n}", timeout=0.05) for n in range(5)]
    await asyncio.gather(*(call(each) for each in hanging * 100))
    assert gauges()[0] == 400
