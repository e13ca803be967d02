"""OpenAI's Responses API. Nothing is stored there: reasoning comes back sealed, and we send it again."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from ..core.encoding import clean_text, to_json_text
from ..core.messages import Message
from ..core.models import Deltas, Finish, Media, ModelRequest, Reply, wire_name
from ..core.records import JsonObject
from .draft import as_json_text, count, usage_of
from .failures import Refused
from .reader import Reader, cut_short
from .remote import RemoteModel
from .schemas import parameters_of
from .vendors import Profile
from .writing import data_url, laid_out, replay_of, wire_id, with_output_limit

if TYPE_CHECKING:
    from .client import Client


class OpenAIResponses(RemoteModel):
    _prefix, _home = "openai", "openai"
    _format_option = ("text", "format")

    async def _ask(self, client: "Client", request: ModelRequest, deltas: Deltas) -> Reply:
        profile = self._profile
        tools = [
            {
                "type": "function",
                "name": wire_name(tool.name),
                "description": tool.description,
                "parameters": parameters_of(tool, profile),
                "strict": False,
            }
            for tool in request.tools
        ]
        items = list(_items(request, client.origin))
        fields: JsonObject = {"input": items, "tools": tools, "store": False}
        if request.system and profile.system_as_message:
            items.insert(0, {"role": "developer", "content": request.system})
        elif request.system:
            fields["instructions"] = request.system
        reader = _ResponsesReader(request, deltas, client.origin, profile)
        body = with_output_limit(self._body(request, fields), request.max_output_tokens, "max_output_tokens")
        await client.stream("/responses", body, reader)
        return reader.reply

    def _output_format(self, schema: JsonObject) -> JsonObject:
        return {"type": "json_schema", "name": "answer", "strict": True, "schema": schema}


def _items(request: ModelRequest, origin: str) -> Iterator[JsonObject]:
    for message in request.messages:
        if message.role == "assistant":
            yield from _assistant_items(message, replay_of(message, origin))
            continue
        content = _content(message.content, request.media.get(message.id))
        if message.role == "tool":
            yield {"type": "function_call_output", "call_id": wire_id(message.tool_call_id), "output": content}
        else:
            yield {"role": "user", "content": content}


def _assistant_items(message: Message, replay: JsonObject) -> Iterator[JsonObject]:
    for part, fields in laid_out(message, replay.get("layout")):
        if part is None:
            yield fields
        elif not isinstance(part, str):
            name, arguments = wire_name(part.name), to_json_text(part.arguments)
            yield {"type": "function_call", "call_id": wire_id(part.id), "name": name, "arguments": arguments, **fields}
        elif "id" in fields:
            content = [{"type": "output_text", "text": part, "annotations": []}]
            yield {"type": "message", "role": "assistant", "status": "completed", "content": content, **fields}
        else:
            yield {"role": "assistant", "content": part, **fields}


def _content(text: str, media: Sequence[Media] | None) -> str | list[JsonObject]:
    if not media:
        return text
    return [*([{"type": "input_text", "text": text}] if text else []), *map(_media_part, media)]


def _media_part(media: Media) -> JsonObject:
    if media.modality == "image":
        return {"type": "input_image", "image_url": data_url(media), "detail": "auto"}
    if media.modality == "pdf":
        return {"type": "input_file", "filename": media.filename, "file_data": data_url(media)}
    return {"type": "input_audio", "audio_url": data_url(media)}


class _ResponsesReader(Reader):
    def __init__(self, request: ModelRequest, deltas: Deltas, origin: str, profile: Profile) -> None:
        super().__init__(request, deltas, origin, profile)
        self._done: list[tuple[int, JsonObject]] = []
        self._response: JsonObject | None = None

    def _read_event(self, event: Any) -> None:
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                self._text.add(event["delta"])
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self._reasoning.add(event["delta"])
            case "response.output_item.done":
                self._done.append((event.get("output_index") or 0, event["item"]))
            case "response.completed" | "response.incomplete" | "response.failed":
                self._read_whole(event["response"])
            case kind if kind == "error" or event.get("error"):
                raise Refused(event)

    def _read_whole(self, answer: Any) -> None:
        if answer.get("error") or answer.get("status") not in ("completed", "incomplete"):
            raise Refused(answer.get("error") or f"The answer ended as {answer.get('status')!r}.")
        self._response, self.ended = answer, True

    def _finish(self) -> Reply:
        if (response := self._response) is None:
            raise cut_short()
        # Items may be finished out of order.
        items = [item for _, item in sorted(self._done, key=lambda done: done[0])] or response.get("output") or []
        if not self._reasoning.parts:
            for item in _of_type(items, "reasoning"):
                for part in item.get("summary") or item.get("content") or ():
                    self._reasoning.add(part["text"])
        if not self._text.started:
            for item in _of_type(items, "message"):
                self._text.add(_text_of(item))
        for item in _of_type(items, "message"):
            self._citations += [note for part in item["content"] for note in part.get("annotations") or ()]

        finish: Finish = "length" if response["status"] == "incomplete" else "stop"
        filtered = (response.get("incomplete_details") or {}).get("reason") == "content_filter"
        if filtered or any(_of_type(item["content"], "refusal") for item in _of_type(items, "message")):
            finish = "refusal"
        report = response.get("usage")
        usage = usage_of(
            count(report, "input_tokens"),
            count(report, "output_tokens"),
            cached=count(report, "input_tokens_details", "cached_tokens"),
            cache_write=count(report, "input_tokens_details", "cache_write_tokens"),
            reasoning=count(report, "output_tokens_details", "reasoning_tokens"),
        )
        calls = [(call["name"], as_json_text(call.get("arguments"))) for call in _of_type(items, "function_call")]
        layout = _layout(items)
        return self._reply(finish, calls, usage, {"layout": layout} if any(e["fields"] for e in layout) else None)


def _layout(items: list[JsonObject]) -> list[JsonObject]:
    """Reasoning is refused without the item that followed it, and that item's id is refused without the reasoning."""
    layout: list[JsonObject] = []
    waiting: list[JsonObject] = []
    with_ids = False
    for item in items:
        kind = item.get("type")
        if kind == "reasoning":
            with_ids = bool(item.get("encrypted_content") or item.get("content"))  # else the id alone is "not found"
            if with_ids:
                waiting.append({"fields": {key: value for key, value in item.items() if key != "status"}})
        elif kind == "function_call" or (kind == "message" and _text_of(item)):
            fields = {key: item[key] for key in (("id", "phase") if with_ids else ("phase",)) if item.get(key)}
            entry = {"text": len(clean_text(_text_of(item)))} if kind == "message" else {"call": True}
            layout += [*waiting, {**entry, "fields": fields}]
            waiting = []
        else:  # a vendor's own tool, which cannot be sent back unless it was stored
            waiting, with_ids = [], False
    return layout


def _of_type(items: list[JsonObject], kind: str) -> list[JsonObject]:
    return [item for item in items if item.get("type") == kind]


def _text_of(message: JsonObject) -> str:
    return "".join(part.get("text") or part.get("refusal") or "" for part in message["content"])
