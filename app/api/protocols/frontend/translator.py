"""Retelling a run's events in a protocol where text comes in parts that are opened and closed."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Any, ClassVar

import orjson
from fastapi import Response

from ....core import events
from ....core.encoding import to_json
from ....core.log import Entry
from ....core.messages import Message
from ....core.records import JsonObject, Record
from ....core.runs import Run, RunError
from ...deps import Caller
from ...sse import event_stream
from ..pauses import pause_id
from ..sent import as_ignored
from ..streams import CHUNKS, Frames, Kind
from .answering import TurnAnswer

UNTOLD = {"iteration_start", "llm_response", "tool_selected"}
RECALLED = {"execution_start", "message_created", "execution_paused", "execution_complete"}
CUT = RunError(
    code="stream_interrupted",
    message="The stream was cut before the run ended. The run goes on: resume the stream for the rest.",
    retryable=True,
)


@dataclass
class StreamedMessage:
    """A message that is being streamed. At most one of its parts is open."""

    id: str
    run_id: str
    said: dict[Kind, list[str]] = field(default_factory=lambda: {"reasoning": [], "text": []})
    open: Kind | None = None
    delta_prefix: bytes = b""  # of the open part's frames


class Translator(ABC):
    headers: ClassVar[dict[str, str]] = {}
    trailer: ClassVar[bytes] = b""

    def __init__(self, me: Caller, answer: TurnAnswer) -> None:
        self.me, self.answer, self.run_id = me, answer, answer.run_id
        self.drafts: dict[str, StreamedMessage] = {}
        self._ending: tuple[Run, Any, int] | None = None  # while the last event was the run's pause or end
        self._out = Frames()

    # What a protocol defines

    @abstractmethod
    def begin(self, past: list[Record]) -> None:
        """Open the stream. `past` has the `RECALLED` events of the run from before the part that is told."""

    @abstractmethod
    def tell_ignored(self, ignored: list[JsonObject]) -> None:
        """What the request held that was not taken."""

    @abstractmethod
    def open_part(self, draft: StreamedMessage, kind: Kind) -> JsonObject:
        """Returns the part's delta event, less its `delta`."""

    @abstractmethod
    def close_part(self, draft: StreamedMessage, kind: Kind) -> None: ...

    @abstractmethod
    def retract(self, draft: StreamedMessage) -> None:
        """Take a closed draft off the screen."""

    @abstractmethod
    def tell(self, run_id: str, data: Record) -> None:
        """Any other event. A message's text has been sent by the time it is told."""

    @abstractmethod
    def finish(self, run: Run, structured_data: Any, pause: str) -> None:
        """The run is paused, completed or cancelled. `pause` is an id for the pause."""

    @abstractmethod
    def fail(self, error: RunError, run: Run | None) -> None: ...

    def shows_text_of(self, run_id: str) -> bool:
        return True

    # What it may use

    def send(self, kind: str, **fields: Any) -> None:
        self.send_part({"type": kind, **fields})

    def send_part(self, part: JsonObject) -> None:
        self._out.add(part)

    def response(self) -> Response:
        batches = self.me.runtime.feed.follow(self.run_id, self.answer.cursor)
        return event_stream(self._frames(batches), {"X-Run-Id": self.run_id, **self.headers})

    async def _frames(self, batches: AsyncIterator[list[Entry]]) -> AsyncIterator[bytes]:
        self.begin([entry.event().data for entry in self.answer.past if entry.type in RECALLED])
        if self.answer.ignored:
            self.tell_ignored(as_ignored(self.answer.ignored))
        yield self._out.take()
        is_news = False
        async for entries in batches:
            is_news = True
            for entry in entries:
                self._read(entry)
            if self._out:
                yield self._out.take()
        if not (is_news or self.me.runtime.feed.closed) and self.answer.past:
            self._read(self.answer.past[-1])  # the run still stands at the pause that the client knows
        self._end()
        yield self._out.take() + self.trailer

    def _read(self, entry: Entry) -> None:
        if chunk := CHUNKS.get(entry.type):
            event = orjson.loads(entry.json)
            self._say(event["run_id"], event["data"]["message_id"], chunk[0], event["data"][chunk[1]])
            return
        self._ending = None
        if entry.type in UNTOLD or not entry.is_known:
            return
        event = entry.event()
        match data := event.data:
            case events.ExecutionPaused() | events.ExecutionComplete() if event.run_id == self.run_id:
                self._ending = data.run, data.get("structured_data"), entry.position
            case events.MessageDiscarded():
                self._discard(data.message_id)
            case events.ExecutionResumed():
                self._discard(*self.drafts)
            case events.MessageCreated(message=Message(role="assistant") as message):
                self._complete(event.run_id, message)
        self.tell(event.run_id, data)

    def _say(self, run_id: str, message_id: str, kind: Kind, text: str) -> None:
        if not (text and self.shows_text_of(run_id)):
            return
        if not (draft := self.drafts.get(message_id)):
            draft = self.drafts[message_id] = StreamedMessage(message_id, run_id)
        if draft.open != kind:
            self._close(draft)
            draft.open, draft.delta_prefix = kind, b'data: %b,"delta":' % to_json(self.open_part(draft, kind))[:-1]
        draft.said[kind].append(text)
        self._out.append(b"%b%b}\n\n" % (draft.delta_prefix, orjson.dumps(text)))

    def _close(self, draft: StreamedMessage) -> None:
        if draft.open:
            self.close_part(draft, draft.open)
            draft.open = None

    def _discard(self, *message_ids: str) -> None:
        for message_id in message_ids:
            if draft := self.drafts.pop(message_id, None):
                self._close(draft)
                self.retract(draft)

    def _complete(self, run_id: str, message: Message) -> None:
        """Bring what was streamed into line with what was stored. An old run's chunks are pruned, for one."""
        whole: dict[Kind, str] = {"reasoning": message.reasoning or "", "text": message.content}
        draft = self.drafts.get(message.id)
        said = {kind: "".join(draft.said[kind]) if draft else "" for kind in whole}
        if not all(whole[kind].startswith(said[kind]) for kind in whole):
            self._discard(message.id)
            said = dict.fromkeys(whole, "")
        for kind, text in whole.items():
            self._say(run_id, message.id, kind, text[len(said[kind]) :])
        if draft := self.drafts.pop(message.id, None):
            self._close(draft)

    def _end(self) -> None:
        if not self._ending:
            return self.fail(CUT, None)
        self._discard(*self.drafts)
        run, structured_data, position = self._ending
        return self.fail(run.error, run) if run.error else self.finish(run, structured_data, pause_id(position))
