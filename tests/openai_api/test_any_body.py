"""No body, however it is bent, gets a server's error."""

import copy
import random

import pytest

from .agents import PICK, user

FILE = {"filename": "a.txt", "file_data": "!"}
CALL = {"name": "pick_date", "arguments": "{}"}
FORMAT = {"name": "a", "schema": {"type": "object"}}
BODIES = {
    "chat/completions": {
        "messages": [
            user([{"type": "text", "text": "a"}, {"type": "file", "file": FILE}]),
            {"role": "assistant", "tool_calls": [{"id": "1", "function": CALL}]},
            {"role": "tool", "tool_call_id": "1", "content": "b"},
        ],
        "tools": [{"type": "function", "function": PICK}],
        "tool_choice": {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [{"function": CALL}]}},
        "response_format": {"type": "json_schema", "json_schema": FORMAT},
        "n": 1,
    },
    "responses": {
        "input": [
            {"type": "compaction", "encrypted_content": "a:1"},
            {"type": "item_reference", "id": "msg_1_0_0"},
            user(
                [{"type": "input_image", "image_url": "data:,"}, {"type": "input_audio", "input_audio": {"data": "!"}}]
            ),
            {"type": "function_call", "call_id": "1", **CALL},
            {"type": "function_call_output", "call_id": "1", "output": "b"},
        ],
        "tools": [{"type": "function", **PICK}],
        "tool_choice": {"type": "function", "name": "pick_date"},
        "text": {"format": {"type": "json_schema", **FORMAT}},
        "previous_response_id": "resp_1_0",
    },
}
ODD_VALUES = [None, True, -1, 10**30, "", "\0", "é" * 300, [], [[]], [None], {}, {"type": []}]


def places_in(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places_in(value[key])


@pytest.mark.parametrize("path", BODIES)
def test_each_value_replaced_by_odd_ones(api, path):
    rng = random.Random(1)
    body = copy.deepcopy(BODIES[path]) | {"model": "counter"}
    for holder, key in list(places_in(body)):
        original = holder[key]
        for holder[key] in rng.sample(ODD_VALUES, 4):
            error = api.post(f"/v1/{path}", json=body).json().get("error") or {}
            assert error.get("code") != "internal_error", body
        holder[key] = original
