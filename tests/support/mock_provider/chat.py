"""Chat Completions."""

import json

from treadle.core.messages import Message, ToolCall

from .answers import Word, tokens, wire_calls, words_of
from .rules import add_tool, require, seal, set_output_schema, text_in


def read(request):
    if form := request.body.get("response_format", {}).get("json_schema"):
        require(form["name"] and form["strict"], "an answer's schema must have a name, and be strict")
        set_output_schema(request, form["schema"])
    for tool in request.body.get("tools", ()):
        add_tool(request, tool["function"]["name"], tool["function"]["parameters"])
    for index, turn in enumerate(request.body["messages"]):
        role = turn["role"]
        require(role in ("user", "assistant", "tool") or (role, index) == ("system", 0), f"{role} is out of place")
        media = ("image_url", "file", "input_audio") if role == "user" else ()
        text = text_in(request, turn["content"] or "", "text", media)
        if role == "system":
            request.system = text
            continue
        require(turn["content"] or turn.get("tool_calls") or role == "tool", "a message must not be empty")
        require(turn.get("tool_calls") != [], "tool_calls must not be empty")
        calls = [
            ToolCall(id=call["id"], name=call["function"]["name"], arguments=json.loads(call["function"]["arguments"]))
            for call in turn.get("tool_calls", ())
        ]
        reasoning, answers = turn.get("reasoning_content"), turn.get("tool_call_id")
        if reasoning:
            signature = turn.get("extra_content", {}).get("signature")
            require(signature == seal(request.body["model"], reasoning), "this reasoning is not this model's")
        request.messages.append(
            Message(role=role, content=text, tool_calls=calls, tool_call_id=answers, reasoning=reasoning)
        )


def write(request, reply):
    def chunk(finish=None, **delta):
        return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    yield chunk(role="assistant", content="")
    yield from (Word(chunk(reasoning_content=word)) for word in words_of(reply.reasoning))
    if reply.reasoning:
        yield chunk(extra_content={"signature": seal(request.body["model"], reply.reasoning)})
    key = "refusal" if reply.finish == "refusal" else "content"
    yield from (Word(chunk(**{key: word})) for word in words_of(reply.text))
    for source in reply.sources:
        cited = {"url": source.url, "title": source.title, "content": source.quote}
        yield chunk(annotations=[{"type": "url_citation", "url_citation": cited}])
    for index, (call_id, name, arguments) in enumerate(wire_calls(reply)):
        yield chunk(tool_calls=[{"index": index, "id": call_id, "function": {"name": name, "arguments": ""}}])
        for piece in (arguments[:5], arguments[5:]):
            yield chunk(tool_calls=[{"index": index, "function": {"arguments": piece}}])
    yield chunk("length" if reply.finish == "length" else "tool_calls" if reply.tool_calls else "stop")
    if request.body.get("stream_options", {}).get("include_usage"):
        prompt, completion, cached, written = tokens(request, reply)
        usage = {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}
        yield {
            "choices": [],
            "usage": {**usage, "prompt_tokens_details": {"cached_tokens": cached, "cache_write_tokens": written}},
        }
    yield "[DONE]"
