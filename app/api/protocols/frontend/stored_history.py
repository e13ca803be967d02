"""The end of a stored thread, for a page that opens an earlier conversation."""

from dataclasses import dataclass
from itertools import dropwhile
from typing import Any, Self

from pydantic import ConfigDict, Field
from pydantic.alias_generators import to_camel

from ....core.messages import Message, Thread
from ....core.records import JsonObject, Record
from ....core.runs import Run
from ...deps import Caller
from ..pauses import pause_id
from .turn import DIGEST


class HistoryPage(Record):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True)

    messages: list[JsonObject] = Field(description="Oldest first.")
    next_cursor: str | None = Field(description="Send it as `cursor` for the messages before these.")
    active_run_id: str | None


@dataclass
class StoredHistory:
    """The newest messages, from the start of a turn."""

    thread: Thread
    messages: list[Message]
    next_cursor: str | None
    paused: Run | None = None
    pause_id: str = ""

    @classmethod
    async def load(cls, me: Caller, thread_id: str, limit: int, cursor: str | None) -> Self:
        page = await me.runtime.threads.messages(me.owner, thread_id, limit, cursor, backward=True)
        found, older = page.data[::-1], page.next_cursor
        if older and (whole := list(dropwhile(lambda message: not message.is_question, found))):
            found, older = whole, str(whole[0].sequence)
        thread = await me.runtime.threads.get(me.owner, thread_id)
        if thread.active_run_id and not cursor:
            run = (await me.runtime.runs.get(me.owner, thread.active_run_id)).run
            if run.pause:
                return cls(thread, found, older, run, pause_id((await me.runtime.feed.head(run.id))[0]))
        return cls(thread, found, older)

    def page_of(self, messages: list[JsonObject]) -> dict[str, Any]:
        """The fields of a `HistoryPage`."""
        return {"messages": messages, "next_cursor": self.next_cursor, "active_run_id": self.thread.active_run_id}


def sent_metadata(message: Message) -> JsonObject:
    """The field `metadata` of a user's message as its client sent it, if it had one."""
    theirs = {name: value for name, value in message.metadata.items() if name != DIGEST}
    return {"metadata": theirs} if theirs else {}
