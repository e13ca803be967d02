"""What the wire formats share in writing a request."""

import hashlib
import json
import re
from collections.abc import Iterator
from typing import Any

from ..core.encoding import clean_text, to_json
from ..core.messages import Message, ToolCall
from ..core.models import Media
from ..core.records import JsonObject

_PORTABLE_ID = re.compile(r"[a-zA-Z0-9_-]{1,40}")
CACHE_MARKER = {"type": "ephemeral"}


def to_wire(value: Any) -> bytes:
    try:
        return to_json(value)
    except ValueError:  # half a surrogate pair, from a prompt or a tool's description
        return clean_text(json.dumps(value, ensure_ascii=False)).encode()


def wire_id(call_id: str | None) -> str:
    """A call's id in a form that every format accepts. Ours already are; imported ones may not be."""
    return call_id if call_id and _PORTABLE_ID.fullmatch(call_id) else hashed_id(call_id, 32)


def hashed_id(call_id: str | None, length: int) -> str:
    return hashlib.sha256(ascii(call_id).encode()).hexdigest()[:length]


def data_url(media: Media) -> str:
    return f"data:{media.mime_type};base64,{media.base64}"


def with_cache_marker(turn: JsonObject, marker: Any) -> JsonObject:
    """A copy of the turn, whose last block asks for everything up to it to be cached."""
    content = turn["content"]
    if not marker or not content:
        return turn
    *blocks, last = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return {**turn, "content": [*blocks, {**last, "cache_control": marker}]}


def replay_of(message: Message, origin: str) -> JsonObject:
    """What this provider and model family asked to have back with the message. No other can read it."""
    replay = message.backstage.replay if message.backstage else None
    return replay if replay and replay.get("origin") == origin else {}


def laid_out(message: Message, layout: list[JsonObject] | None) -> Iterator[tuple[str | ToolCall | None, JsonObject]]:
    """An assistant's message in the order that its provider wrote it, each part with the fields kept for it.

    A layout's entries are `{"text": length}`, `{"call": True}`, or neither for an item that only the provider reads;
    any may have `"fields"`. If the message no longer fits its layout, it is its text and then its calls.
    """
    if (
        not layout
        or sum(entry.get("text", 0) for entry in layout) != len(message.content)
        or sum("call" in entry for entry in layout) != len(message.tool_calls)
    ):
        layout = [{"text": len(message.content)}, *[{"call": True}] * len(message.tool_calls)]
    calls, start = iter(message.tool_calls), 0
    for entry in layout:
        fields = entry.get("fields", {})
        if "text" in entry:
            if text := message.content[start : start + entry["text"]]:
                yield text, fields
            start += len(text)
        else:
            yield (next(calls) if "call" in entry else None), fields


def with_output_limit(body: JsonObject, most: int | None, *fields: str) -> JsonObject:
    """A request may lower the limit that its body has in one of these fields. If it has none, the first is set."""
    if not most:
        return body
    field = next((each for each in fields if body.get(each)), fields[0])
    return body | {field: min(body.get(field) or most, most)}
