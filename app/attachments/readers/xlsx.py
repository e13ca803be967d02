"""What an XLSX file shows besides the values of its cells.

A sheet's XML can be hundreds of megabytes, so it is searched with patterns and never parsed into a tree.
"""

import html
import re
from collections.abc import Iterator

from .package import Package, attribute, paragraphs

WORKBOOK = "xl/workbook.xml"
HIDDEN = re.compile(rb' hidden="(?:1|true)"(?=[^<>]*>)')
# Programs that write workbooks do not calculate them. They leave a formula's value out, or put 0 and ask for a recount.
_FORMULA = rb'<c (r="\w+")[^<>]*><f(?: [^<>]*)?(?<!/)>([^<]*)</f>(?:<v ?/>|<v>%b</v>)?</c>'
NO_VALUE, NO_VALUE_OR_ZERO = re.compile(_FORMULA % b""), re.compile(_FORMULA % b"0?")
PRINTED = re.compile(rb"<(?:odd|even|first)(Header|Footer)(?: [^<>]*)?>([^<]+)<")
PRINT_CODES = re.compile(r'&(?:"[^"]*"|K[0-9A-Fa-f]{6}|[0-9]+|[A-Z])')
LINK = re.compile(rb"<hyperlink [^<>]*>")


def prepare(package: Package, data: bytes) -> bytes:
    """A copy with nothing hidden, in which a formula that was never calculated stands as its own text."""
    uncalculated, sheets = _uncalculated(package), set(_sheets(package).values())

    def edit(name: str, content: bytes) -> bytes:
        if name == WORKBOOK:
            return re.sub(rb' state="(?:hidden|veryHidden)"', b"", content)
        if name in sheets:
            return uncalculated.sub(rb'<c \1 t="inlineStr"><is><t>=\2</t></is></c>', HIDDEN.sub(b"", content))
        return content

    return package.edited(edit) if sheets else data


def notes(package: Package) -> Iterator[str]:
    uncalculated = _uncalculated(package)
    for sheet in package.xml(WORKBOOK).iterfind(".//{*}sheet"):
        if sheet.get("state", "visible") != "visible":
            yield f"The sheet {sheet.get('name')!r} is hidden, and is included."
    for title, part in _sheets(package).items():
        content = package.read(part)
        if HIDDEN.search(content):
            yield f"The sheet {title!r} has rows or columns that are hidden or filtered out. They are included."
        if b"</f>" in content and uncalculated.search(content):
            yield f"The sheet {title!r} has formulas that were saved without a result. They are shown as written."


def extras(package: Package) -> Iterator[str]:
    """Comments, links, text boxes, charts, and what is printed on each page."""
    for title, part in _sheets(package).items():
        content = package.read(part)
        threads = package.links(part, "threadedComment")  # which have a copy among the comments, for old programs
        for name in (threads or package.links(part, "comments")).values():
            for comment in package.xml(name).iterfind(".//*[@ref]"):
                yield f"[Comment on {title}!{comment.get('ref')}] {''.join(comment.itertext()).strip()}"
        for name in package.links(part, "drawing").values():
            yield from (f"[Text box on {title}] {line}" for line in paragraphs(package.xml(name)))
            yield from map(package.chart, package.links(name, "chart", "chartEx").values())
        addresses = {link.get("Id"): link.get("Target") for link in package.references(part)}
        for link in LINK.findall(content):
            fields = dict(re.findall(r'(\w+)="([^"]*)"', link.decode()))
            if address := addresses.get(fields.get("id")):
                yield f"[Link on {title}!{fields.get('ref')}] {address}"
        for kind, text in dict.fromkeys(PRINTED.findall(content, max(0, content.rfind(b"sheetData>")))):
            if line := PRINT_CODES.sub(" ", html.unescape(text.decode())).strip():
                yield f"[{kind.decode()} of {title}] {line}"


def _sheets(package: Package) -> dict[str, str]:
    """Each sheet's part, by its title."""
    parts = package.links(WORKBOOK, "worksheet", "chartsheet")
    found = {
        sheet.get("name", ""): parts.get(attribute(sheet, "id"), "")
        for sheet in package.xml(WORKBOOK).iterfind(".//{*}sheet")
    }
    return {title: part for title, part in found.items() if part in package.names}


def _uncalculated(package: Package) -> re.Pattern[bytes]:
    wants_recount = package.xml(WORKBOOK).find("{*}calcPr[@fullCalcOnLoad='1']") is not None
    return NO_VALUE_OR_ZERO if wants_recount else NO_VALUE
