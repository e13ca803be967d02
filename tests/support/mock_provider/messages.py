"""Anthropic Messages."""

import json
from itertools import count

from treadle.core.messages import Message, ToolCall

from .answers import Word, tokens, wire_calls, words_of
from .rules import add_tool, require, seal, set_output_schema, text_in


def _signature(body, turns, thinking):
    unmarked = json.loads(json.dumps(turns), object_hook=lambda part: {**part, "cache_control": None})
    return seal(body["model"], body.get("system"), body.get("tools"), unmarked, thinking)


def read(request):
    def text_of(blocks, media=()):
        texts = [blocks] if isinstance(blocks, str) else [block["text"] for block in blocks if block["type"] == "text"]
        require(all(text.strip() for text in texts), "a text block must not be blank")
        return text_in(request, blocks, "text", media)

    body, media = request.body, ("image", "document")
    require(request.headers.get("anthropic-version") or body.get("anthropic_version"), "the version is required")
    require(body.get("max_tokens"), "max_tokens is required")
    require(not {"temperature", "top_p", "top_k"} & set(body), "sampling parameters are not accepted")
    require(body.get("tool_choice", {}).get("type") not in ("any", "tool"), "a tool cannot be forced")
    if form := body.get("output_config", {}).get("format"):
        require(set(form) == {"type", "schema"}, "an answer's format has only a type and a schema")
        set_output_schema(request, form["schema"])
    request.system = text_of(body.get("system", ()))
    for tool in body.get("tools", ()):
        if "type" not in tool:
            add_tool(request, tool["name"], tool["input_schema"])
    for index, turn in enumerate(turns := body["messages"]):
        require(turn["role"] in ("user", "assistant") and turn["content"], "a turn must have a role and content")
        blocks = [{"type": "text", "text": turn["content"]}] if isinstance(turn["content"], str) else turn["content"]
        if turn["role"] == "user":
            results = [block for block in blocks if block["type"] == "tool_result"]
            require(blocks[: len(results)] == results, "results must come before anything else")
            require(not results or turns[index - 1]["role"] == "assistant", "all results must be in the next turn")
            for result in results:
                text, failed = text_of(result["content"], media), result.get("is_error", False)
                if failed:
                    text_of(result["content"])  # an error may hold only text
                request.messages.append(
                    Message(role="tool", tool_call_id=result["tool_use_id"], content=text, is_error=failed)
                )
            if rest := blocks[len(results) :]:
                request.messages.append(Message(role="user", content=text_of(rest, media)))
            continue
        request.messages.append(message := Message(role="assistant"))
        for block in blocks:
            if block["type"] == "thinking":
                signed = block["signature"] == _signature(body, turns[:index], block["thinking"])
                require(signed, "this thinking block is bound to a different conversation")
                message.reasoning = block["thinking"]
            elif block["type"] == "tool_use":
                message.tool_calls.append(ToolCall(id=block["id"], name=block["name"], arguments=block["input"]))
            elif block["type"] == "server_tool_use":
                if turn is turns[-1]:  # a paused turn is the one that may come last
                    request.messages.pop()
            elif block["type"] != "redacted_thinking":
                message.content += text_of([block])


def write(request, reply):
    indexes = count()

    def block(start, deltas):
        index = next(indexes)
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for delta in deltas:
            frame = {"type": "content_block_delta", "index": index, "delta": delta}
            yield Word(frame) if delta["type"] in ("text_delta", "thinking_delta") else frame
        yield {"type": "content_block_stop", "index": index}

    prompt, completion, cached, written = tokens(request, reply)
    cache = {"cache_read_input_tokens": cached, "cache_creation_input_tokens": written}
    usage = {"input_tokens": prompt - cached - written, "output_tokens": 0, **cache}
    yield {"type": "message_start", "message": {"role": "assistant", "content": [], "usage": usage}}
    yield {"type": "ping"}
    if reply.reasoning:
        signature = _signature(request.body, request.body["messages"], reply.reasoning)
        deltas = [{"type": "thinking_delta", "thinking": word} for word in words_of(reply.reasoning)]
        deltas.append({"type": "signature_delta", "signature": signature})
        yield from block({"type": "thinking", "thinking": "", "signature": ""}, deltas)
    if reply.text:
        deltas = [{"type": "text_delta", "text": word} for word in words_of(reply.text)]
        for source in reply.sources:
            cited = {"url": source.url, "title": source.title, "cited_text": source.quote}
            deltas.append({"type": "citations_delta", "citation": {"type": "web_search_result_location", **cited}})
        yield from block({"type": "text", "text": ""}, deltas)
    for call_id, name, arguments in wire_calls(reply):
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in (arguments[:5], arguments[5:])]
        yield from block({"type": "tool_use", "id": call_id, "name": name, "input": {}}, deltas)
    usual = "tool_use" if reply.tool_calls else "end_turn"
    reason = {"length": "max_tokens", "refusal": "refusal"}.get(reply.finish, usual)
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": completion}}
    yield {"type": "message_stop"}
