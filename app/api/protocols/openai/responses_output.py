"""An answer as a response object, whole or as events."""

from collections.abc import AsyncIterator

import orjson

from ....core.encoding import to_json, to_json_text
from ....core.messages import Usage
from ....core.records import JsonObject
from ....core.runs import PendingCall
from ...deps import Caller
from ..streams import DONE, Frames
from .answer import Answer
from .errors import error_object
from .retelling import Part, Retelling

# Open Responses requires every one of these.
DEFAULTS: JsonObject = {
    "object": "response",
    "tools": [],
    "tool_choice": "auto",
    "truncation": "disabled",
    "parallel_tool_calls": True,
    "text": {"format": {"type": "text"}},
    "reasoning": {"effort": None, "summary": None},
    "store": True,
    "background": False,
    "service_tier": "default",
    "metadata": {},
    **dict.fromkeys(["temperature", "top_p"], 1),
    **dict.fromkeys(["presence_penalty", "frequency_penalty", "top_logprobs"], 0),
    **dict.fromkeys(["completed_at", "incomplete_details", "error", "usage", "instructions", "previous_response_id"]),
    **dict.fromkeys(["max_output_tokens", "max_tool_calls", "safety_identifier", "prompt_cache_key"]),
}
_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}


def response(told: Retelling, status: str = "in_progress") -> JsonObject:
    """`status` holds while the answer has not ended."""
    details = told.details
    output = [_item(told, index, part) for index, part in enumerate(told.parts)]
    output += [_call(told, index, call) for index, call in enumerate(told.calls, len(output))]
    whole = {
        "id": f"resp_{told.answer.name}",
        **DEFAULTS,
        **(details.echo or {}),
        "created_at": int(details.created_at.timestamp()),
        "model": details.model,
        "status": status,
        "output": output,
        "treadle": told.extension(),
    }
    if told.run:
        whole["usage"] = usage_object(told.usage)
    if told.error and told.error.code == "run_cancelled":
        whole["status"] = "cancelled"
    elif told.error:  # strict clients take only OpenAI's own codes here
        whole |= {"status": "failed", "error": {"code": "server_error", "message": told.error.detail}}
        whole["treadle"]["error_code"] = told.error.code
    elif reason := _INCOMPLETE.get(told.finish):
        whole |= {"status": "incomplete", "incomplete_details": {"reason": reason}}
    elif told.ending:
        whole |= {"status": "completed", "completed_at": int(told.ending.event().timestamp.timestamp())}
    return whole


def usage_object(usage: Usage) -> JsonObject:
    return {
        "input_tokens": usage.prompt_tokens,
        "output_tokens": usage.completion_tokens,
        "total_tokens": usage.total_tokens,
        "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": usage.cache_write_tokens},
        "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
    }


def _content(told: Retelling, part: Part) -> JsonObject:
    if part.kind == "reasoning":
        return {"type": "summary_text", "text": part.text}
    annotations = [{"type": "url_citation", **cited} for cited in told.citations(part)]
    return {"type": "output_text", "text": part.text, "annotations": annotations, "logprobs": []}


def _item(told: Retelling, index: int, part: Part) -> JsonObject:
    content = [_content(told, part)] if part.pieces else []
    status = "completed" if part.is_whole else "incomplete" if told.is_over else "in_progress"
    if part.kind == "reasoning":
        return {"type": "reasoning", "id": f"rs_{told.answer.name}_{index}", "status": status, "summary": content}
    item = {"type": "message", "id": f"msg_{told.answer.name}_{index}", "status": status}
    return item | {"role": "assistant", "content": content}


def _call(told: Retelling, index: int, call: PendingCall) -> JsonObject:
    item = {"type": "function_call", "id": f"fc_{told.answer.name}_{index}", "status": "completed"}
    return item | {"call_id": call.tool_call_id, "name": call.tool_name, "arguments": to_json_text(call.arguments)}


