"""Turning the items of a client's history into a thread's messages."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from ....agent.runnable import Runnable
from ....core.errors import InvalidRequest, NotFound, TooLarge
from ....core.messages import Message, ToolCall
from ....core.records import new_id
from ....service.sizes import check_text
from ....store.threads import UNLISTED
from ...bodies import UserMessage
from ...deps import Caller
from .ask import Ask, Item
from .errors import invalid
from .history import StartingPoint

MAX_ITEMS = 10_000
THREAD_METADATA = {UNLISTED: "openai"}


@dataclass
class Import:
    me: Caller
    agent: Runnable
    ask: Ask

    async def message(self, item: Item) -> Message:
        """With the text and files of an item, within the limits."""
        try:
            files = [file.attachment() for file in item.files]
            return await UserMessage(content=item.text, attachments=files).build(self.me)
        except (InvalidRequest, TooLarge, NotFound) as error:
            raise type(error)(f"{self.ask.field_name}: {error.detail}", code=error.code) from None

    def unknown_call(self, item: Item) -> InvalidRequest:
        why = f"no call {item.call_id[:80]!r} waits for a result at that point."
        return invalid(self.ask.field_name, why, "unknown_tool_call")

    @asynccontextmanager
    async def messages(
        self, point: StartingPoint, items: Sequence[Item], *, is_followed: bool = True
    ) -> AsyncIterator[list[Message]]:
        """What the items add at that point, guarded and with their files stored. A question may follow them."""
        if len(items) > MAX_ITEMS:
            raise TooLarge(f"{self.ask.field_name}: at most {MAX_ITEMS} messages can be new. Send only the end.")
        own = [call for call in point.pending if call.kind == "client_tool"]
        waiting = {call.tool_call_id: ToolCall(id=call.tool_call_id, name=call.tool_name) for call in own}
        made: list[Message] = []
        for index, item in enumerate(items):
            if item.role == "tool":
                if not (call := waiting.pop(item.call_id, None)):
                    raise self.unknown_call(item)
                made.append(await self._result(call, item))
                continue
            made += _without_results(waiting)
            if item.role == "assistant":
                waiting = {call.id: _tool_call(call.name, call.arguments) for call in item.calls}
                check_text(self.me.runtime.settings, self.ask.field_name, item.text + "".join(map("".join, item.calls)))
                if item.text or waiting:
                    made.append(Message(role="assistant", content=item.text, tool_calls=list(waiting.values())))
                continue
            waiting = {}
            is_unanswered = items[index + 1].role == "user" if index + 1 < len(items) else is_followed
            made += await self._question(point, item, is_unanswered)
        made += _without_results(waiting)
        async with self.me.runtime.files.attached(self.me.owner, made) as ready:
            yield ready

    async def _result(self, call: ToolCall, item: Item) -> Message:
        check_text(self.me.runtime.settings, self.ask.field_name, item.text)
        result = Message.answering(call, item.text, outcome="succeeded")
        if item.files:
            sent = await self.message(item)
            result.attachments, result.pending_files = sent.attachments, sent.pending_files
        return result

    async def _question(self, point: StartingPoint, item: Item, is_unanswered: bool) -> list[Message]:
        me, thread_id = self.me, point.thread.thread.id if point.thread else ""
        try:
            return [
                await me.runtime.threads.inputs.for_thread(
                    me.principal, self.agent, thread_id, await self.message(item)
                )
            ]
        except (InvalidRequest, TooLarge) as error:
            # Clients keep a message that was refused. It must not bar those after it.
            if error.code == "empty_message":
                return []
            if not is_unanswered or error.code == "remote_file":
                raise
            why = error.detail.removeprefix(f"{self.ask.field_name}: ")
            self.ask.ignored[self.ask.field_name] = f"A message was left out. {why}"
            return []


def _tool_call(name: str, arguments: str) -> ToolCall:
    """Under an id of ours, since a client's may repeat."""
    return ToolCall.model_validate({"id": new_id("call"), "function": {"name": name, "arguments": arguments}})


def _without_results(waiting: dict[str, ToolCall]) -> list[Message]:
    why = "The client gave no result for this call."
    return [Message.answering(call, why, is_error=True, outcome="cancelled") for call in waiting.values()]
