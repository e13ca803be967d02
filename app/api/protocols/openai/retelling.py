"""Retelling a run's events to a client that can take nothing back, and knows no pause but a tool call."""

from collections.abc import AsyncIterator, Iterable
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Literal

import orjson

from ....core import events
from ....core.encoding import to_json_text
from ....core.errors import TreadleError, Unavailable
from ....core.log import Entry
from ....core.messages import Message, Source, Usage
from ....core.records import JsonObject
from ....core.runs import PendingCall, Run
from ....store import exchanges
from ...deps import Caller
from ..addresses import own_address, url_of
from ..sent import as_ignored
from ..streams import CHUNKS, Kind
from ..tasks import started_task
from .answer import Answer
from .errors import AnswerFailed
from .pauses import notice

Finish = Literal["stop", "tool_calls", "length", "content_filter"]

_FINISHES: dict[str | None, Finish] = {
    **dict.fromkeys(["length", "token_limit", "time_limit"], "length"),
    "refusal": "content_filter",
}
_READ = {"message_created", "message_discarded", "execution_resumed", "execution_paused", "execution_complete"}
_PASSED_ON = {"custom", "step_started", "step_completed", "execution_waiting"}


@dataclass
class Part:
    """The text or the reasoning of one message."""

    kind: Kind
    pieces: list[str] = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)
    is_whole: bool = False

    @property
    def text(self) -> str:
        return "".join(self.pieces)


class _Diverged(Exception):
    """The run no longer says what the client was told."""


