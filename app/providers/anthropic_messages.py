"""Anthropic's Messages API."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from ..core.encoding import clean_text
from ..core.errors import ModelError
from ..core.messages import Message, Usage
from ..core.models import Deltas, Finish, Media, ModelRequest, Reply, wire_name
from ..core.records import JsonObject
from .draft import as_json_text, count, read_arguments, usage_of
from .failures import Refused
from .reader import Reader, cut_short
from .remote import RemoteModel
from .schemas import parameters_of
from .vendors import Profile
from .writing import CACHE_MARKER, laid_out, replay_of, to_wire, wire_id, with_cache_marker, with_output_limit

if TYPE_CHECKING:
    from .client import Client

_MAX_TOKENS = 32_000  # the API requires a limit, and every current model allows this one
_MAX_PAUSES = 10
_FINISHES: dict[str, Finish] = {"max_tokens": "length", "model_context_window_exceeded": "length", "refusal": "refusal"}


class Anthropic(RemoteModel):
    _prefix = _home = "anthropic"
    _api_headers: ClassVar[dict[str, str]] = {"anthropic-version": "2026-10-21"}
    _no_tool: ClassVar[JsonObject] = {"type": "none"}
    _format_option = ("output_config", "format")

    def _output_format(self, schema: JsonObject) -> JsonObject:
        return {"type": "json_schema", "schema": schema}

    async def _ask(self, client: "Client", request: ModelRequest, deltas: Deltas) -> Reply:
        profile = self._profile
        tools = [
            {
                "name": wire_name(tool.name),
                "description": tool.description,
                "input_schema": parameters_of(tool, profile),
            }
            for tool in request.tools
        ]
        # One cache marker follows the end of the thread. The other lets all threads share the tools and the prompt.
        cache = self._options.get("cache_control", CACHE_MARKER)
        system = [block | {"cache_control": cache} if cache else block for block in _text(request.system)]
        limit = profile.output_limit or _MAX_TOKENS
        body = self._body(
            request, {"max_tokens": limit, "system": system or None, "tools": tools, "cache_control": cache}
        )
        body = with_output_limit(body, request.max_output_tokens, "max_tokens")
        conversation = _Conversation(body)
        for message in request.messages:
            conversation.add(message, request.media.get(message.id, ()), replay_of(message, client.origin))

        reader = _MessagesReader(request, deltas, client.origin, profile)
        turns = asked = conversation.turns
        if profile.needs_cache_markers:
            turns = asked = [*turns[:-1], with_cache_marker(turns[-1], body.pop("cache_control", None))]
        for _ in range(_MAX_PAUSES):
            await client.stream("/v1/messages", {**body, "messages": turns}, reader)
            reply = reader.reply
            if reader.stop_reason != "pause_turn" or reply.tool_calls:
                if reply.replay:
                    reply.replay["prefix"] = conversation.fingerprint()
                return reply
            # One of Anthropic's own tools is taking long. The model goes on when it is sent its turn so far.
            so_far = _assistant_blocks(Message(role="assistant", content=reply.text), reply.replay or {})
            turns = [*asked, {"role": "assistant", "content": list(so_far)}]
            reader.expect_answer()
        raise ModelError(f"{self.name} paused its turn {_MAX_PAUSES} times without finishing.", "provider_rejected")


class _Conversation:
    """The turns of a request. Thinking is bound to all that came before it, and goes back only if that is unchanged."""

    def __init__(self, body: JsonObject) -> None:
        self.turns: list[JsonObject] = []
        self._digest = hashlib.sha256(to_wire([body.get("system"), body.get("tools")]))
        self._digested = 0

    def fingerprint(self) -> str:
        for turn in self.turns[self._digested :]:
            self._digest.update(to_wire(turn))
        self._digested = len(self.turns)
        return self._digest.hexdigest()[:32]

    def add(self, message: Message, media: Sequence[Media], replay: JsonObject) -> None:
        if message.role == "assistant":
            bound = replay and replay.get("prefix") == self.fingerprint()
            if blocks := list(_assistant_blocks(message, replay if bound else {})):
                self.turns.append({"role": "assistant", "content": blocks})
            return
        blocks = [*map(_media_block, media), *_text(message.content)] if media else _text(message.content)
        if message.role == "tool":
            is_error = message.is_error and not media  # a result with this mark may hold only text
            result = {"type": "tool_result", "tool_use_id": wire_id(message.tool_call_id), "is_error": is_error}
            blocks = [{**result, "content": blocks or _text("(empty)")}]
        if len(self.turns) > self._digested and self.turns[-1]["role"] == "user":
            self.turns[-1]["content"] += blocks
        else:
            self.turns.append({"role": "user", "content": blocks or _text("(empty)")})


def _assistant_blocks(message: Message, replay: JsonObject) -> Iterator[JsonObject]:
    for part, fields in laid_out(message, replay.get("layout")):
        if part is None:
            yield fields
        elif isinstance(part, str):
            yield from _text(part)
        else:
            yield {"type": "tool_use", "id": wire_id(part.id), "name": wire_name(part.name), "input": part.arguments}


def _text(text: str) -> list[JsonObject]:
    """A blank block is refused."""
    return [{"type": "text", "text": text}] if text and not text.isspace() else []


def _media_block(media: Media) -> JsonObject:
    source = {"type": "base64", "media_type": media.mime_type, "data": media.base64}
    return {"type": "image" if media.modality == "image" else "document", "source": source}


@dataclass
class _Block:
    start: JsonObject
    pieces: list[str] = field(default_factory=list)  # of its text, its thinking or its input
    signature: str = ""

    @property
    def text(self) -> str:
        return clean_text("".join(self.pieces))

    @property
    def input(self) -> str:
        return self.text or as_json_text(self.start.get("input") or "")


class _MessagesReader(Reader):
    _arguments_key = b'"input"'

    def __init__(self, request: ModelRequest, deltas: Deltas, origin: str, profile: Profile) -> None:
        self._blocks: list[_Block] = []  # of all the answers that make up the turn
        self._spent: Usage | None = None
        super().__init__(request, deltas, origin, profile)

    def expect_answer(self) -> None:
        super().expect_answer()
        self.stop_reason: str | None = None
        self._open: dict[int, _Block] = {}
        self._usage: JsonObject = {}
        self._explanation = ""

    def _read_event(self, event: Any) -> None:
        match event.get("type"):
            case "content_block_delta":
                self._read_delta(self._open[event["index"]], event["delta"])
            case "content_block_start":
                self._start_block(event["index"], event["content_block"])
            case "message_start":
                self._read_state({}, event["message"].get("usage"))
            case "message_delta":
                self._read_state(event["delta"], event.get("usage"))
            case "message_stop":
                self.ended = True
            case kind if kind == "error" or event.get("error"):
                raise Refused(event)

    def _read_whole(self, answer: Any) -> None:
        for index, block in enumerate(answer["content"]):
            self._start_block(index, block)
        self._read_state(answer, answer.get("usage"))
        self.ended = True

    def _start_block(self, index: int, start: JsonObject) -> None:
        self._open[index] = block = _Block(start)
        self._blocks.append(block)
        self._read_delta(block, start)
        if start["type"] == "text":
            self._citations += start.get("citations") or ()

    def _read_delta(self, block: _Block, delta: JsonObject) -> None:
        if piece := delta.get("text"):
            self._text.add(piece)
        elif piece := delta.get("thinking"):
            self._reasoning.add(piece)
        if piece := piece or delta.get("partial_json"):
            block.pieces.append(piece)
        if citation := delta.get("citation"):
            self._citations.append(citation)
        if "signature" in delta:
            block.signature += delta["signature"] or ""

    def _read_state(self, state: JsonObject, usage: JsonObject | None) -> None:
        self.stop_reason = state.get("stop_reason") or self.stop_reason
        self._explanation = (state.get("stop_details") or {}).get("explanation") or self._explanation
        self._usage |= {name: value for name, value in (usage or {}).items() if value}  # each count is a total so far

    def _finish(self) -> Reply:
        reason = self.stop_reason
        if not reason and not self.ended:
            raise cut_short()
        if reason == "schema_enforcement_failed":
            raise Refused("The answer did not keep to its schema.")
        if reason == "model_context_window_exceeded" and not self._text.started:
            raise Refused({"message": "The context window is full.", "code": 400})
        if reason == "refusal" and not self._text.started:
            self._text.add(self._explanation)

        cached = count(self._usage, "cache_read_input_tokens")
        written = count(self._usage, "cache_creation_input_tokens")
        usage = usage_of(
            count(self._usage, "input_tokens") + written + cached,
            count(self._usage, "output_tokens"),
            cached=cached,
            cache_write=written,
            reasoning=count(self._usage, "output_tokens_details", "thinking_tokens"),
        )
        self._spent = self._spent + usage if self._spent and usage else usage or self._spent
        calls = [(block.start["name"], block.input) for block in self._blocks if block.start["type"] == "tool_use"]
        layout = [entry for block in self._blocks if (entry := _layout_entry(block))]
        # A turn that stopped early may end in the middle of something that is refused on its own.
        whole = reason not in _FINISHES or not any("input" in entry.get("fields", ()) for entry in layout)
        replay = {"layout": layout} if whole and any("fields" in entry for entry in layout) else None
        return self._reply(_FINISHES.get(reason or "", "stop"), calls, self._spent, replay)


def _layout_entry(block: _Block) -> JsonObject | None:
    match block.start["type"]:
        case "text":
            return {"text": len(block.text)}
        case "tool_use":
            return {"call": True}
        case "thinking":
            signed = {"type": "thinking", "thinking": block.text, "signature": block.signature}
            return {"fields": signed} if block.signature else None
        case _ if "input" in block.start:
            return {"fields": {**block.start, "input": read_arguments(block.input)}}
        case _:
            return {"fields": block.start}
