"""The MCP server, through the official client, with and without a session."""

import asyncio
from uuid import uuid4

import httpx
import mcp_types as types
import pytest
from mcp.shared.exceptions import MCPError

from tests.protocols.agents import refunds
from tests.support.servers import wait_until
from tests.support.service import ok, refused, serving
from treadle import Agent, MCPServer, Settings, create_app
from treadle.testing import ScriptedModel, call

from .clients import mcp_client


@pytest.fixture(params=["auto", "legacy"])
def connect(api, request):
    return lambda **options: mcp_client(api, request.param, **options)


def answering(action, content=None, asked=None):
    async def answer(_context, params):
        (asked if asked is not None else []).append(params)
        return types.ElicitResult(action=action, content=content)

    return {"elicitation_callback": answer}


def text(result):
    return result.content[0].text


async def say(client, message, **more):
    return await client.call_tool("support", {"message": message, **more})


async def test_the_tools_are_what_the_caller_may_use(connect):
    async with connect() as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        with pytest.raises(MCPError, match="no agent 'payroll'"):
            await client.call_tool("payroll", {"message": "Hi"})
    assert {"support", "trip"} <= tools.keys() and "payroll" not in tools
    assert tools["add_up"].input_schema["required"] == ["a", "b"]
    assert tools["add_up"].output_schema["required"] == ["total"]
    async with connect(headers={"x-roles": "hr"}) as client:
        assert text(await client.call_tool("payroll", {"message": "Hi"})) == "Heard Hi"


async def test_threads_progress_and_structured_results(connect):
    news = []

    async def note(progress, total, message):
        news.append(message)

    async with connect() as client:
        first = await client.call_tool("support", {"message": "add", "thread_id": "one"}, progress_callback=note)
        assert text(first) == "Got 5."
        assert news == [f"Run {first.meta['treadle']['run_id']}", "Calling add", "add: 1 of 2"]
        assert text(await say(client, "thanks", thread_id="one")) == "Heard add|*|5|*|thanks"
        assert text(await say(client, "thanks")) == "Heard thanks"
        assert text(await say(client, "stumble")) == "Heard stumble"
        assert (await client.call_tool("add_up", {"a": 1, "b": 2})).structured_content == {"total": 3}
        assert (await client.call_tool("echo_id", {"value": {"run_id": "7"}})).structured_content == {"value": ["7"]}


async def test_files_sources_and_tasks(api, connect):
    async with connect() as client:
        await say(client, "read", thread_id="files", attachments=[{"filename": "a.txt", "data": "SGVsbG8="}])
        link, cited, paid = (
            (await say(client, "export")).content[1],
            await say(client, "cite"),
            await say(client, "pay"),
        )
    assert api.messages("files")[0]["attachments"][0]["filename"] == "a.txt"
    assert httpx.get(link.uri, verify=False).text == "figures"
    assert (cited.content[1].uri, cited.content[2].text) == ("https://example.com/atlas", "[2] Notes, page 3")
    assert paid.meta["treadle"]["tasks"][0]["toolName"] == "pay"


async def test_bad_calls_are_errors_that_name_the_cause(connect):
    async with connect() as client:
        for name, arguments, cause in [
            ("support", {}, "message"),
            ("support", {"message": "Hi", "colour": 1}, "colour"),
            ("support", {"message": "Hi", "thread_id": "a/b"}, "thread_id"),
            ("support", {"message": "rude"}, "Mind your words."),
            ("support", {"message": "fail"}, "provider_rejected"),
            ("add_up", {"a": 1}, "b"),
            ("echo_id", {}, "value"),
        ]:
            result = await client.call_tool(name, arguments)
            assert result.is_error and cause in text(result)


@pytest.mark.parametrize(("action", "times"), [("accept", 1), ("decline", 0), ("cancel", 0)])
async def test_an_approval_is_an_elicitation(connect, action, times):
    thread, asked = uuid4().hex, []
    async with connect(**answering(action, asked=asked)) as client:
        result = await say(client, "delegate refund", thread_id=thread)
    assert not result.is_error and refunds[thread] == times
    assert [each.message for each in asked] == ['Allow refund with {"order":7}?']


async def test_a_question_and_a_plain_pause_are_elicitations(connect):
    async with connect(**answering("accept", {"answer": 3})) as client:
        assert text(await client.call_tool("trip", {"city": "Rome"})) == "3 nights in Rome"
        assert (await say(client, "hold")).meta["treadle"]["status"] == "completed"
    async with connect(**answering("accept", {"answer": "many"})) as client:
        assert (await client.call_tool("trip", {"city": "Rome"})).is_error
    async with connect(**answering("decline")) as client:
        assert (await say(client, "hold")).meta["treadle"]["status"] == "cancelled"


