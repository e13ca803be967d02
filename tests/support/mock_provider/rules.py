"""What every format demands of a request."""

import hashlib
import json
import re


class Rejected(Exception):
    pass


def require(condition, reason):
    if not condition:
        raise Rejected(reason)


def check_conversation(request):
    messages = request.messages
    require(messages and messages[0].role == "user", "the conversation must open with a user's turn")
    require(messages[-1].role != "assistant", "the conversation must not end with the assistant's turn")
    require(len(set(request.tools)) == len(request.tools), "tool names must be unique")
    require(request.tools or "tool_choice" not in request.body, "tool_choice needs tools")
    require(request.body.get("tools") != [], "tools must not be empty")
    require(None not in request.body.values(), "a field that is not set must be left out")
    calls = [call for message in messages for call in message.tool_calls]
    for name in [*request.tools, *(call.name for call in calls)]:
        require(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name), f"the tool name {name!r} is not allowed")
    for call in calls:
        require(re.fullmatch(r"[a-zA-Z0-9_-]{1,40}", call.id), f"the call id {call.id!r} is not allowed")
        require(isinstance(call.arguments, dict), "arguments must be an object")
    require(len({call.id for call in calls}) == len(calls), "call ids must be unique")
    require(json.dumps(request.body).count('"cache_control": {') <= 4, "there are too many cache markers")
    unanswered = set()
    for message in messages:
        if message.role == "tool":
            require(message.tool_call_id in unanswered, f"the result {message.tool_call_id!r} answers no open call")
            unanswered.remove(message.tool_call_id)
        else:
            require(not unanswered, "each call must be followed at once by its result")
            unanswered = {call.id for call in message.tool_calls}
    require(not unanswered, "each call must be followed at once by its result")


def add_tool(request, name, schema):
    require(schema.get("type") == "object", "a tool's schema must be of type object")
    require(not {"oneOf", "anyOf", "allOf", "not", "enum"} & set(schema), "a tool's schema must be plain at its root")
    json.loads(json.dumps(schema), object_hook=_check_array)
    request.tools.append(name)


def _check_array(part):
    require(part.get("type") != "array" or "items" in part, "an array's schema must have items")


def set_output_schema(request, schema):
    require(schema.get("type") == "object" and "anyOf" not in schema, "an answer's schema must be an object")
    _check_strict(schema)
    request.output_schema = schema


def _check_strict(part):
    known = {"type", "properties", "required", "additionalProperties", "items", "anyOf", "enum", "description", "title"}
    require(set(part) <= known, f"strict mode does not take {sorted(set(part) - known)}")
    require("type" in part or "anyOf" in part, "strict mode needs a type")
    if part.get("type") == "object":
        require(part.get("additionalProperties") is False, "additionalProperties must be false")
        require(set(part["required"]) == set(part["properties"]), "every property must be required")
    if part.get("type") == "array":
        _check_strict(part["items"])
    for inner in [*part.get("properties", {}).values(), *part.get("anyOf", ())]:
        _check_strict(inner)


def text_in(request, content, text_type, media_types=()):
    if isinstance(content, str):
        return content
    for part in content:
        require(part["type"] in (text_type, *media_types), f"a part of type {part['type']!r} is not allowed here")
    request.media += [part["type"] for part in content if part["type"] != text_type]
    return "".join(part["text"] for part in content if part["type"] == text_type)


def seal(*values):
    """Needs no memory, so a signature is still good at another mock."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()
