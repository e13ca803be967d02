"""What every format's answer is made of."""

import json
import re
from itertools import count

from treadle.core.messages import ToolCall
from treadle.core.models import Reply


class Word(dict):
    """A frame that carries a word of text or reasoning."""


ids = count(1)


def as_reply(step):
    if isinstance(step, Reply):
        return step
    return Reply(step) if isinstance(step, str) else Reply(tool_calls=[step] if isinstance(step, ToolCall) else step)


def words_of(text):
    return re.findall(r"\S+\s*|\s+", text)


def wire_calls(reply):
    for call in reply.tool_calls:
        arguments = call.arguments if isinstance(call.arguments, str) else json.dumps(call.arguments)
        yield f"vendor_{next(ids)}", call.name.replace(".", "_"), arguments


def tokens(request, reply):
    """Input, output, cached input, and input that was written to the cache."""
    if usage := reply.usage:
        return usage.prompt_tokens, usage.completion_tokens, usage.cached_tokens, usage.cache_write_tokens
    prompt = sum(len(text.split()) for text in [request.system, *(message.content for message in request.messages)])
    return prompt, len(words_of(reply.text)) + len(words_of(reply.reasoning)) + len(reply.tool_calls), 0, 0


def error_body(message, code=None):
    return {"type": "error", "error": {"type": "mock_error", "code": code, "message": message}}