async def test_without_elicitation_the_run_stays_paused_for_its_own_user(api, connect):
    thread = uuid4().hex
    async with connect() as client, connect(headers={"x-tenant-id": "other"}, **answering("accept")) as stranger:
        paused = await say(client, "refund", thread_id=thread)
        run_id = paused.meta["treadle"]["run_id"]
        assert paused.is_error and run_id in text(paused)
        assert "run_not_found" in text(await say(stranger, "refund", run_id=run_id))
        assert (await say(client, "refund", thread_id=thread)).meta["treadle"]["run_id"] == run_id
        assert refunds[thread] == 0
        [pending] = ok(api.get(f"/runs/{run_id}"))["pause"]["pending"]
        ok(api.decide(run_id, {"tool_call_id": pending["tool_call_id"], "action": "approve"}))
        assert text(await say(client, "refund", run_id=run_id)) == "Got refunded 7."

        await say(client, "refund", thread_id=thread)
        assert text(await say(client, "never mind", thread_id=thread)).endswith("never mind")
        assert refunds[thread] == 1


@pytest.mark.parametrize("replicas", ["sqlite"], indirect=True)
async def test_an_equal_call_while_the_first_is_being_answered_is_a_new_one(api, connect):
    def statuses():
        return [run["status"] for run in api.get("/threads/twice/runs").json().get("data", ())]

    async with connect() as client:
        calls = []
        for expected in ["running"], ["queued", "running"]:
            calls.append(asyncio.create_task(say(client, "stall", thread_id="twice")))
            await asyncio.to_thread(wait_until, lambda expected=expected: statuses() == expected, "the call's run")
        ok(api.delete("/threads/twice"), 204)
        assert all(result.is_error for result in await asyncio.gather(*calls))


async def test_cancelling_a_call_cancels_its_run(api, connect):
    def status():
        return next((run["status"] for run in api.get("/threads/stalled/runs").json().get("data", ())), None)

    async with connect() as client:
        calling = asyncio.create_task(say(client, "stall", thread_id="stalled"))
        await asyncio.to_thread(wait_until, lambda: status() == "running", "the run to start")
        calling.cancel()
        await asyncio.to_thread(wait_until, lambda: status() == "cancelled", "the run to be cancelled")


@pytest.mark.slow
@pytest.mark.parametrize("replicas", ["sqlite"], indirect=True)
async def test_a_long_wait_hands_back_the_runs_id(api):
    async with mcp_client(api) as client:
        waiting = await client.call_tool("await_parcel")
        assert "signal 'parcel'" in text(waiting)
        run_id = waiting.meta["treadle"]["run_id"]
        assert api.post(f"/runs/{run_id}/signals/parcel", json="here").is_success
        assert text(await client.call_tool("await_parcel", {"run_id": run_id})) == "here"


def test_treadles_own_client_calls_another_treadle(api):
    server = MCPServer(f"{api.url}/mcp", headers={"Authorization": api.headers["authorization"]})
    model = ScriptedModel(call("add_up", a=1, b=2), lambda request: request.messages[-1].content)
    assert Agent(model=model, tools=[server], tool_policy={"add_up": "allow"}).run_sync("Go").content == '{"total":3}'


def test_requests_that_are_no_mcp(api):
    broken = api.post("/mcp", content="{", headers={"Content-Type": "application/json"})
    assert ok(broken, 400)["error"]["code"] == -32700
    assert "error" in ok(api.post("/mcp", json=[]), 400)
    refused(api.post("/mcp", content="{}"), 415)
    refused(api.post("/mcp", json={}, headers={"Origin": "https://example.com"}), 403)
    refused(api.get("/mcp", headers={"Last-Event-ID": "x"}), 404)
    ok(api.get("/mcp"), 405)


def test_a_client_without_a_token_is_led_to_the_issuer(tmp_path):
    access = {"jwt_secret": "s" * 32, "jwt_issuer": "https://id.example.com"}
    with serving(
        create_app([Agent(model=ScriptedModel())], settings=Settings(data_dir=tmp_path, _env_file=None, **access))
    ) as api:
        challenge = api.post("/mcp", json={}).headers["WWW-Authenticate"]
        metadata = ok(api.get(challenge.removeprefix("Bearer resource_metadata=").strip('"')))
    assert (metadata["resource"], metadata["authorization_servers"]) == (f"{api.url}/mcp", [access["jwt_issuer"]])