class ResponseStream(Retelling):
    """Each reading counts the same events, so resuming is reading from the start and sending only the rest."""

    def __init__(self, me: Caller, answer: Answer, *, after: int = -1, with_events: bool = False) -> None:
        super().__init__(me, answer, is_live=True)
        self._after, self._with_events = after, with_events
        self._number = 0
        self._out = Frames()
        self._where: JsonObject = {}  # of the open part
        self._prefix = b""  # of its deltas

    async def frames(self) -> AsyncIterator[bytes]:
        self._send("response.created", response=(begun := response(self)))
        self._send("response.in_progress", response=begun)
        yield self._out.take() or b": open\n\n"
        async for _ in self.follow():
            if self._out:
                yield self._out.take()
        self._send_calls()
        ended = response(self)
        if (error := self.error) and ended["status"] == "failed":
            self._number = max(self._number, self._after + 1) if not self.run else self._number
            payload = error_object(error.status, error.code, error.detail)
            # OpenAI has the error's fields beside the event's type, and Open Responses has them under `error`.
            self._send("error", **payload | {"type": "error"}, error=payload)
        self._send(f"response.{ended['status'].replace('cancelled', 'incomplete')}", response=ended)
        yield self._out.take() + DONE

    def opened(self, part: Part) -> None:
        index, is_text = len(self.parts) - 1, part.kind == "text"
        item = _item(self, index, part) | {"status": "in_progress"}
        self._where = {"item_id": item["id"], "output_index": index, "content_index" if is_text else "summary_index": 0}
        self._send("response.output_item.added", output_index=index, item=item)
        holder, text = _event_names(part)
        self._send(f"{holder}.added", **self._where, part=_content(self, part))
        delta = {"type": f"{text}.delta", **self._where, **({"logprobs": []} if is_text else {})}
        self._prefix = b'event: %b.delta\ndata: %b,"sequence_number":' % (text.encode(), to_json(delta)[:-1])

    def added(self, text: str) -> None:
        if self._number > self._after:
            self._out.append(b'%b%d,"delta":%b}\n\n' % (self._prefix, self._number, orjson.dumps(text)))
        self._number += 1

    def closed(self, part: Part) -> None:
        index, content, (holder, text) = self._where["output_index"], _content(self, part), _event_names(part)
        for number, annotation in enumerate(content.get("annotations", ())):
            self._send(f"{text}.annotation.added", **self._where, annotation_index=number, annotation=annotation)
        self._send(
            f"{text}.done", **self._where, text=content["text"], **({"logprobs": []} if part.kind == "text" else {})
        )
        self._send(f"{holder}.done", **self._where, part=content)
        self._send("response.output_item.done", output_index=index, item=_item(self, index, part))

    def passed_on(self, event: JsonObject) -> None:
        if self._with_events:
            self._send(f"treadle:{event['type']}", run_id=event["run_id"], data=event["data"])

    def may_have_missed(self) -> bool:
        return self._after >= self._number

    def _send_calls(self) -> None:
        for index, call in enumerate(self.calls, len(self.parts)):
            item = _call(self, index, call)
            where, arguments = {"item_id": item["id"], "output_index": index}, item["arguments"]
            begun = item | {"status": "in_progress", "arguments": ""}
            self._send("response.output_item.added", output_index=index, item=begun)
            self._send("response.function_call_arguments.delta", **where, delta=arguments)
            self._send("response.function_call_arguments.done", **where, name=call.tool_name, arguments=arguments)
            self._send("response.output_item.done", output_index=index, item=item)

    def _send(self, kind: str, /, **fields: object) -> None:
        if self._number > self._after:
            event = to_json({"type": kind, "sequence_number": self._number, **fields})
            self._out.append(b"event: %b\ndata: %b\n\n" % (kind.encode(), event))
        self._number += 1


def _event_names(part: Part) -> tuple[str, str]:
    """How the events of a part begin, and those of its text."""
    if part.kind == "text":
        return "response.content_part", "response.output_text"
    return "response.reasoning_summary_part", "response.reasoning_summary_text"
