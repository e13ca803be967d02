"""`stream_tool_results=False` and `stream_tool_events=False`: keeping tool activity from clients."""

from ...core import events
from ...core.messages import Message
from ...core.records import Record
from ..pipeline import Builtin

_PAYLOADS: dict[type[Record], dict[str, object]] = {
    events.ToolResult: {"result": None},
    events.ToolFailure: {"error": ""},
    events.ToolProgress: {"message": None},
}


class Hiding(Builtin):
    """Events are filtered before they are stored. Messages are marked, and `Message.for_clients` goes by the mark.

    It goes by the run's config, so it holds wherever the run ends. Members' runs are hidden whole.
    """

    def filter_event(self, event: Record) -> Record | None:
        if not isinstance(event, events.ToolActivity):
            return event
        if self.execution.config.tool_visibility == "none":
            return None
        return event.model_copy(update=_PAYLOADS.get(type(event)))

    def mark_message(self, message: Message) -> None:
        if message.role == "tool" or message.tool_calls:
            message.ensure_backstage().tool_visibility = self.execution.config.tool_visibility
