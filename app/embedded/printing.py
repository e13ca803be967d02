"""A run's events, written for a terminal."""

import re
from typing import Any, TextIO

from ..core.encoding import to_json_text
from ..core.events import ExecutionEvent

BRIEF_CHARS = 200
# Control characters, which could drive the terminal, and those that break or reorder a line.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def harmless(text: str) -> str:
    """Text that a terminal will only show. In a JSON string, the escapes stand for the same characters."""
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text.replace("\r\n", "\n"))


class Printer:
    """The answer as it streams, with a line for each other thing that a person wants to know of."""

    def __init__(self, out: TextIO, *, detailed: bool = False) -> None:
        self._out, self._detailed = out, detailed
        self._members: dict[str, str] = {}  # their names, by run
        self._mid_line = False

    def show(self, event: ExecutionEvent) -> None:
        if event.type == "execution_start" and event.data.run.parent_run_id:
            self._members[event.run_id] = event.data.run.agent
        member = self._members.get(event.run_id)
        if event.type == "llm_stream_chunk":
            if not member:  # its answer shows as a tool's result
                self._write(event.data.content_chunk)
        elif note := self._describe(event, is_root=not member):
            self.end_line()
            self.write_note(harmless(f"[{member}] {note}" if member else note))
        elif event.type == "message_created" and not member:
            self.end_line()

    def show_json(self, event: ExecutionEvent) -> None:
        self.write_note(harmless(to_json_text(event)))

    def write_note(self, note: str) -> None:
        print(note, file=self._out, flush=True)

    def end_line(self) -> None:
        if self._mid_line:
            self._write("\n")

    def _write(self, text: str) -> None:
        print(harmless(text), end="", file=self._out, flush=True)
        self._mid_line = not text.endswith("\n")

    def _brief(self, value: Any) -> str:
        text = to_json_text(value)
        return text if self._detailed or len(text) <= BRIEF_CHARS else f"{text[:BRIEF_CHARS]}..."

    def _describe(self, event: ExecutionEvent, is_root: bool) -> str | None:
        match event.type:
            case "tool_selected":
                return f"-> {event.data.tool_name} {self._brief(event.data.arguments)}"
            case "tool_progress":
                done = f"{event.data.progress:g}" + (f"/{event.data.total:g}" if event.data.total else "")
                return f".. {event.data.tool_name} {done} {event.data.message or ''}".rstrip()
            case "tool_result" if event.data.result is None:  # as when the agent hides its results
                return f"<- {event.data.tool_name}"
            case "tool_result":
                return f"<- {event.data.tool_name} {self._brief(event.data.result)}"
            case "tool_error" if event.data.error is None:
                return f"<- {event.data.tool_name} failed"
            case "tool_error":
                return f"<- {event.data.tool_name} failed: {self._brief(event.data.error)}"
            case "message_created" if event.data.message and event.data.message.role == "task":
                return f"<- {event.data.message.name} has ended: {self._brief(event.data.message.content)}"
            case "message_discarded":
                return "(That reply was cut off, and is dropped.)"
            case "execution_error":
                return f"Failed: {event.data.message}"
            case "execution_paused":
                return f"Paused: {event.data.run.pause and event.data.run.pause.reason}"
            case "execution_complete" if is_root and event.data.run.status == "cancelled":
                return "Cancelled."
            case "execution_complete" if is_root and event.data.run.stop_reason not in (None, "end_turn"):
                return f"Stopped: {event.data.run.termination_reason or event.data.run.stop_reason}"
            case "llm_thinking_chunk":
                return None
        return f"{event.type} {self._brief(event.data)}" if self._detailed else None
