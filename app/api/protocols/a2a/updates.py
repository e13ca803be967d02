"""A run's events as the updates of a task."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing
from typing import Any

import orjson
from a2a import types

from ....core import events
from ....core.errors import Unavailable
from ....core.log import Entry
from ....core.runs import FOLLOWED, Run
from ...deps import Caller
from .. import calling
from .tasks import ANSWER, STATES, data_part, from_agent, task_of

Update = types.TaskStatusUpdateEvent | types.TaskArtifactUpdateEvent

GATHER_SECONDS = 0.03  # an update costs several times a native event, so words that come this close share one


class Updates:
    """The answer's artifact holds the message that is being written. The next replaces it, so no text is doubled."""

    def __init__(self, me: Caller, run: Run) -> None:
        self._me, self._run = me, run
        self._ids: dict[str, Any] = {"task_id": run.id, "context_id": run.thread_id}
        self._message_id, self._sent, self._unsent = "", list[str](), list[str]()

    async def after(self, cursor: int) -> AsyncIterator[Update]:
        """Until the run pauses or ends."""
        me, run = self._me, self._run
        async with aclosing(me.runtime.feed.follow(run.id, cursor)) as batches:
            async for entries in batches:
                for entry in entries:
                    for update in self._read(entry):
                        yield update
                for update in self._flush():
                    yield update
                if entries[-1].type == "llm_stream_chunk":
                    await asyncio.sleep(GATHER_SECONDS)
        stored = await me.runtime.runs.get(me.owner, run.id)
        if me.runtime.feed.closed and stored.run.status in FOLLOWED:
            raise Unavailable(f"This replica is stopping, and task {run.id} goes on. Subscribe to it.")
        task = await task_of(me, stored, 0)
        for artifact in task.artifacts:
            is_said = artifact.artifact_id == ANSWER and artifact.parts[0].text == "".join(self._sent) != ""
            if is_said:
                artifact.parts[0].text = ""
            yield types.TaskArtifactUpdateEvent(**self._ids, artifact=artifact, append=is_said, last_chunk=True)
        yield types.TaskStatusUpdateEvent(**self._ids, status=task.status, metadata=task.metadata)

    def _read(self, entry: Entry) -> Iterator[Update]:
        if entry.type == "llm_stream_chunk":
            event = orjson.loads(entry.json)
            if event["run_id"] == self._run.id:
                if event["data"]["message_id"] != self._message_id:
                    yield from self._flush()
                    self._message_id, self._sent = event["data"]["message_id"], []
                self._unsent.append(event["data"]["content_chunk"])
        elif entry.type in ("message_discarded", "execution_resumed", "execution_start"):
            if entry.event().run_id == self._run.id:
                had_text, self._sent, self._unsent = bool(self._sent), [], []
                if had_text:
                    yield self._text("", append=False)
                if entry.type != "message_discarded":
                    yield self._working(entry)
        elif entry.type in calling.NEWS:
            yield from self._flush()
            data = entry.event().data
            is_custom = isinstance(data, events.Custom)
            yield self._working(entry, data_part(data) if is_custom else types.Part(text=calling.news_in(data)))

    def _flush(self) -> Iterator[Update]:
        if text := "".join(self._unsent):
            update = self._text(text, append=bool(self._sent))
            self._sent.append(text)
            self._unsent = []
            yield update

    def _text(self, text: str, *, append: bool) -> Update:
        artifact = types.Artifact(artifact_id=ANSWER, name=ANSWER, parts=[types.Part(text=text)])
        return types.TaskArtifactUpdateEvent(**self._ids, artifact=artifact, append=append)

    def _working(self, entry: Entry, *parts: types.Part) -> Update:
        message = from_agent(self._run, f"{self._run.id}-{entry.position}", *parts) if parts else None
        status = types.TaskStatus(state=STATES["running"], message=message)
        status.timestamp.FromDatetime(entry.event().timestamp)
        return types.TaskStatusUpdateEvent(**self._ids, status=status)
