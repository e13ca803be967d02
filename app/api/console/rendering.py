"""Markdown as HTML that is safe to put in a page: no raw HTML, no images, and links only to the web and to mail."""

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import pygments
from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from pygments.formatters.html import HtmlFormatter
from pygments.lexers import get_lexer_by_name

from .maths import maths_plugin

CPU_SECONDS = 1.5
MAX_HIGHLIGHTED = 8000
LANGUAGES = {
    *("bash", "c", "cpp", "css", "diff", "go", "html", "java", "javascript", "js", "json", "py", "python"),
    *("ruby", "rust", "sh", "shell", "sql", "toml", "ts", "typescript", "xml", "yaml"),
}
CELL_BORDER = re.compile(r"(?<!\\)\|")
LINE_BREAK = re.compile(r"<br ?/?>", re.IGNORECASE)
# Stars and underscores that belong to a sum or a name, as in 2*3*4, x**2 and __init__, and mark no emphasis.
NO_EMPHASIS = re.compile(r"(?<=[a-zA-Z0-9)])(\*(?=[a-zA-Z0-9(])|\*\*(?=[0-9]))|__[a-z]{1,30}__")


@dataclass(frozen=True)
class Rendered:
    """HTML in two parts, so that a text which is still growing need not be sent again from its start."""

    settled: str  # the blocks that no appended text can change
    settled_lines: int  # the lines of source that they came from
    rest: str


def render_all(texts: Sequence[str]) -> list[Rendered | None]:
    """Each text's HTML, or `None` for those that were not done when the batch's time ran out."""
    deadline = time.thread_time() + CPU_SECONDS
    results: list[Rendered | None] = [None] * len(texts)
    with suppress(TimeoutError):
        for index, text in enumerate(texts):
            results[index] = _render(text, deadline)
    return results


def _render(text: str, deadline: float) -> Rendered:
    env = {"deadline": deadline}
    tokens = _parser.parse(text, env)
    # A block may yet join the one above until it has two whole lines: "2" becomes "2. item", or a table proves none.
    whole_lines = text.count("\n")
    starts = [(index, token.map[0]) for index, token in enumerate(tokens) if token.level == 0 and token.map]
    cut, lines = max((start for start in starts if start[1] + 2 <= whole_lines), default=(0, 0))
    settled, rest = (_parser.renderer.render(part, _parser.options, env) for part in (tokens[:cut], tokens[cut:]))
    return Rendered(settled, lines, rest)


def _check_time(state: StateBlock | StateInline, *_: object) -> bool:
    """A rule that matches nothing. Some short texts, such as wide and empty tables, take minutes to parse."""
    if time.thread_time() > state.env["deadline"]:
        raise TimeoutError
    return False


def _line_break(state: StateInline, silent: bool) -> bool:
    """`<br>` is the only way to break a line in a table's cell, and the only tag that is not shown as text."""
    if not (found := LINE_BREAK.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.push("hardbreak", "br", 0)
    state.pos = found.end()
    return True


def _no_emphasis(state: StateInline, silent: bool) -> bool:
    if not (found := NO_EMPHASIS.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.pending += found[0]
    state.pos = found.end()
    return True


def _keep_cells(state: StateCore) -> None:
    """A row that has more cells than its table has columns keeps them in its last one, where they would be dropped."""
    lines, cells = state.src.split("\n"), list[Token]()
    for token in state.tokens:
        if token.type == "tr_open":
            cells = []
        elif token.type == "inline":
            cells.append(token)
        elif token.type == "tr_close" and token.level == 2 and cells[-1].map:  # of a table that is in nothing else
            written = CELL_BORDER.split(lines[cells[-1].map[0]].strip().removeprefix("|"))
            if spare := "|".join(written[len(cells) :]).rstrip("|").strip():
                cells[-1].content += f" | {spare}"


def _keep_numbers(state: StateCore) -> None:
    """Show an item's number as it is written, which may be a year, unless it only repeats the one above."""
    lists: list[tuple[Token, list[str]]] = []
    for token in state.tokens:
        if token.type == "ordered_list_open":
            lists.append((token, []))
        elif token.type == "list_item_open" and token.info:
            numbers = lists[-1][1]
            if numbers and not (token.info == numbers[-1] == "1"):
                token.attrs["value"] = int(token.info)
            numbers.append(token.info)
        elif token.type == "ordered_list_close":
            opening, numbers = lists.pop()
            if (digits := max(map(len, numbers))) > 2:
                opening.attrJoin("class", "long-numbers" if digits > 4 else "wide-numbers")


def _fit_policy(state: StateCore) -> None:
    """Replace what the page's content security policy would refuse, and open links in a new tab."""
    for block in state.tokens:
        if style := block.attrs.pop("style", None):
            block.attrs["class"] = str(style).replace("text-align:", "align-")
        if block.children:
            block.children = [part for token in block.children for part in _without_image(token)]
            for token in block.children:
                if token.type == "link_open":
                    token.attrs.update(target="_blank", rel="noopener noreferrer")


def _without_image(token: Token) -> list[Token]:
    """An image becomes a link, because loading it would hand its address, and anything in it, to a stranger."""
    if token.type != "image":
        return [token]
    address = str(token.attrs["src"])
    return [
        Token("link_open", "a", 1, attrs={"href": address, "class": "image-link"}),
        Token("text", "", 0, content=token.content or address),
        Token("link_close", "a", -1),
    ]


def _highlight(code: str, language: str, _attributes: str) -> str:
    if language.lower() not in LANGUAGES or len(code) > MAX_HIGHLIGHTED:
        return ""
    return pygments.highlight(code, get_lexer_by_name(language, stripnl=False), _formatter)


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(("https://", "http://", "mailto:"))


_formatter = HtmlFormatter(nowrap=True, classprefix="t-")
# A reference repeats its address at every use, so a small text could make gigabytes of HTML.
_options = {"breaks": True, "linkify": True, "tasklists": True, "highlight": _highlight}
_parser = _Parser("js-default", _options).disable("reference").use(maths_plugin)
assert _parser.linkify
_parser.linkify.set({"fuzzy_link": False, "fuzzy_email": False})  # or setup.py would be a link to Paraguay
_parser.block.ruler.before("table", "time", _check_time)
_parser.inline.ruler.after("text", "time", _check_time)
_parser.inline.ruler.before("emphasis", "no_emphasis", _no_emphasis)
_parser.inline.ruler.before("autolink", "line_break", _line_break)
_parser.core.ruler.after("block", "cells", _keep_cells)
_parser.core.ruler.push("numbers", _keep_numbers)
_parser.core.ruler.push("policy", _fit_policy)
