"""A2A, through the official client, streamed and not."""

import asyncio

import httpx
import pytest
from a2a import types
from a2a.utils import errors
from a2a.utils.proto_utils import validate_proto_required_fields
from google.protobuf.json_format import ParseDict

from tests.protocols.agents import refunds
from tests.support.service import ok, refused

from .clients import a2a_client, gather, message, send

AT_ONCE = {"configuration": {"returnImmediately": True}}


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def connect(api, request):
    return lambda agent="support", **options: a2a_client(api, agent, request.param, **options)


def test_a_card_is_valid_and_only_for_those_who_may_use_its_agent(api):
    response = api.get("/agents/trip/a2a/.well-known/agent-card.json")
    validate_proto_required_fields(card := ParseDict(ok(response), types.AgentCard()))
    assert card.description == "Plan a trip." and '"city"' in card.skills[0].description
    ok(api.get(response.url, headers={"If-None-Match": response.headers["etag"]}), 304)
    refused(api.get("/agents/payroll/a2a/.well-known/agent-card.json"), 404)
    refused(api.post("/agents/payroll/a2a", json={}), 404)


async def test_contexts_are_threads_and_a_repeated_message_is_one_task(api, connect):
    async with connect() as client:
        first = await send(client, "add", messageId="first")
        assert (first["state"], first["text"]) == ("COMPLETED", "Got 5.")
        again = await send(client, "add", messageId="first")
        assert (again["id"], again["text"]) == (first["id"], "Got 5.")
        assert (await send(client, "thanks", contextId=first["contextId"]))["text"] == "Heard add|*|5|*|thanks"
        assert (await send(client, "stumble"))["text"] == "Heard stumble"
        failed = await send(client, "fail")
        assert (failed["state"], failed["status"]["message"]["parts"]) == ("FAILED", [{"text": "The model is away."}])
        history = (await client.get_task(types.GetTaskRequest(id=first["id"]))).history
        assert [each.parts[0].text for each in history] == ["add", "Got 5."] and history[0].message_id == "first"
        assert len((await client.get_task(types.GetTaskRequest(id=first["id"], history_length=1))).history) == 1


async def test_files_data_and_sources_are_parts(api, connect):
    async with connect() as client, connect("add_up") as adder:
        task = await send(client, "read", {"data": {"order": 7}}, {"raw": "SGVsbG8=", "mediaType": "text/plain"})
        asked = api.messages(task["contextId"])[0]
        assert (asked["content"], asked["attachments"][0]["filename"]) == ('read\n\n{"order":7}', "file.txt")
        _, [file] = (await send(client, "export"))["artifacts"].values()
        assert httpx.get(file["url"], verify=False).text == "figures"
        assert (await send(client, "cite"))["artifacts"]["sources"][0]["data"]["sources"][0]["title"] == "Atlas"
        assert (await send(adder, {"data": {"a": 1, "b": 2}}))["artifacts"]["answer"][0]["data"] == {"total": 3}


@pytest.mark.parametrize(("answer", "times"), [("Approve.", 1), (None, 1), ("deny", 0), ("Yes, why not", 0)])
async def test_a_pause_is_input_required(connect, answer, times):
    async with connect() as client:
        task = await send(client, "refund")
        assert task["state"] == "INPUT_REQUIRED"
        [pending] = task["status"]["message"]["parts"][1]["data"]["pending"]
        decisions = {"data": {"decisions": [{"tool_call_id": pending["tool_call_id"], "action": "approve"}]}}
        for _ in range(2):
            done = await send(client, answer or decisions, taskId=task["id"], messageId="reply")
            assert (done["id"], done["state"], refunds[task["contextId"]]) == (task["id"], "COMPLETED", times)


async def test_a_workflows_question_and_a_paused_task_that_is_left(connect):
    async with connect("trip") as client:
        left = await send(client, "Oslo")
        task = await send(client, "Rome", contextId=left["contextId"])
        assert task["status"]["message"]["parts"][0]["text"] == "How many nights?"
        with pytest.raises(errors.InvalidParamsError, match="does not fit nights"):
            await send(client, "many", taskId=task["id"])
        assert (await send(client, "3", taskId=task["id"]))["text"] == "3 nights in Rome"
        assert (
            await client.get_task(types.GetTaskRequest(id=left["id"]))
        ).status.state == types.TaskState.TASK_STATE_CANCELED


