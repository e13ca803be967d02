"""Calling a model as the engine does."""

import json

import pytest

from tests.support.mock_provider import Raw
from treadle.core.encoding import from_json, to_json
from treadle.core.errors import ModelError
from treadle.core.messages import Message, PrivateMetadata
from treadle.core.models import Deltas, ModelRequest, ToolSpec


def user(text="Hi"):
    return Message(role="user", content=text)


def spec(name, parameters=None):
    return ToolSpec(name, "A tool.", parameters or {"type": "object", "properties": {}})


async def ask(model, *messages, system="Be brief.", seen=None, **request):
    """The reply, having checked that it is its deltas joined and that all of it can be stored."""
    text, reasoning = [] if seen is None else seen, []
    request = ModelRequest(system, list(messages) or [user()], **request)
    reply = await model.respond(request, Deltas(text.append, reasoning.append))
    assert all(text) and all(reasoning)
    if model.capabilities.streaming:
        assert ("".join(text), "".join(reasoning)) == (reply.text, reply.reasoning)
    to_json([text, reasoning, reply])
    return reply


async def failure(model, *messages, **request):
    with pytest.raises(ModelError) as caught:
        await ask(model, *messages, **request)
    to_json(caught.value.detail)
    return caught.value


def stored(reply):
    """The reply as it comes back from a database, followed by a result for each of its calls."""
    message = Message(
        role="assistant",
        content=reply.text,
        reasoning=reply.reasoning or None,
        tool_calls=reply.tool_calls,
        backstage=PrivateMetadata(replay=from_json(to_json(reply.replay))),
    )
    return [message, *(Message(role="tool", tool_call_id=call.id, content="done") for call in reply.tool_calls)]


def events(*frames):
    return Raw("".join(f"data: {frame if isinstance(frame, str) else json.dumps(frame)}\n\n" for frame in frames))


def chunk(finish=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish}]}


def calls_of(reply):
    return [(made.name, made.arguments) for made in reply.tool_calls]


def whole(answer, status=200):
    return Raw(json.dumps(answer), status, "application/json")
