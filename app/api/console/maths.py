r"""TeX in Markdown, between `\( \)`, `\[ \]`, `$ $` or `$$ $$`, as the MathML that browsers typeset themselves."""

import re
from html import escape, unescape
from xml.etree.ElementTree import tostring

from latex2mathml.converter import convert_to_element
from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline

MAX_CHARACTERS = 4000
CLOSERS = {"$$": "$$", r"\[": r"\]"}
_SOME = f"{{1,{MAX_CHARACTERS}}}?"
IN_A_LINE = re.compile(
    rf"\\\((?P<inline>.{_SOME})\\\)"
    rf"|\$\$(?P<block>[^$]{_SOME})\$\$"
    rf"|\\\[(?P<brackets>.{_SOME})\\\]"
    # Prices and shell variables are no formulas: "$5 or $6", "US$5", "$HOME/$USER".
    rf"|(?<![a-zA-Z0-9$])\$(?!\s)(?P<dollars>[^$\n`]{_SOME})(?<![\s\\])\$(?![a-zA-Z0-9${{(])",
    re.DOTALL,
)
LOOKS_LIKE_TEX = re.compile(r"[\\^_=+<>]")  # `\[1\]` may also be Markdown's way to write [1]
# A macro could multiply a text's size, and a link's address would be lost.
NOT_TYPESET = re.compile(r"\\(def|let|(re)?new(command|environment)|providecommand|DeclareMathOperator|href)\b")
ALIGNED = re.compile(r"(?<=\\begin\{)(aligned|gathered)(?=\})|(?<=\\end\{)(aligned|gathered)(?=\})")
# Those that only shape a formula. TeX can also ask for links, styles and classes.
ATTRIBUTES = {
    *("accent", "accentunder", "columnalign", "columnspacing", "depth", "display", "displaystyle", "fence", "form"),
    *("largeop", "linethickness", "lspace", "mathvariant", "maxsize", "minsize", "movablelimits", "notation"),
    *("rspace", "scriptlevel", "separator", "stretchy", "width"),
}


def maths_plugin(parser: MarkdownIt) -> None:
    parser.block.ruler.before("fence", "maths", _on_its_own_lines, {"alt": ["paragraph", "blockquote", "list"]})
    parser.inline.ruler.before("escape", "maths", _in_a_line)


def _on_its_own_lines(state: StateBlock, first: int, end: int, silent: bool) -> bool:
    """Found before other blocks are, since a formula's lines may begin with `-` or hold only `=`."""

    def line(number: int) -> str:
        return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]].strip()

    if state.is_code_block(first) or not (closer := CLOSERS.get(line(first))):
        return False
    if silent:
        return True
    last = first
    while last + 1 < end and not state.isEmpty(last + 1) and (last == first or not line(last).endswith(closer)):
        last += 1
    source = "\n".join(line(number) for number in range(first, last + 1))
    is_closed = last > first and source.endswith(closer)
    token = state.push("html_block", "", 0)
    token.content = f"<p>{_typeset(source[2:-2], source, 'block') if is_closed else _as_written(source)}</p>\n"
    state.line = last + 1
    token.map = [first, state.line]
    return True


def _in_a_line(state: StateInline, silent: bool) -> bool:
    found = IN_A_LINE.match(state.src, state.pos, state.posMax)
    if not (found and (kind := found.lastgroup)):
        return False
    if kind == "brackets" and not (LOOKS_LIKE_TEX.search(found[kind]) or found[0] == state.src):
        return False
    if not silent:
        display = "block" if kind in ("block", "brackets") else "inline"
        state.push("html_inline", "", 0).content = _typeset(found[kind], found[0], display)
    state.pos = found.end()
    return True


def _typeset(tex: str, source: str, display: str) -> str:
    braces = re.sub(r"\\.", "", tex)
    if len(tex) > MAX_CHARACTERS or NOT_TYPESET.search(tex) or braces.count("{") != braces.count("}"):
        return _as_written(source)
    tex = re.sub(r"(?<!\\)%", r"\\%", tex)  # a model means per cent by it, and no comment
    try:
        formula = convert_to_element(ALIGNED.sub("align*", tex), display=display)  # the form that it knows
    except Exception:  # the converter has no one class for bad TeX
        return _as_written(source)
    for element in formula.iter():
        element.attrib = {name: value for name, value in element.attrib.items() if name in ATTRIBUTES}
        element.text = element.text and unescape(element.text)  # it writes symbols as entities
    return tostring(formula, encoding="unicode", short_empty_elements=False)


def _as_written(source: str) -> str:
    return f'<code class="verbatim">{escape(source)}</code>'
