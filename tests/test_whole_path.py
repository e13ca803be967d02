"""Faults that show only where the layers meet: HTTP, a real database, tools and a provider that refuses bad history."""

import asyncio
import base64
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import date

from pydantic import BaseModel

from tests.agent.drivers import outcomes
from tests.security.people import KEY, acting_as
from tests.support.mock_provider import FORMATS
from tests.support.servers import wait_until
from tests.support.service import refused
from tests.tools.test_mcp import child
from treadle import Agent, Reply, ToolCall, ToolContext, tool
from treadle.testing import ScriptedModel, call


class Order(BaseModel):
    due: date


def test_odd_results_files_and_cut_arguments_spoil_no_thread(serve, database_url, mock):
    values = ["x" * 5_000_000, date(2027, 1, 2), Order(due=date(2027, 1, 2)), b"a\0 few bytes", None, "a\0b\ud800"]
    asked = []

    def get(index: int):
        asked.append(index)
        return values[index]

    models = [mock.model(format) for format in FORMATS]
    api = serve(Agent(model=models[0], allowed_models=models, tools=[get]))
    cut = Reply(tool_calls=[ToolCall(name="get", arguments='{"index": 1')], finish="length")
    mock.script([call("get", index=index) for index in range(len(values))], cut, "Done.")
    file = {"filename": "a\0.txt", "data": base64.b64encode(b"a stray\0 byte in a line of text").decode()}

    assert api.run({"content": "\0", "attachments": [file]}, "t")["content"] == "Done."
    assert asked == list(range(len(values)))
    assert api.messages("t")[2]["content"] == values[0]
    lone = rb'{"message": {"content": "Hi", "metadata": {"\ud800": 1}}}'
    refused(api.post("/threads/t/runs", content=lone, headers={"content-type": "application/json"}), 422)
    for model in models:
        assert api.run("Again.", "t", model=model.name)["content"] == mock.default
        sent = mock.requests[-1].messages
        assert "a stray byte" in sent[0].content
        assert sum(message.role == "tool" for message in sent) == len(values) + 1


def test_two_users_in_one_tool_at_once_each_have_their_own_context(serve):
    meeting = asyncio.Barrier(2)

    async def whoami(ctx: ToolContext) -> list:
        await meeting.wait()
        return [ctx.user_id, ctx.metadata["plan"], [file.filename for file in ctx.attachments]]

    def run(name):
        with acting_as(api, name) as user:
            message = {"attachments": [{"filename": f"{name}.txt", "data": "aGk="}]}
            return outcomes(user.run(message, "same", metadata={"plan": name.upper()}))

    model = ScriptedModel.answering(lambda request: "Done." if request.messages[1:] else call("whoami"))
    api = serve(Agent(model=model, tools=[whoami]), api_keys=[KEY])
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(run, ["ann", "bob"])) == [[["ann", "ANN", ["ann.txt"]]], [["bob", "BOB", ["bob.txt"]]]]


def test_of_continues_at_once_through_two_replicas_one_counts(serve, database_url):
    charges = []
    check_in = tool(lambda: "Waiting.", name="check_in", attributes={"type": "interrupt"})
    charge = tool(lambda: charges.append(1), name="charge")
    agent = Agent(model=ScriptedModel(call("check_in"), call("charge"), "Done."), tools=[check_in, charge])
    replicas = [serve(agent), serve(agent)]
    run = replicas[0].run("Go.")["run"]

    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda api: api.decide(run["id"]), replicas * 3))

    assert sorted(answer.status_code for answer in answers) == [200] + [409] * 5
    assert (replicas[1].result(run["id"])["content"], charges) == ("Done.", [1])


def test_an_mcp_server_that_is_down_at_start_up_costs_a_tool_error_and_then_joins(serve, tmp_path):
    (tmp_path / "down").touch()
    model = ScriptedModel.answering(lambda request: "Done." if request.messages[1:] else call("add", a=1, b=2))
    api = serve(Agent(model=model, tools=[child(tmp_path)]))

    [failed] = api.run("Add.")["execution"]["tool_calls"]
    assert not failed["success"] and "add" in failed["error"]

    (tmp_path / "down").unlink()
    wait_until(lambda: time.sleep(0.1) or outcomes(api.run("Add.")) == [{"sum": 3}], "the server's tools")