class Retelling:
    """Gathers an answer. A stream overrides the hooks, to pass it on as it comes."""

    def __init__(self, me: Caller, answer: Answer, *, is_live: bool = False) -> None:
        self.me, self.answer, self.details = me, answer, answer.details
        self.parts: list[Part] = []
        self.calls: list[PendingCall] = []
        self.events: list[JsonObject] = []
        self.tasks: list[JsonObject] = []
        self.files: list[JsonObject] = []
        self.ignored = dict(answer.details.ignored)
        self.run: Run | None = None  # as it paused or ended
        self.ending: Entry | None = None
        self.error: TreadleError | None = None
        self._is_live = is_live and answer.details.pace == "words"
        self._open: Part | None = None
        self._draft: list[str] = []  # the text of the message under way
        self._ahead = ""  # sent of a draft that was discarded, and not yet said again
        self._is_second_try = False
        self._sources: list[Source] = []

    # Hooks

    def opened(self, part: Part) -> None: ...

    def added(self, text: str) -> None: ...

    def closed(self, part: Part) -> None: ...

    def passed_on(self, event: JsonObject) -> None: ...

    def may_have_missed(self) -> bool:
        """Whether the client has had more on an earlier connection than this reading has come to."""
        return False

    # The outcome

    @property
    def is_over(self) -> bool:
        return bool(self.run or self.error)

    @property
    def finish(self) -> Finish:
        return "tool_calls" if self.calls else _FINISHES.get(self.run.stop_reason if self.run else None, "stop")

    @property
    def usage(self) -> Usage:
        whole, spent = self.run.usage if self.run else Usage(), self.details.spent
        counts = [name for name in Usage.model_fields if name.endswith("_tokens")]
        return whole.model_copy(update={name: whole[name] - spent[name] for name in counts}) if spent else whole

    def joined(self, kind: Kind) -> str:
        return "\n\n".join(part.text for part in self.parts if part.kind == kind)

    def citations(self, part: Part) -> list[JsonObject]:
        """A source is of a whole message, so its span is the message's text."""
        cited = []
        for source in part.sources:
            if url := source.url or (
                source.attachment_id and self._url(f"/attachments/{source.attachment_id}/content")
            ):
                cited.append({"url": url, "title": source.title or url, "start_index": 0, "end_index": len(part.text)})
        return cited

    def extension(self) -> JsonObject:
        """What OpenAI's objects have no field for."""
        run = self.run
        return {
            "run_id": self.answer.run_id,
            "thread_id": run and run.thread_id,
            "pause": run and run.pause,
            "sources": [source for part in self.parts for source in part.sources],
            "files": self.files,
            "tasks": self.tasks,
            "events": self.events,
            "ignored": as_ignored(self.ignored),
        }

    def _url(self, path: str) -> str:
        return own_address(self.me.request) + path

    # Reading

    async def recall(self) -> list[Entry]:
        """Read as much as is stored. Returns the run's whole log, without chunks."""
        log = await self.me.runtime.runs.lasting_events(self.answer.run_id)
        self._read(entry for entry in log if entry.position > self.answer.position)
        return log

    async def follow(self) -> AsyncIterator[None]:
        """Read to the answer's end, with a stop after each batch."""
        async with aclosing(self.me.runtime.feed.follow(self.answer.run_id, self.answer.position)) as batches:
            async for entries in batches:
                self._read(entries)
                if self.is_over:
                    break
                yield
        if not self.is_over:
            detail = "The answer was cut off, and its run goes on. Send the same request again for all of it."
            self.error = Unavailable(detail, code="stream_interrupted", retry_after=1, run_id=self.answer.run_id)
        if self.error and self.error.code in ("stream_interrupted", "answer_retracted"):
            async with self.me.runtime.database.transaction() as db:
                await exchanges.owe(db, self.answer.run_id, self.answer.position)

    async def wait(self) -> None:
        async for _ in self.follow():
            pass

    def _read(self, entries: Iterable[Entry]) -> None:
        try:
            for entry in entries:
                if chunk := CHUNKS.get(entry.type):
                    if self._is_live and (event := orjson.loads(entry.json))["run_id"] == self.answer.run_id:
                        self._say(chunk[0], event["data"][chunk[1]])
                elif entry.type in _READ:
                    self._read_event(entry)
                    if self.is_over:
                        return
                elif entry.type in _PASSED_ON:
                    self.events.append(orjson.loads(entry.json))
                    self.passed_on(self.events[-1])
        except _Diverged:
            self.fail("answer_retracted", "The agent took back text that was sent. Send the same request again.")

    def fail(self, code: str, detail: str) -> None:
        self.error = AnswerFailed(detail, code=code, run_id=self.answer.run_id)

    def _read_event(self, entry: Entry) -> None:
        if (event := entry.event()).run_id != self.answer.run_id:
            return
        match data := event.data:
            case events.MessageCreated(message=message):
                self._read_message(message)
            case events.ExecutionResumed(reason="recovered"):
                self._check_chunks_are_kept()
                self._start_again()
            case events.MessageDiscarded():
                self._start_again()
            case events.ExecutionPaused() | events.ExecutionComplete():
                self.run, self.ending = data.run, entry
                self._end(data.run, data.get("content"), data.get("structured_data"))

    def _read_message(self, message: Message) -> None:
        for file in message.attachments if message.role != "user" else ():
            url = url_of(self.me, file)
            self.files.append({"id": file.id, "filename": file.filename, "mime_type": file.mime_type, "url": url})
        if task := started_task(message):
            self.tasks.append({"id": task["taskId"], "tool_name": message.name})
        if message.role != "assistant":
            return
        self._sources = message.sources
        limit, usage = self.details.limit, message.metrics and message.metrics.usage
        if limit and usage and usage.completion_tokens > limit.tokens:
            self.ignored[limit.field] = "The agent needed more for one of its replies."
        if self.details.pace == "end":
            return
        if message.content and not self._draft:
            self._check_chunks_are_kept()
        if not (self._draft or self._open):
            self._say("reasoning", message.reasoning or "")
        if not message.content.startswith("".join(self._draft)):
            self._start_again()
        self._say("text", message.content[sum(map(len, self._draft)) :])
        self._draft, self._is_second_try = [], bool(self._ahead)
        if not self._ahead:
            self._close()

    def _check_chunks_are_kept(self) -> None:
        """A crash loses the last chunks, and old ones are pruned. Then nobody can tell how far a client has read."""
        if self._is_live and self.may_have_missed():
            raise _Diverged

    def _start_again(self) -> None:
        self._ahead, self._draft = "".join(self._draft) + self._ahead, []
        self._is_second_try = self._open is not None

    def _say(self, kind: Kind, text: str) -> None:
        if kind == "text" and text:
            self._draft.append(text)
            if self._ahead:
                if not self._ahead.startswith(text[: len(self._ahead)]):
                    raise _Diverged
                text, self._ahead = text[len(self._ahead) :], self._ahead[len(text) :]
        elif self._is_second_try or self._draft:  # the client has had this message's reasoning
            return
        if not text:
            return
        if not self._open or self._open.kind != kind:
            self._close()
            self._open = Part(kind)
            self.parts.append(self._open)
            self.opened(self._open)
        self._open.pieces.append(text)
        self.added(text)

    def _close(self) -> None:
        if part := self._open:
            if part.kind == "text":
                part.sources, self._sources = self._sources, []
            self._open, part.is_whole = None, True
            self.closed(part)

    def _end(self, run: Run, content: str | None, data: object) -> None:
        if run.error:
            return self.fail(run.error.code, run.error.message)
        if run.status == "cancelled":
            return self.fail("run_cancelled", "The run was cancelled.")
        if self._ahead:
            raise _Diverged
        if run.pause:
            calls = [call for call in run.pause.pending if call.kind == "client_tool"]
            self.calls = calls[:1] if self.details.one_call else calls
            self._say("text", "" if calls else notice(run.id, run.pause))
        elif self.details.must_call and self.finish == "stop":
            return self.fail("tool_choice_unmet", "tool_choice: the agent answered without calling a tool.")
        elif not self.joined("text"):
            self._say("text", content or ("" if data is None else to_json_text(data)))
        return self._close()
