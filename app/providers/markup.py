"""An open model writes its reasoning and its calls as tags, and some servers pass those on as the answer's text."""

import re
from collections.abc import Callable
from typing import Any, Literal

from ..core.encoding import from_json
from ..core.models import ModelRequest, wire_name
from .draft import Text, as_json_text
from .failures import Refused
from .vendors import Profile

_CALL_OPENINGS = (
    "<tool_call>",
    "<function=",
    "<function_calls>",
    "<minimax:tool_call>",
    "[TOOL_CALLS]",
    "<|python_tag|>",
    "<|tool_call",
    "<｜tool▁call",
    "<｜DSML｜",
)
_AROUND_JSON_CALLS = re.compile(r"</?tool_call>|\[TOOL_CALLS\]|<\|python_tag\|>")
_UNPARSED = (
    "The model wrote a tool call as text, so its server does not parse calls. Turn that on: for vLLM with "
    "--enable-auto-tool-choice and --tool-call-parser, and for llama.cpp with --jinja."
)


class AnswerText(Text):
    """Sorts what opens an answer into reasoning, calls and text, however the deltas are cut.

    Once the text has begun, a tag is part of it: the answer may well be about tags.
    """

    def __init__(self, send: Callable[[str], None], reasoning: Text, profile: Profile, request: ModelRequest) -> None:
        super().__init__(send)
        self._reasoning, self._request, self._leaks = reasoning, request, profile.leaks_markup
        self._closings = dict([("<think>", "</think>"), profile.reasoning_tags])
        self._call_openings = _CALL_OPENINGS if request.tools else ()
        self._state: Literal["opening", "reasoning", "calls", "text"] = "opening" if self._leaks else "text"
        self._closing = ""  # of the latest reasoning
        self._held = ""  # may be the start of a tag
        self._space: list[str] = []  # that came before anything else
        self._calls: list[str] = []

    @property
    def started(self) -> bool:
        return bool(self.parts or self._closing or self._held or self._space or self._calls)

    def add(self, delta: str) -> None:
        if self._state == "text":
            Text.add(self, delta)
            return
        rest, self._held = self._held + delta, ""
        while rest:
            rest = self._sort(rest)

    def finish(self) -> str:
        if self._state == "reasoning":
            self._reasoning.add(self._held)
        elif self._state == "opening":
            self._begin_text(self._held)
        self._state = "text"
        return super().finish()

    def written_calls(self, text: str) -> list[tuple[str, str]]:
        """The names and arguments of calls that came as markup. Markup that we cannot act on is no answer."""
        if self._calls:
            if calls := _json_calls("".join(self._calls)):
                return calls
            raise Refused(_UNPARSED, 400)
        if self._leaks and self._request.tools and self._ends_in_a_call(text.strip()):
            raise Refused(_UNPARSED, 400)
        return []

    def _ends_in_a_call(self, text: str) -> bool:
        """After other words, or as bare JSON. Clients have seen it as text by now, so it is not acted on."""
        names = [wire_name(tool.name) for tool in self._request.tools]
        if text.endswith("</tool_call>"):
            return any(name in text.rpartition("<tool_call>")[2] for name in names)
        is_bare = text.startswith("{") and not self._request.output_schema
        return is_bare and any(name in names for name, _ in _json_calls(text))

    def _sort(self, piece: str) -> str:
        """Deal with the start of `piece`, and return the rest."""
        if self._state == "calls":
            self._calls.append(piece)
        elif self._state == "reasoning":
            thought, closed, rest = piece.partition(self._closing)
            if closed:
                self._state = "opening"
            elif (tag := piece.rfind(self._closing[0])) >= 0 and self._closing.startswith(piece[tag:]):
                thought, self._held = piece[:tag], piece[tag:]
            self._reasoning.add(thought)
            return rest
        else:
            return self._open(piece)
        return ""

    def _open(self, piece: str) -> str:
        words = piece.lstrip()
        self._space.append(piece[: len(piece) - len(words)])
        for opening, closing in self._closings.items():
            if words.startswith(opening):
                self._state, self._closing = "reasoning", closing
                return words.removeprefix(opening)
        if words.startswith(self._call_openings):
            self._state = "calls"
            return words
        if any(tag.startswith(words) for tag in (*self._closings, *self._call_openings)):
            self._held = words
        else:
            self._begin_text(words)
        return ""

    def _begin_text(self, words: str) -> None:
        self._state = "text"
        self.add(words if self._closing else "".join(self._space) + words)


def _json_calls(markup: str) -> list[tuple[str, str]]:
    """All the calls, or none if any part is something else."""
    calls: list[Any] = []
    try:
        for piece in filter(str.strip, _AROUND_JSON_CALLS.split(markup)):
            calls += value if isinstance(value := from_json(piece), list) else [value]
        return [
            (call["name"].strip(), as_json_text(call["arguments" if "arguments" in call else "parameters"]))
            for call in calls
        ]
    except (AttributeError, LookupError, TypeError, ValueError):
        return []
