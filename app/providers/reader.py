"""From the bytes of an answer to a `Reply`. Each wire format says what its frames mean."""

import json
from abc import ABC, abstractmethod
from codecs import BOM_UTF8
from collections.abc import Sequence
from typing import Any, ClassVar

import orjson

from ..core.encoding import clean_text
from ..core.messages import Source, ToolCall, Usage
from ..core.models import Deltas, Finish, ModelRequest, Reply, wire_name
from ..core.records import JsonObject
from .draft import Text, read_arguments, source_of, storable
from .failures import Refused
from .markup import AnswerText
from .sse import EventSplitter
from .vendors import Profile

MALFORMED = (AttributeError, LookupError, RecursionError, TypeError, ValueError)
"""What reading a frame of the wrong shape raises. Catching these costs a delta nothing, unlike checking its shape."""


class Reader(ABC):
    _arguments_key: ClassVar[bytes] = b'"arguments"'

    def __init__(self, request: ModelRequest, deltas: Deltas, origin: str, profile: Profile) -> None:
        self.request, self._origin = request, origin
        self._reasoning = Text(deltas.reasoning)
        self._text = AnswerText(deltas.text, self._reasoning, profile, request)
        self._citations: list[Any] = []
        self.reply = Reply()
        self.expect_answer()

    def expect_answer(self) -> None:
        self.ended = False
        self._splitter: EventSplitter | None = None
        self._start = bytearray()  # everything so far, until it proves to be a stream

    @abstractmethod
    def _read_event(self, event: Any) -> None:
        """Take in one frame of a stream."""

    @abstractmethod
    def _read_whole(self, answer: Any) -> None:
        """Take in an answer that came as one JSON object."""

    @abstractmethod
    def _finish(self) -> Reply:
        """The reply, now that nothing more will come."""

    def feed(self, chunk: bytes) -> None:
        if self._splitter is None:
            self._start += chunk if self._start else chunk.lstrip(BOM_UTF8 + b" \t\r\n")
            # The first character tells JSON from a stream. The content type is too often wrong.
            if not self._start or self._start.startswith((b"{", b"[")):
                return
            self._splitter, chunk = EventSplitter(), bytes(self._start)
        for data in self._splitter.feed(chunk):
            try:
                # orjson is the fastest, but it rounds large integers and refuses half a surrogate pair.
                event = _parse(data) if self._arguments_key in data else orjson.loads(data)
            except ValueError:
                if data.strip() in (b"[DONE]", b""):
                    self.ended |= b"[DONE]" in data
                    continue
                event = _parse(data)
            self._read_event(event)

    def close(self) -> None:
        if self._splitter is None and self._start:
            answer = _parse(bytes(self._start))
            if isinstance(answer, list) or answer.get("error"):
                raise Refused(answer)
            self._read_whole(answer)
        elif not self.ended:
            self._splitter = self._splitter or EventSplitter()
            try:
                self.feed(b"\n\n")  # the last event may lack its blank line
            except ValueError:
                raise cut_short() from None
        self.reply = self._finish()

    def _reply(
        self, finish: Finish, calls: Sequence[tuple[str, str]], usage: Usage | None, replay: JsonObject | None
    ) -> Reply:
        """`calls` are names and the text of arguments, as they came."""
        text = self._text.finish()
        if not calls and finish == "stop":
            calls = self._text.written_calls(text)
        if finish == "refusal" or not self.request.allow_tool_calls:
            calls = ()
        tool_calls = [ToolCall(name=self._own_name(name), arguments=read_arguments(raw)) for name, raw in calls]
        if calls and finish == "length" and not calls[-1][1].strip():
            tool_calls[-1].arguments = ""  # cut off before its first argument, which is not the same as having none
        return Reply(
            text=text,
            reasoning=self._reasoning.finish(),
            tool_calls=tool_calls,
            finish="tool_calls" if calls and finish == "stop" else finish,
            usage=usage,
            replay=storable({"origin": self._origin, **replay}) if replay else None,
            sources=self._sources(),
        )

    def _sources(self) -> list[Source]:
        sources = map(source_of, self._citations)
        distinct = {(source.title, source.url, source.page, source.quote): source for source in sources}
        return [source for fields, source in distinct.items() if any(fields)]

    def _own_name(self, name: str) -> str:
        for tool in self.request.tools:
            if name in (tool.name, wire_name(tool.name)):
                return tool.name
        earlier = (call.name for message in self.request.messages for call in message.tool_calls)
        return next((own for own in earlier if wire_name(own) == name), clean_text(name) or "unnamed")


def cut_short() -> Refused:
    return Refused("The answer was cut short.")


def _parse(data: bytes) -> Any:
    return json.loads(data.decode(errors="replace"))
