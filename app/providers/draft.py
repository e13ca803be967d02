"""The pieces of a reply, made safe to show, store and send back."""

import json
from collections.abc import Callable
from typing import Any

from ..core.encoding import clean_text, from_json, nests_deeper
from ..core.messages import Source, Usage
from ..core.records import JsonObject

MAX_DEPTH = 64
_MAX_TOKENS = 10**9


class Text:
    """Passes deltas on and keeps them. None is empty, and none holds half of a surrogate pair."""

    def __init__(self, send: Callable[[str], None]) -> None:
        self.parts: list[str] = []
        self._send = send
        self._half = ""

    def add(self, delta: str) -> None:
        if not delta.isascii() or self._half:
            delta, self._half = self._half + delta, ""
            if "\ud800" <= delta[-1] <= "\udbff":
                delta, self._half = delta[:-1], delta[-1]
            delta = clean_text(delta)
        if delta:
            self.parts.append(delta)
            self._send(delta)

    def finish(self) -> str:
        if self._half:
            self._half = ""
            self.add("\ufffd")
        return "".join(self.parts)


def read_arguments(raw: str) -> JsonObject | str:
    """A call's arguments, or their text if that is no JSON object that we can hold."""
    raw = clean_text(raw)
    if raw.strip() in ("", "null"):
        return {}
    try:
        value = from_json(raw)
    except ValueError:
        return raw
    return value if isinstance(value, dict) and not nests_deeper(value, MAX_DEPTH) else raw


def as_json_text(value: Any) -> str:
    """Some servers send arguments as an object where the format has text."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def storable(replay: JsonObject) -> JsonObject | None:
    return None if nests_deeper(replay, MAX_DEPTH) else dict(json.loads(clean_text(as_json_text(replay))))


def value_at(value: Any, *path: str) -> Any:
    """What stands at that place in a provider's JSON, whatever its shape, or `None`."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def count(report: Any, *path: str) -> int:
    """The number of tokens at that place in a usage report; 0 where there is none that makes sense."""
    tokens = value_at(report, *path)
    return int(tokens) if isinstance(tokens, int | float) and 0 <= tokens <= _MAX_TOKENS else 0


def usage_of(
    prompt: int, completion: int, *, cached: int, cache_write: int, reasoning: int, total: int = 0
) -> Usage | None:
    if not prompt and not completion:
        return None
    hidden = max(0, total - prompt - completion)  # Gemini and xAI leave their thinking out of the completion
    return Usage(
        prompt_tokens=prompt,
        completion_tokens=completion + hidden,
        total_tokens=prompt + completion + hidden,
        cached_tokens=cached,
        cache_write_tokens=cache_write,
        reasoning_tokens=reasoning or hidden,
    )


def source_of(citation: Any) -> Source:
    """A citation in any vendor's words. Clients make a link of the URL, so only a web address is kept as one."""
    fields = {"url": citation} if isinstance(citation, str) else value_at(citation, "url_citation") or citation

    def text(*names: str) -> str | None:
        found = (value_at(fields, name) for name in names)
        return next((clean_text(value) for value in found if value and isinstance(value, str)), None)

    place = text("url", "source")
    url = place if place and place.lower().startswith(("https://", "http://")) else None
    return Source(
        title=text("title", "document_title", "filename") or (None if url else place),
        url=url,
        page=count(fields, "start_page_number") or None,
        quote=text("cited_text", "content", "snippet"),
    )
