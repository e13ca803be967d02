import json
import os
import signal

import pytest

from tests.agent.drivers import decide, outcomes, pending
from tests.tools.test_mcp import Host, arrivals, child
from treadle import Agent, MCPServer
from treadle.embedded.loops import wait_for
from treadle.testing import ScriptedModel, call


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_an_agent_goes_on_after_its_server_restarts(in_process, tmp_path, transport):
    with Host(tmp_path) as host:
        if transport == "http":
            host.start()
        options = {"risk": {"add": "read_only"}}
        server = child(tmp_path, **options) if transport == "stdio" else MCPServer(host.url, **options)
        model = ScriptedModel(call("whoami"), [call("erase"), call("add", a=1, b=2)], call("whoami"), "Done.")
        driver = in_process(model=model, tools=[server], tool_policy={"add": "ask"})
        paused = driver.run()
        erase, add = pending(paused)

        before = outcomes(paused)[0]["pid"]
        if transport == "http":
            host.close()
            host.start()
        else:
            os.kill(before, signal.SIGKILL)
        driver.resume(paused, decide(add))  # a read may be sent again, if it is the one to find the server gone
        result = driver.resume(paused, decide(erase))
        wait_for(server.aclose())

    _, erased, added, after = outcomes(result)
    assert (added, result["content"], arrivals(tmp_path, "erase")) == ({"sum": 3}, "Done.", 1)
    assert "erased" in json.dumps(erased) and after["pid"] != before


def test_a_served_agent_uses_a_server(serve, tmp_path):
    client = serve(Agent(model=ScriptedModel(call("count", to=2), "Counted."), tools=[child(tmp_path)]))
    events = client.streamed("Count.")
    assert [event.data["message"] for event in events if event.type == "tool_progress"] == ["step 1", "step 2"]
    assert events[-1].data["content"] == "Counted."


def test_a_policy_that_names_no_tool_of_a_server_fails_the_run_before_any_call(use, tmp_path):
    model = ScriptedModel(call("add", a=1, b=2), "Done.")
    result = use(model=model, tools=[child(tmp_path, risk={"add": "read_only"})], tool_policy={"add_all": "ask"}).run()
    assert (result["success"], (tmp_path / "calls").exists()) == (False, False)
    assert "add_all" in result["run"]["error"]["message"]
