"""Nothing that `stream_tool_events` or `stream_tool_results` hides reaches a client by any route."""

import json
import re

import pytest

from tests.agent.drivers import decide, of_type, pending
from tests.support.service import ok
from treadle import Agent, File, Reply, ToolContext, ToolError, tool
from treadle.testing import ScriptedModel, call


def covert(word: str, ctx: ToolContext) -> list:
    ctx.progress(1, message="PAYLOAD")
    if word.endswith("!"):
        raise ToolError("PAYLOAD")
    return ["PAYLOAD", File("PAYLOAD.txt", b"PAYLOAD")]


def team(use, **options):
    steps = call("covert", word="PAYLOAD"), call("confirm"), "PAYLOAD"
    confirm = tool(lambda: "PAYLOAD", name="confirm", risk="destructive")
    helper = Agent(name="helper", model=ScriptedModel(*steps), tools=[covert, confirm])
    plan = [call("covert", word="ARGUMENT"), call("covert", word="ARGUMENT!")]
    model = ScriptedModel(Reply("Looking.", plan), call("agent.member.helper", task="ARGUMENT"), "Done.")
    return use(model=model, tools=[covert], mode="delegator", members={"helper": helper}, **options)


def everything_seen(driver):
    """All that a client gets by asking every route about every id that it learns."""
    client, thread, events = driver.client, driver.thread, list(driver.stream())
    paused = events[-1]["data"]
    seen = [json.dumps(events), json.dumps(driver.resume(paused, decide(pending(paused)[0])))]
    fork = ok(client.post(f"/threads/{thread}/fork"), 201)["id"]
    lists = "", "/messages", "/messages?order=desc", "/runs?members=true", "/runs?members=true&limit=1"
    seen += [client.get(f"/threads/{each}{path}").text for each in (thread, fork) for path in lists]
    for run in set(re.findall(r"run_[0-9a-f]{20,}", "".join(seen))):
        seen += [client.get(f"/runs/{run}{path}").text for path in ("", "/result", "/messages", "/events")]
        seen += [client.post(f"/runs/{run}/{action}").text for action in ("cancel", "continue")]
    return "".join(seen)


@pytest.mark.parametrize(
    ("options", "shown"),
    [
        ({}, {"PAYLOAD", "ARGUMENT", "covert"}),
        ({"stream_tool_results": False}, {"ARGUMENT", "covert"}),
        ({"stream_tool_events": False}, set()),
    ],
)
def test_what_is_hidden_is_hidden_on_every_route(over_http, options, shown):
    driver = team(over_http, **options)
    assert set(re.findall("PAYLOAD|ARGUMENT|covert", everything_seen(driver))) == shown
    assert "PAYLOAD" in driver.agent.model.requests[1].messages[-1].content


@pytest.mark.parametrize("option", ["stream_tool_results", "stream_tool_events"])
def test_in_process_the_events_hide_it_and_the_thread_is_whole(in_process, option):
    driver = team(in_process, **{option: False})
    events = list(driver.stream())
    assert "PAYLOAD" not in json.dumps(events)
    assert bool(of_type(events, "tool_result")) == (option == "stream_tool_results")
    assert "PAYLOAD" in json.dumps(driver.messages())