async def test_refusals_have_the_specifications_errors(connect):
    async with connect() as client, connect(headers={"x-tenant-id": "other"}) as stranger, connect("trip") as other:
        done, paused = await send(client, "Hi"), await send(client, "refund")
        for error, cause, attempt in [
            (errors.InvalidParamsError, "Mind your words", send(client, "rude")),
            (errors.InvalidParamsError, "role", send(client, "Hi", role="ROLE_AGENT")),
            (errors.InvalidParamsError, "contextId", send(client, "Hi", contextId="a/b")),
            (errors.InvalidParamsError, "contextId", send(client, "Hi", taskId=paused["id"], contextId="another")),
            (errors.InvalidParamsError, "not fetched", send(client, {"url": "http://127.0.0.1:9/a.txt"})),
            (errors.UnsupportedOperationError, "completed", send(client, "Hi", taskId=done["id"])),
            (errors.TaskNotCancelableError, "completed", client.cancel_task(types.CancelTaskRequest(id=done["id"]))),
            (errors.TaskNotFoundError, "no run", send(stranger, "approve", taskId=paused["id"])),
            (errors.TaskNotFoundError, "no run", stranger.get_task(types.GetTaskRequest(id=done["id"]))),
            (errors.TaskNotFoundError, "no run", stranger.cancel_task(types.CancelTaskRequest(id=paused["id"]))),
            (errors.TaskNotFoundError, "no run", other.get_task(types.GetTaskRequest(id=done["id"]))),
        ]:
            with pytest.raises(error, match=cause):
                await attempt
        assert (await stranger.list_tasks(types.ListTasksRequest())).total_size == 0


def test_requests_that_are_no_a2a(api):
    def code(version="1.0", **request):
        headers = {"A2A-Version": version, "Content-Type": "application/json"}
        return ok(api.post("/agents/support/a2a", headers=headers, **request))["error"]["code"]

    def rpc(method, **params):
        return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}

    assert (code(content="{"), code(json=[]), code(json=rpc("Dance"))) == (-32700, -32600, -32601)
    assert code(json=rpc("SendMessage")) == code(json=rpc("ListTasks", pageToken="x")) == -32602
    assert code(json=rpc("GetTaskPushNotificationConfig")) == -32003
    assert code("9.0", json=rpc("GetTask", id="x")) == -32009


async def test_tasks_are_listed_by_their_last_change(api):
    async with a2a_client(api) as client:
        paused, *done = [await send(client, text) for text in ("refund", "one", "two")]

        async def listed(**query):
            page = await client.list_tasks(types.ListTasksRequest(**query))
            return [task.id for task in page.tasks], page

        assert (await listed(status="TASK_STATE_INPUT_REQUIRED"))[0] == [paused["id"]]
        await send(client, "deny", taskId=paused["id"])
        ids, first = await listed(page_size=2)
        assert (ids, first.total_size, first.tasks[0].artifacts) == ([paused["id"], done[1]["id"]], 3, [])
        ids, last = await listed(page_token=first.next_page_token, include_artifacts=True)
        assert (ids, last.next_page_token, len(last.tasks[0].artifacts)) == ([done[0]["id"]], "", 1)
        assert (await listed(context_id=done[0]["contextId"]))[0] == [done[0]["id"]]
        assert (await listed(status_timestamp_after=first.tasks[0].status.timestamp))[0] == [paused["id"]]
        assert (await listed(context_id="none"))[0] == (await listed(status="TASK_STATE_REJECTED"))[0] == []


@pytest.mark.parametrize(
    ("agent", "opening", "state", "text"),
    [
        ("support", "stall", "CANCELED", None),
        ("support", "tally", "COMPLETED", "Got 1."),
        ("await_parcel", {"data": {}}, "COMPLETED", "here"),
    ],
)
async def test_a_subscriber_follows_a_task_to_its_end(api, agent, opening, state, text):
    async with a2a_client(api, agent) as client, a2a_client(api, agent, streaming=True) as watcher:
        task = await send(client, opening, **({} if opening == "tally" else AT_ONCE))
        updates, has_begun = watcher.subscribe(types.SubscribeToTaskRequest(id=task["id"])), asyncio.Event()

        async def noting():
            async for update in updates:
                has_begun.set()
                yield update

        watching = asyncio.create_task(gather(noting()))
        await has_begun.wait()
        if opening == "stall":
            await client.cancel_task(types.CancelTaskRequest(id=task["id"]))
        elif opening == "tally":
            await gather(client.send_message(message("approve", taskId=task["id"])))
        else:
            assert api.post(f"/runs/{task['id']}/signals/parcel", json="here").is_success
        seen = await watching
        assert seen["state"] == state and text in (None, seen["text"])
        assert opening != "tally" or {"name": "tallied", "data": {"by": 1}} in [
            part.get("data") for part in seen["news"]
        ]
        with pytest.raises(errors.UnsupportedOperationError):
            await gather(watcher.subscribe(types.SubscribeToTaskRequest(id=task["id"])))
