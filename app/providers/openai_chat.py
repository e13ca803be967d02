"""OpenAI's Chat Completions, which most other vendors and local servers speak too."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ..core.encoding import to_json_text
from ..core.messages import Message
from ..core.models import Capabilities, Deltas, Finish, Media, Modality, ModelRequest, Reply, wire_name
from ..core.records import JsonObject
from .draft import as_json_text, count, usage_of
from .failures import Refused
from .reader import Reader, cut_short
from .remote import RemoteModel
from .vendors import Vendor, vendor_at
from .writing import data_url, hashed_id, parameters_of, replay_of, wire_id

if TYPE_CHECKING:
    from .client import Client

# Astra cannot stop reasoning. Left alone, it answers with the remedy: to use Responses.
_NO_TOOLS_WHILE_REASONING = re.compile(r"gpt-(5\.([4-9]|\d\d)|[6-9])(?!.*astra)")
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_FINISHES: dict[str, Finish] = {"length": "length", "model_length": "length", "content_filter": "refusal"}
_DETAIL_TEXT = {"reasoning.text": "text", "reasoning.summary": "summary"}
_FAILED = re.compile(r"error|insufficient_system_resource|malformed|abort", re.IGNORECASE)


class OpenAIChat(RemoteModel):
    _prefix, _sdk = "openai-chat", "openai"

    def _server(self) -> Vendor | None:
        """Whose habits to expect. OPENAI_BASE_URL may well point at another vendor."""
        return vendor_at(self._address()) if self._vendor.name == "openai" else self._vendor

    @cached_property
    def _dialect(self) -> str:
        return server.name if (server := self._server()) else ""

    def _usual_capabilities(self) -> Capabilities:
        media: set[Modality] = set(server.media if (server := self._server()) else Capabilities.media)
        return Capabilities(media=frozenset({"audio"} if re.match(r"gpt-.*audio", self._model) else media))

    async def _ask(self, client: "Client", request: ModelRequest, deltas: Deltas) -> Reply:
        tools = [
            {"name": wire_name(tool.name), "description": tool.description, "parameters": parameters_of(tool)}
            for tool in request.tools
        ]
        fields = {
            "messages": self._messages(request, client.origin),
            "tools": [{"type": "function", "function": tool} for tool in tools],
            # Mistral always reports usage, and refuses fields that it does not know.
            "stream_options": {"include_usage": True}
            if self.capabilities.streaming and self._dialect != "mistral"
            else None,
            "reasoning_effort": "none" if tools and _NO_TOOLS_WHILE_REASONING.match(self._model) else None,
        }
        reader = _ChatReader(request, deltas, client.origin)
        await client.stream("/chat/completions", self._body(request, fields), reader)
        return reader.reply

    def _messages(self, request: ModelRequest, origin: str) -> list[JsonObject]:
        turns: list[JsonObject] = [{"role": "system", "content": request.system}] if request.system else []
        returned: list[Media] = []  # a tool's message holds only text, so its files follow the last result

        def add_user(text: str, media: Sequence[Media]) -> None:
            if self._dialect == "mistral" and turns and turns[-1]["role"] == "tool":
                turns.append({"role": "assistant", "content": "I have the results."})
            turns.append({"role": "user", "content": _parts(text, media) if media else text})

        def add_returned() -> None:
            add_user("The tools returned these files.", returned)
            returned.clear()

        for message in request.messages:
            if message.role == "tool":
                turns.append(
                    {"role": "tool", "tool_call_id": self._id(message.tool_call_id), "content": message.content}
                )
                returned += request.media.get(message.id, ())
                continue
            if returned:
                add_returned()
            if message.role == "user":
                add_user(message.content, request.media.get(message.id, ()))
            else:
                turns.append(self._assistant(message, replay_of(message, origin)))
        if returned:
            add_returned()
        return turns

    def _assistant(self, message: Message, replay: JsonObject) -> JsonObject:
        turn: JsonObject = {"role": "assistant", "content": message.content or None}
        if replay:
            turn |= replay["fields"]
            if (name := replay["reasoning_field"]) == "content":
                thinking = {"type": "thinking", "thinking": _parts(message.reasoning or "", ())}
                turn["content"] = [thinking, *_parts(message.content, ())]
            elif name and "reasoning_details" not in turn:
                turn[name] = message.reasoning or ""
        if message.tool_calls:
            turn["tool_calls"] = calls = [
                {
                    "id": self._id(call.id),
                    "type": "function",
                    "function": {"name": wire_name(call.name), "arguments": to_json_text(call.arguments)},
                }
                for call in message.tool_calls
            ]
            for call, kept in zip(calls, replay.get("calls", ()), strict=False):
                call |= kept
            if self._dialect == "gemini":
                calls[0].setdefault("extra_content", turn.get("extra_content", _UNSIGNED))
            elif self._dialect == "deepseek":
                turn.setdefault("reasoning_content", "")
        return turn

    def _id(self, call_id: str | None) -> str:
        return hashed_id(call_id, 9) if self._dialect == "mistral" else wire_id(call_id)


def _parts(text: str, media: Sequence[Media]) -> list[JsonObject]:
    return [*([{"type": "text", "text": text}] if text else []), *map(_media_part, media)]


def _media_part(media: Media) -> JsonObject:
    if media.modality == "image":
        return {"type": "image_url", "image_url": {"url": data_url(media)}}
    if media.modality == "pdf":
        return {"type": "file", "file": {"filename": media.filename, "file_data": data_url(media)}}
    subtype = media.mime_type.partition("/")[2]
    return {"type": "input_audio", "input_audio": {"data": media.base64, "format": subtype.replace("mpeg", "mp3")}}


@dataclass
class _Call:
    id: str | None
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    kept: JsonObject = field(default_factory=dict)


class _ChatReader(Reader):
    def __init__(self, request: ModelRequest, deltas: Deltas, origin: str) -> None:
        super().__init__(request, deltas, origin)
        self._calls: list[_Call] = []
        self._latest: dict[int | None, _Call] = {}  # by index
        self._reason: str | None = None
        self._refused = False
        self._usage: Any = None
        self._reasoning_field: str | None = None
        self._details: list[tuple[JsonObject, list[str]]] = []
        self._kept: JsonObject = {}

    def _read_event(self, event: Any) -> None:
        if isinstance(event, list) or event.get("error") or event.get("object") == "error":
            raise Refused(event)
        if usage := event.get("usage"):
            self._usage = usage
        for choice in event.get("choices") or ():
            if choice.get("index"):
                continue
            if delta := choice.get("delta"):
                content = delta.get("content")
                if len(delta) == 1 and type(content) is str:  # nearly every frame
                    self._text.add(content)
                else:
                    self._read_delta(delta)
            if reason := choice.get("finish_reason"):
                if _FAILED.search(reason):
                    raise Refused(choice.get("error") or f"The answer ended with {reason!r}.")
                self._reason = reason.partition(":")[0]  # Gemini adds why, as in "content_filter: RECITATION"

    def _read_whole(self, answer: Any) -> None:
        choice = answer["choices"][0]
        delta = choice["message"]
        delta["tool_calls"] = [{**call, "index": index} for index, call in enumerate(delta.get("tool_calls") or ())]
        self._read_event({**answer, "choices": [{**choice, "delta": delta}]})
        self.ended = True

    def _read_delta(self, delta: JsonObject) -> None:
        for name in ("reasoning_content", "reasoning"):
            if reasoning := delta.get(name):
                self._reasoning_field = name
                self._reasoning.add(reasoning)
                break  # some servers send the same text under both names
        content = delta.get("content")
        if isinstance(content, list):  # Mistral
            for part in content:
                for thought in part.get("thinking") or ():
                    self._reasoning_field = "content"
                    self._reasoning.add(thought.get("text") or "")
                self._text.add(part.get("text") or "")
        elif content:
            self._text.add(content)
        if refusal := delta.get("refusal"):
            self._refused = True
            self._text.add(refusal)
        for part in delta.get("tool_calls") or ():
            self._read_call(part)
        for detail in delta.get("reasoning_details") or ():
            self._read_detail(detail)
        if extra := delta.get("extra_content"):
            self._kept["extra_content"] = extra

    def _read_call(self, part: JsonObject) -> None:
        index, call_id, function = part.get("index"), part.get("id"), part.get("function") or {}
        name, arguments = function.get("name"), function.get("arguments")
        call = self._latest.get(index)
        # An id and a name may come again with each piece. Gemini gives no index, and may give no id.
        if call is None or (name and call.name and (call_id != call.id if call_id else index is None)):
            call = self._latest[index] = _Call(call_id)
            self._calls.append(call)
        call.name = name or call.name
        if arguments is not None:
            call.arguments.append(as_json_text(arguments))
        if extra := part.get("extra_content"):
            call.kept["extra_content"] = extra

    def _read_detail(self, detail: JsonObject) -> None:
        """OpenRouter streams a signed block in pieces, and wants it back whole."""
        key = _DETAIL_TEXT.get(detail.get("type", ""))
        last = self._details[-1][0] if self._details else {}
        if not key or any(last.get(name) != detail.get(name) for name in ("type", "index")):
            self._details.append(({}, []))
        whole, pieces = self._details[-1]
        whole |= {name: value for name, value in detail.items() if value or name not in whole}
        if key:
            pieces.append(detail.get(key) or "")

    def _finish(self) -> Reply:
        if not self._reason and not self.ended:
            raise cut_short()
        if self._details:
            self._kept["reasoning_details"] = [
                {**whole, _DETAIL_TEXT[whole["type"]]: "".join(pieces)} if pieces else whole
                for whole, pieces in self._details
            ]
        kept = [call.kept for call in self._calls]
        replay = {"reasoning_field": self._reasoning_field, "fields": self._kept, "calls": kept}
        usage = usage_of(
            count(self._usage, "prompt_tokens"),
            count(self._usage, "completion_tokens"),
            total=count(self._usage, "total_tokens"),
            cached=count(self._usage, "prompt_tokens_details", "cached_tokens"),
            reasoning=count(self._usage, "completion_tokens_details", "reasoning_tokens"),
        )
        return self._reply(
            "refusal" if self._refused else _FINISHES.get(self._reason or "", "stop"),
            [(call.name, "".join(call.arguments)) for call in self._calls],
            usage,
            replay if self._reasoning_field or self._kept or any(kept) else None,
        )
