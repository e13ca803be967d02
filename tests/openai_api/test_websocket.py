"""Responses over a WebSocket."""

import asyncio
import json
import threading

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.protocols.agents import support
from tests.support.servers import wait_until
from tests.support.service import ok
from treadle import Agent
from treadle.testing import ScriptedModel

from .agents import PICK, sdk

ENDINGS = ("response.completed", "error", "response.steer.failed")


def opened(api, **options):
    headers = {name: value for name, value in api.headers.items() if name in ("authorization", "x-user-id")}
    return connect(f"{api.url.replace('http', 'ws')}/v1/responses", additional_headers=headers, proxy=None, **options)


def send(socket, kind="create", **fields):
    """The event that ends the answer."""
    socket.send(
        json.dumps({"type": f"response.{kind}", **({"model": "support"} if kind == "create" else {}), **fields})
    )
    while (event := json.loads(socket.recv(30)))["type"] not in ENDINGS:
        pass
    return event


def text_of(event):
    return event["response"]["output"][-1]["content"][0]["text"]


def test_openais_sdk(openai):
    with openai.responses.connect() as connection:
        connection.response.create(model="support", input="add")
        assert (
            next(event for event in connection if event.type == "response.completed").response.output_text == "Got 5."
        )


def test_an_unstored_response_goes_on_in_its_connection_until_a_request_fails(api):
    with opened(api) as socket, opened(api) as other:
        chain = {"store": False, "previous_response_id": send(socket, input="a", store=False)["response"]["id"]}
        assert text_of(send(socket, input="b", **chain)) == "Heard a|*|b"
        assert send(other, input="b", **chain)["error"]["code"] == "previous_response_not_found"
        assert send(socket, input=[{"type": "function_call_output", "call_id": "1"}], **chain)["status"] == 400
        assert send(socket, input="b", **chain)["error"]["code"] == "previous_response_not_found"


def test_steering_starts_a_successor_with_the_same_settings(api):
    with opened(api) as socket:
        first = send(socket, input="a", instructions="Be kind.")["response"]["id"]
        assert send(socket, "steer", previous_response_id="resp_1", input="b")["error"]["code"] == "response_not_found"
        assert send(socket, "steer", previous_response_id=first, input="b", n=1)["error"]["code"] == "invalid_input"
        successor = send(socket, "steer", previous_response_id=first, input="b")
        assert (text_of(successor), successor["response"]["instructions"]) == ("Heard a|*|b", "Be kind.")


@pytest.mark.parametrize("asked", ["pick", "refund"])
def test_steering_is_handed_back_while_a_call_waits(api, asked):
    with opened(api) as socket:
        first = send(socket, input=asked, tools=[{"type": "function", **PICK}])["response"]
        failed = send(socket, "steer", previous_response_id=first["id"], input="approve")
    assert (failed["error"]["code"], failed["steer"]["input"]) == ("response_not_active", "approve")
    assert ok(api.get(f"/runs/{first['treadle']['run_id']}"))["status"] == "paused"


def test_steering_is_accepted_only_once_it_is_stored(api):
    with opened(api) as socket:
        first = send(socket, model="checked", input="a")["response"]["id"]
        for text, kinds in ("secret", ["steer.failed"]), ("b", ["steer.accepted", "created"]):
            socket.send(json.dumps({"type": "response.steer", "previous_response_id": first, "input": text}))
            assert [json.loads(socket.recv(30))["type"].removeprefix("response.") for _ in kinds] == kinds


def test_what_has_arrived_is_carried_out_after_the_socket_closes(serve):
    go = threading.Event()

    async def reply(request):
        await asyncio.to_thread(go.wait, 30)
        return "|".join(message.content for message in request.messages if message.role == "user")

    api = serve(Agent(name="a", model=(model := ScriptedModel.answering(reply))))
    with opened(api) as socket:
        socket.send(json.dumps({"type": "response.create", "model": "a", "input": "a"}))
        first = json.loads(socket.recv(30))["response"]["id"]
        for text in "bc":
            socket.send(json.dumps({"type": "response.steer", "previous_response_id": first, "input": text}))
    go.set()
    wait_until(lambda: len(model.requests) == 3, "both to be answered")
    assert [each.content for each in model.requests[-1].messages] == ["a", "a", "b", "a|b", "c"]
    with sdk(api) as openai:  # a client that has heard nothing sends it again
        assert openai.responses.create(model="a", input="b", previous_response_id=first).output_text == "a|b"
    assert len(model.requests) == 3


def test_a_bad_message_leaves_the_connection_usable(api):
    with opened(api) as socket:
        socket.send("[")
        assert json.loads(socket.recv(30))["error"]["code"] == "invalid_json"
        assert text_of(send(socket, input="a")) == "Heard a"


def test_the_handshake_is_checked_like_any_request(service, serve):
    with pytest.raises(InvalidStatus):
        opened(service)
    with pytest.raises(InvalidStatus):
        opened(serve(support()), origin="https://example.com")
