"""Cutting a text into passages, and a passage down to what a query found in it."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ..attachments import split_pages
from .terms import located_terms, query_terms

PASSAGE_CHARS = 2400  # about 500 tokens
SNIPPET_CHARS = 240
_BREAKS = "\n#", "\n\n", "\n", ". ", "。", " "  # the best place to cut comes first


class Passage(NamedTuple):
    text: str
    offset: int = 0  # in the whole text
    page: int | None = None


def split(text: str, size: int = PASSAGE_CHARS, *, has_pages: bool = False) -> Iterator[Passage]:
    """Passages of at most `size` characters. None crosses the end of a page."""
    offset = 0
    for number, page in split_pages(text, has_pages):
        offset, start = text.find(page, offset), 0
        while start < len(page):
            end = _end(page, start, size)
            if (passage := page[start:end]).strip():
                yield Passage(passage, offset + start, number)
            start = end
        offset += len(page)


def _end(text: str, start: int, size: int) -> int:
    left = len(text) - start
    if left <= size:
        return len(text)
    longest = min(size, left * 2 // 3)  # so that the last passage is no scrap
    for mark in _BREAKS:
        if (found := text.rfind(mark, start + longest // 2, start + longest)) >= 0:
            return found + len(mark.removesuffix("#"))
    return start + longest


def snippet(text: str, query: str, size: int = SNIPPET_CHARS) -> str:
    """The stretch of a passage that has the most of the query's terms, with "…" where it is cut."""
    if len(text) <= size:
        return text.strip()
    wanted = query_terms(query)
    found = [(offset, term) for offset, term in located_terms(text) if term in wanted]
    lead, in_reach = size // 4, Counter[int]()
    best, most, last = 0, 0, 0
    for offset, term in found:
        while last < len(found) and found[last][0] < offset + size - 2 * lead:
            in_reach[found[last][1]] += 1
            last += 1
        if (distinct := len(+in_reach)) > most:
            best, most = offset, distinct
        in_reach[term] -= 1
    start = max(0, min(best - lead, len(text) - size))
    end = start + size
    if start:
        start = text.find(" ", start, min(best, start + lead)) + 1 or start
    if end < len(text):
        end = text.rfind(" ", end - lead // 2, end) + 1 or end
    return f"{'…' if start else ''}{text[start:end].strip()}{'…' if end < len(text) else ''}"
