"""An answer as a chat completion, whole or in chunks."""

from collections.abc import AsyncIterator

import orjson

from ....core.encoding import to_json, to_json_text
from ....core.records import JsonObject
from ...deps import Caller
from ..streams import DONE, Frames
from .answer import Answer
from .errors import error_object
from .retelling import Part, Retelling

_FIELDS = {"text": "content", "reasoning": "reasoning_content"}


def completion(told: Retelling) -> JsonObject:
    message = {"role": "assistant", "content": told.joined("text") or (None if told.calls else ""), "refusal": None}
    extras = {
        "reasoning_content": told.joined("reasoning"),
        "tool_calls": _calls(told),
        "annotations": _annotations(told),
    }
    whole = message | {name: value for name, value in extras.items() if value}
    choice = {"index": 0, "message": whole, "logprobs": None, "finish_reason": told.finish}
    return {**_head(told, "chat.completion"), "choices": [choice], "usage": _usage(told), "treadle": told.extension()}


def _head(told: Retelling, kind: str) -> JsonObject:
    created = int(told.details.created_at.timestamp())
    return {"id": f"chatcmpl-{told.answer.name}", "object": kind, "created": created, "model": told.details.model}


def _calls(told: Retelling) -> list[JsonObject]:
    return [
        {
            "id": call.tool_call_id,
            "type": "function",
            "function": {"name": call.tool_name, "arguments": to_json_text(call.arguments)},
        }
        for call in told.calls
    ]


def _annotations(told: Retelling) -> list[JsonObject]:
    annotations, start = [], 0
    for part in (part for part in told.parts if part.kind == "text"):
        for cited in told.citations(part):
            span = {"start_index": start, "end_index": start + cited["end_index"]}
            annotations.append({"type": "url_citation", "url_citation": cited | span})
        start += len(part.text) + len("\n\n")
    return annotations


def _usage(told: Retelling) -> JsonObject:
    usage = told.usage
    return {
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.completion_tokens,
        "total_tokens": usage.total_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
    }


class ChatStream(Retelling):
    def __init__(self, me: Caller, answer: Answer, *, with_usage: bool) -> None:
        super().__init__(me, answer, is_live=True)
        self._with_usage = with_usage
        self._head = _head(self, "chat.completion.chunk") | ({"usage": None} if with_usage else {})
        self._out = Frames()
        self._prefix = b""  # of the open part's chunks

    async def frames(self) -> AsyncIterator[bytes]:
        self._send({"role": "assistant"})
        yield self._out.take()
        async for _ in self.follow():
            if self._out:
                yield self._out.take()
        if error := self.error:
            self._out.add({"error": error_object(error.status, error.code, error.detail)})
        else:
            self._send_end()
        yield self._out.take() + DONE

    def opened(self, part: Part) -> None:
        choice = b'"choices":[{"index":0,"finish_reason":null,"delta":{"%b":' % _FIELDS[part.kind].encode()
        self._prefix = b"data: %b,%b" % (to_json(self._head)[:-1], choice)
        if any(each.kind == part.kind for each in self.parts[:-1]):
            self.added("\n\n")

    def added(self, text: str) -> None:
        self._out.append(b"%b%b}}]}\n\n" % (self._prefix, orjson.dumps(text)))

    def passed_on(self, event: JsonObject) -> None:
        self._send({}, treadle={"event": event})

    def _send_end(self) -> None:
        for index, call in enumerate(_calls(self)):
            self._send({"tool_calls": [{"index": index, **call}]})
        if annotations := _annotations(self):
            self._send({"annotations": annotations})
        self._send({}, self.finish, treadle=self.extension())
        if self._with_usage:
            self._out.add({**self._head, "choices": [], "usage": _usage(self)})

    def _send(self, delta: JsonObject, finish: str | None = None, **more: object) -> None:
        self._out.add({**self._head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}], **more})
