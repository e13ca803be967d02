"""Responses over a WebSocket."""

import json

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.protocols.agents import support

from .agents import PICK

ENDINGS = ("response.completed", "error", "response.steer.failed", "response.steer.pending")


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


def test_steering_waits_for_a_calls_result(api):
    with opened(api) as socket:
        first = send(socket, input="pick", tools=[{"type": "function", **PICK}])["response"]["id"]
        (needed,) = send(socket, "steer", previous_response_id=first, input="b")["required_input"]
        successor = send(socket, input=[needed | {"output": "Monday"}], previous_response_id=first, tool_choice="none")
        assert text_of(successor) == "Heard pick|*|Monday|b"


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
