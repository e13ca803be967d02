"""The mock is worth something only if it refuses what real providers refuse."""

import httpx
import pytest

USER = {"role": "user", "content": "Hi"}
CALL = {"id": "a", "function": {"name": "f", "arguments": "{}"}}
CHAT_CALL = {"role": "assistant", "content": None, "tool_calls": [CALL]}
CHAT_RESULT = {"role": "tool", "tool_call_id": "a", "content": "1"}
ITEM_CALL = {"type": "function_call", "call_id": "a", "name": "f", "arguments": "{}"}
USE = {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "f", "input": {}}]}
RESULT = {"type": "tool_result", "tool_use_id": "a", "content": "1"}
THOUGHT = {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hmm.", "signature": "forged"}]}
OBJECT = {"type": "object"}
STRICT = {"type": "json_schema", "name": "answer", "strict": True}
CLOSED = {**OBJECT, "properties": {"a": {"type": "integer"}}, "required": ["a"], "additionalProperties": False}
BOUNDED = {**CLOSED, "properties": {"a": {"type": "integer", "minimum": 1}}}

BAD = {
    "chat/completions": [
        ({"messages": [USER, CHAT_CALL, USER]}, "followed at once"),
        ({"messages": [USER, CHAT_RESULT]}, "no open call"),
        ({"messages": [USER, *[CHAT_CALL, CHAT_RESULT] * 2]}, "unique"),
        ({"messages": [USER, CHAT_CALL, {**CHAT_RESULT, "content": [{"type": "image_url"}]}]}, "not allowed here"),
        ({"messages": [USER, {"role": "assistant", "content": ""}, USER]}, "empty"),
        ({"messages": [USER, {"role": "assistant", "content": "a", "reasoning_content": "b"}, USER]}, "reasoning"),
        ({"messages": [USER, {"role": "system", "content": "a"}]}, "out of place"),
        ({"messages": [USER], "tools": [{"function": {"name": "a.b", "parameters": OBJECT}}]}, "tool name"),
        ({"messages": [USER], "tools": [{"function": {"name": "f", "parameters": {**OBJECT, "anyOf": []}}}]}, "root"),
        ({"messages": [USER], "reasoning_effort": None}, "left out"),
        ({"messages": [USER], "response_format": {"json_schema": {**STRICT, "schema": OBJECT}}}, "must be false"),
    ],
    "responses": [
        ({"input": [USER, ITEM_CALL, USER]}, "followed at once"),
        ({"input": [USER, {"type": "reasoning", "id": "rs_1"}, USER]}, "encrypted"),
        ({"input": [USER, {**ITEM_CALL, "id": "fc_2-after-rs_1"}]}, "'reasoning'"),
        ({"input": [USER], "tools": [{"type": "function", "name": "f", "parameters": OBJECT}]}, "strict"),
        ({"input": [USER], "text": {"format": {**STRICT, "schema": {**CLOSED, "required": []}}}}, "required"),
        ({"input": [USER, {"role": "developer", "content": "a"}]}, "a user's"),
    ],
    "messages": [
        ({"messages": [USER, USE, USER]}, "followed at once"),
        ({"messages": [USER, USE, {"role": "user", "content": [{"type": "text", "text": "a"}, RESULT]}]}, "before"),
        ({"messages": [USER, THOUGHT, USER]}, "different conversation"),
        ({"messages": [USER, {"role": "assistant", "content": "a"}]}, "must not end"),
        ({"messages": [{"role": "user", "content": " "}]}, "blank"),
        ({"messages": [USER], "temperature": 1}, "sampling"),
        ({"messages": [USER], "tool_choice": {"type": "any"}}, "forced"),
        ({"messages": [USER], "max_tokens": 0}, "max_tokens"),
        ({"messages": [USER], "output_config": {"format": {"type": "json_schema", "schema": BOUNDED}}}, "minimum"),
    ],
}


@pytest.mark.parametrize("path", BAD)
def test_bad_requests_are_refused(mock, path):
    required = {"model": "mock", "max_tokens": 1} if path == "messages" else {"model": "mock"}
    with httpx.Client(headers={"anthropic-version": "1"}, trust_env=False) as client:
        for body, reason in BAD[path]:
            assert client.post(f"{mock.url}/v1/{path}", json=required | body).status_code == 400, reason
            assert reason in mock.rejections.pop()
    assert not mock.requests
