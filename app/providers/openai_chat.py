"""OpenAI's Chat Completions, which most other vendors and local servers speak too."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ..core.encoding import to_json_text
from ..core.messages import Message
from ..core.models import Deltas, Finish, Media, ModelRequest, Reply, wire_name
from ..core.records import JsonObject
from . import ollama
from .draft import as_json_text, count, usage_of
from .failures import OutputLimitRefused, Refused
from .reader import Reader, cut_short
from .remote import RemoteModel
from .schemas import parameters_of
from .vendors import Profile
from .writing import CACHE_MARKER, data_url, hashed_id, replay_of, wire_id, with_cache_marker, with_output_limit

if TYPE_CHECKING:
    from .client import Client

_LIMIT_FIELDS = ("max_tokens", "max_completion_tokens")
_MODEST_LIMIT = 4096
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_FINISHES: dict[str, Finish] = {"length": "length", "model_length": "length", "content_filter": "refusal"}
_DETAIL_TEXT = {"reasoning.text": "text", "reasoning.summary": "summary"}
_FAILED = re.compile(r"error|insufficient_system_resource|malformed|abort", re.IGNORECASE)


class OpenAIChat(RemoteModel):
    _prefix, _home = "openai-chat", "openai"
    _usual_media = ("image",)
    _format_option = ("response_format",)

    def _output_format(self, schema: JsonObject) -> JsonObject:
        return {"type": "json_schema", "json_schema": {"name": "answer", "strict": True, "schema": schema}}

    def _shows_life_early(self) -> bool:
        return super()._shows_life_early() and not self._profile.thinks_silently

    async def context_window(self) -> int | None:
        if not self._profile.cuts_prompt:
            return await super().context_window()
        return await ollama.context_of(self._access.url, self._model)

    async def _ask(self, client: "Client", request: ModelRequest, deltas: Deltas) -> Reply:
        profile = self._profile
        body = self._write(request, client.origin, profile)
        limit = None if self._options.keys() & _LIMIT_FIELDS else profile.output_limit

        async def send(limit: int | None) -> _ChatReader:
            reader = _ChatReader(request, deltas, client.origin, profile)
            sent = {**body, profile.output_limit_field: limit} if limit else body
            sent = with_output_limit(sent, request.max_output_tokens, profile.output_limit_field, *_LIMIT_FIELDS)
            await client.stream("/chat/completions", sent, reader)
            return reader

        try:
            reader = await send(limit)
        except OutputLimitRefused:
            if not limit:
                raise
            # Our limit is more than this model, what is left of its window, or the account's allowance has room for.
            reader = await send(_MODEST_LIMIT)
        if profile.cuts_prompt or reader.is_from_ollama:
            ollama.check_that_all_was_read(self.name, request, reader.reply.usage)
        return reader.reply

    def _write(self, request: ModelRequest, origin: str, profile: Profile) -> JsonObject:
        tools = [
            {"name": wire_name(tool.name), "description": tool.description, "parameters": parameters_of(tool, profile)}
            for tool in request.tools
        ]
        turns = self._messages(request, origin, profile)
        asks_for_usage = self.capabilities.streaming and profile.takes_stream_options
        fields = {
            "messages": turns,
            "tools": [{"type": "function", "function": tool} for tool in tools],
            "stream_options": {"include_usage": True} if asks_for_usage else None,
            "reasoning_effort": "none" if tools and profile.tools_need_reasoning_off else None,
        }
        body = self._body(request, fields)
        if profile.needs_cache_markers:
            body.pop("cache_control", None)
            for end in {0, len(turns) - 1}:  # of the prompt, which all threads share, and of this thread
                turns[end] = with_cache_marker(turns[end], self._options.get("cache_control", CACHE_MARKER))
        return body

    def _messages(self, request: ModelRequest, origin: str, profile: Profile) -> list[JsonObject]:
        system = request.system
        if request.output_schema and profile.hides_output_schema:
            system = f"{system}\n\nAnswer in JSON that fits this schema: {to_json_text(request.output_schema)}".lstrip()
        turns: list[JsonObject] = [{"role": "system", "content": system}] if system else []
        returned: list[Media] = []  # a tool's message holds only text, so its files follow the last result

        def add_user(text: str, media: Sequence[Media]) -> None:
            if not profile.takes_user_after_tool and turns and turns[-1]["role"] == "tool":
                turns.append({"role": "assistant", "content": "I have the results."})
            turns.append({"role": "user", "content": _parts(text, media) if media else text})

        def add_returned() -> None:
            add_user("The tools returned these files.", returned)
            returned.clear()

        for message in request.messages:
            if message.role == "tool":
                turns.append(
                    {
                        "role": "tool",
                        "tool_call_id": _call_id(message.tool_call_id, profile),
                        "content": message.content,
                    }
                )
                returned += request.media.get(message.id, ())
                continue
            if returned:
                add_returned()
            if message.role == "user":
                add_user(message.content, request.media.get(message.id, ()))
            else:
                turns.append(self._assistant(message, replay_of(message, origin), profile))
        if returned:
            add_returned()
        return turns

    def _assistant(self, message: Message, replay: JsonObject, profile: Profile) -> JsonObject:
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
                    "id": _call_id(call.id, profile),
                    "type": "function",
                    "function": {"name": wire_name(call.name), "arguments": to_json_text(call.arguments)},
                }
                for call in message.tool_calls
            ]
            for call, kept in zip(calls, replay.get("calls", ()), strict=False):
                call |= kept
            if profile.calls_need_signature:
                calls[0].setdefault("extra_content", turn.get("extra_content", _UNSIGNED))
            if profile.calls_need_reasoning:
                turn.setdefault("reasoning_content", "")
        return turn


def _call_id(call_id: str | None, profile: Profile) -> str:
    return hashed_id(call_id, profile.call_id_length) if profile.call_id_length else wire_id(call_id)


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
    def __init__(self, request: ModelRequest, deltas: Deltas, origin: str, profile: Profile) -> None:
        super().__init__(request, deltas, origin, profile)
        self.is_from_ollama = False
        self._calls: list[_Call] = []
        self._latest: dict[int | None, _Call] = {}  # by index
        self._reason: str | None = None
        self._refused = False
        self._cited: list[Any] = []
        self._usage: Any = None
        self._reasoning_field: str | None = None
        self._details: list[tuple[JsonObject, list[str]]] = []
        self._kept: JsonObject = {}

    def _read_event(self, event: Any) -> None:
        if isinstance(event, list) or event.get("error") or event.get("object") == "error":
            raise Refused(event)
        if groq := event.get("x_groq"):
            if error := groq.get("error"):
                raise Refused(error)
            self._usage = groq.get("usage") or self._usage
        if usage := event.get("usage"):
            self._usage = usage
            self.is_from_ollama = event.get("system_fingerprint") == "fp_ollama"
        if cited := event.get("search_results") or event.get("citations"):  # Perplexity and xAI: all of them so far
            self._cited = list(cited)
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
        self._citations += delta.get("annotations") or ()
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
        self._citations += self._cited
        kept = [call.kept for call in self._calls]
        replay = {"reasoning_field": self._reasoning_field, "fields": self._kept, "calls": kept}
        usage = usage_of(
            count(self._usage, "prompt_tokens"),
            count(self._usage, "completion_tokens"),
            total=count(self._usage, "total_tokens"),
            cached=count(self._usage, "prompt_tokens_details", "cached_tokens"),
            cache_write=count(self._usage, "prompt_tokens_details", "cache_write_tokens"),
            reasoning=count(self._usage, "completion_tokens_details", "reasoning_tokens"),
        )
        return self._reply(
            "refusal" if self._refused else _FINISHES.get(self._reason or "", "stop"),
            [(call.name, "".join(call.arguments)) for call in self._calls],
            usage,
            replay if self._reasoning_field or self._kept or any(kept) else None,
        )
