"""How pages and slides are marked in a file's text."""

import re
from collections.abc import Iterable
from typing import Literal

_MARK = re.compile(r"^\[(?:Page|Slide) ([0-9]{1,9})\]$\n?", re.MULTILINE)


def mark_pages(pages: Iterable[str], noun: Literal["Page", "Slide"]) -> str:
    """A line of the document's own that looks like a mark is indented, so that it is not taken for one."""
    texts = (_MARK.sub(r" \g<0>", re.sub(r"\r\n?", "\n", page).strip()) for page in pages)
    return "\n".join(f"[{noun} {number}]\n{text}\n" for number, text in enumerate(texts, 1))


def split_pages(text: str, has_pages: bool) -> list[tuple[int | None, str]]:
    """Each page's number and text. `has_pages` is whether the attachment has the attribute `pages`."""
    before, *rest = _MARK.split(text) if has_pages else [text]
    pages: list[tuple[int | None, str]] = [(None, before)] if before else []
    return pages + [(int(number), page.rstrip()) for number, page in zip(rest[::2], rest[1::2], strict=True)]
