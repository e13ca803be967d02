"""Responses."""

import json
from itertools import pairwise

from treadle.core.messages import Message, ToolCall

from .answers import Word, ids, tokens, wire_calls, words_of
from .rules import add_tool, require, seal, set_output_schema, text_in


def read(request):
    body, messages = request.body, request.messages
    require("max_tokens" not in body, "max_tokens is max_output_tokens here")
    request.system = body.get("instructions", "")
    require("response_format" not in body, "response_format is text.format here")
    if (form := body.get("text", {}).get("format", {})).get("type") == "json_schema":
        require(form["name"] and form["strict"], "an answer's schema must have a name, and be strict")
        set_output_schema(request, form["schema"])
    for tool in body.get("tools", ()):
        if tool["type"] == "function":
            require("strict" in tool, "a tool must say whether it is strict")
            add_tool(request, tool["name"], tool["parameters"])

    def assistant():
        if not messages or messages[-1].role != "assistant":
            messages.append(Message(role="assistant"))
        return messages[-1]

    media, reasoning_ids = ("input_image", "input_file", "input_audio"), set()
    for item, following in pairwise([*body["input"], {}]):
        kind, item_id = item.get("type", "message"), item.get("id", "")
        if kind == "reasoning":
            require(item.get("encrypted_content") == seal(body["model"], item_id), "bad encrypted content")
            require(following.get("id", "").endswith(item_id), "an item of type 'reasoning' lacks its following item")
            reasoning_ids.add(item_id)
            assistant().reasoning = "".join(part["text"] for part in item["summary"])
            continue
        needs = item_id.partition("-after-")[2]
        require(not needs or needs in reasoning_ids, "an item lacks its item of type 'reasoning'")
        if kind == "function_call":
            call = ToolCall(id=item["call_id"], name=item["name"], arguments=json.loads(item["arguments"]))
            assistant().tool_calls.append(call)
        elif kind == "function_call_output":
            text = text_in(request, item["output"], "input_text", media)
            messages.append(Message(role="tool", tool_call_id=item["call_id"], content=text))
        elif item["role"] == "developer" and item is body["input"][0]:
            request.system += item["content"]
        elif item["role"] == "assistant":
            assistant().content += text_in(request, item["content"], "output_text")
        else:
            require(item["role"] == "user" and item["content"], "a message must be a user's, and not empty")
            messages.append(Message(role="user", content=text_in(request, item["content"], "input_text", media)))


def write(request, reply):
    output, suffix = [], ""

    def done(**item):
        output.append(item)
        return {"type": "response.output_item.done", "output_index": len(output) - 1, "item": item}

    yield {"type": "response.created", "response": {"status": "in_progress", "output": []}}
    if reply.reasoning:
        for word in words_of(reply.reasoning):
            yield Word(type="response.reasoning_summary_text.delta", delta=word)
        item_id, summary = f"rs_{next(ids)}", [{"type": "summary_text", "text": reply.reasoning}]
        suffix = f"-after-{item_id}"
        yield done(
            type="reasoning", id=item_id, summary=summary, encrypted_content=seal(request.body["model"], item_id)
        )
    if reply.text:
        kind, key = ("refusal", "refusal") if reply.finish == "refusal" else ("output_text", "text")
        yield from (Word(type=f"response.{kind}.delta", delta=word) for word in words_of(reply.text))
        cited = [{"type": "url_citation", "url": source.url, "title": source.title} for source in reply.sources]
        content = [{"type": kind, key: reply.text, "annotations": cited}]
        yield done(type="message", id=f"msg_{next(ids)}{suffix}", role="assistant", content=content)
    for call_id, name, arguments in wire_calls(reply):
        yield done(type="function_call", id=f"fc_{next(ids)}{suffix}", call_id=call_id, name=name, arguments=arguments)
    prompt, completion, cached, written = tokens(request, reply)
    cache = {"cached_tokens": cached, "cache_write_tokens": written}
    usage = {"input_tokens": prompt, "output_tokens": completion, "input_tokens_details": cache}
    status, details = (
        ("incomplete", {"reason": "max_output_tokens"}) if reply.finish == "length" else ("completed", None)
    )
    response = {"status": status, "incomplete_details": details, "output": output, "usage": usage}
    yield {"type": f"response.{status}", "response": response}
