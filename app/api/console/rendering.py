"""Markdown as HTML that is safe to put in a page: no raw HTML, no images, and links only to the web and to mail."""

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

CPU_SECONDS = 1.5
MAX_HIGHLIGHTED = 8000
LANGUAGES = {
    *("bash", "c", "cpp", "css", "diff", "go", "html", "java", "javascript", "js", "json", "py", "python"),
    *("ruby", "rust", "sh", "shell", "sql", "toml", "ts", "typescript", "xml", "yaml"),
}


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
_parser = _Parser("js-default", {"breaks": True, "highlight": _highlight}).disable("reference")
_parser.block.ruler.before("table", "time", _check_time)
_parser.inline.ruler.after("text", "time", _check_time)
_parser.core.ruler.push("policy", _fit_policy)
