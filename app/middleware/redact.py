"""Replacing personal data and secrets in input, files, tool results and output."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from .._public import (
    Attachment,
    CallTool,
    ConfigurationError,
    Message,
    Middleware,
    RetryAgentRun,
    RunContext,
    StopAgentRun,
    ToolCall,
    ToolContext,
    ToolError,
)

# Each starts only at the start of a word and is bounded in length, so none takes long on any text.
EMAIL = r"(?<![\w.+%-])[\w.+%-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){1,8}"
CARD = r"(?<![\d.])(?:[2-6]\d{3}([ -]?)\d{4}\1\d{4}\1\d{4}(?:\d{3})?|3\d{3}([ -]?)\d{6}\2\d{4,5})(?!\d)"
KEY = (
    r"(?:\b|(?<=\\[nrt]))"  # in JSON, a word may follow a line break that is written as \n
    r"(?:(?:sk|pk|rk)[-_][\w-]{16,}|(?:AKIA|ASIA)[A-Z0-9]{16}|gh[pousr]_\w{20,}|github_pat_\w{20,}|xox[abprs]-[\w-]{10,}"
    r"|AIza[\w-]{30,}|eyJ[\w-]{10,}(?:\.[\w-]*){1,2})"
    r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?s:.*?)(?:-----END [A-Z ]{0,20}PRIVATE KEY-----|\Z)"
)


class Redact(Middleware):
    """Replaces each match with `[REDACTED:name]`.

    Args:
        patterns: Regular expressions by name. They are used besides the ready ones, `email`, `card` and `key`.
            `None` as a name's pattern turns that one off.
        window: The characters that a stream holds back. No pattern should need more before it matches.
    """

    EMAIL, CARD, KEY = EMAIL, CARD, KEY

    def __init__(
        self, patterns: Mapping[str, str | re.Pattern[str] | None] | None = None, *, window: int = 128
    ) -> None:
        if not isinstance(patterns, Mapping | None):
            raise ConfigurationError('Redact takes patterns by name, as in patterns={"ssn": r"..."}.')
        self.output_window = window
        self._patterns: dict[str, re.Pattern[str]] = {}
        for name, pattern in {"key": KEY, "email": EMAIL, "card": CARD, **(patterns or {})}.items():
            try:
                if pattern is not None:
                    self._patterns[name] = re.compile(pattern)
            except (re.error, TypeError) as error:
                raise ConfigurationError(
                    f"Redact: the pattern {name!r} is not a regular expression: {error}."
                ) from None

    def redact(self, value: Any) -> Any:
        """Text, or every string in JSON data."""
        if isinstance(value, dict):
            return dict(zip(_numbered(map(self.redact, value)), map(self.redact, value.values()), strict=True))
        if isinstance(value, list | tuple):
            return [self.redact(item) for item in value]
        if isinstance(value, int) and abs(value) >= 10**8:  # a card's number may be stored as one
            return value if (text := self.redact(str(value))) == str(value) else text
        if isinstance(value, str):
            for name, pattern in self._patterns.items():
                value = pattern.sub(lambda match, name=name: _replacement(name, match), value)  # type: ignore[misc]
        return value

    async def on_input(self, ctx: RunContext, message: Message) -> Message:
        with suppress(ValueError, RecursionError):  # structured input is JSON, and should stay so
            if isinstance(data := json.loads(message.content), dict | list) and (clean := self.redact(data)) != data:
                message.content = json.dumps(clean, ensure_ascii=False)
        message.content, message.metadata = self.redact(message.content), self.redact(message.metadata)
        return message

    async def on_attachment(self, ctx: RunContext, attachment: Attachment, text: str) -> str:
        return str(self.redact(text))

    async def wrap_tool(self, ctx: ToolContext, call: ToolCall, call_next: CallTool) -> Any:
        try:
            return self.redact(await call_next(call))
        except (ToolError, RetryAgentRun, StopAgentRun) as error:
            raise type(error)(self.redact(str(error))) from None

    async def on_output(self, ctx: RunContext, text: str) -> str:
        return str(self.redact(text))


def _numbered(keys: Iterable[Any]) -> Iterator[Any]:
    """Keys that have become alike are told apart, or all but one of their values would be lost."""
    seen = Counter[Any]()
    for key in keys:
        seen[key] += 1
        yield key if seen[key] == 1 else f"{key} ({seen[key]})"


def _replacement(name: str, match: re.Match[str]) -> str:
    is_other_number = match.re.pattern == CARD and not _passes_luhn(match[0])
    return match[0] if is_other_number or not match[0] else f"[REDACTED:{name}]"


def _passes_luhn(number: str) -> bool:
    digits = [int(character) for character in reversed(number) if character.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0
