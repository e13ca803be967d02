"""DOCX, with what the converter leaves out: headers, footers, comments and tracked changes."""

import re
from collections import defaultdict
from collections.abc import Iterator

from .base import Reading, Source
from .office import to_markdown
from .package import Package, attribute, paragraphs

DOCUMENT = "word/document.xml"
QUOTE_CHARACTERS = 200
# A change that holds text. The empty form of these tags marks a paragraph's end or a table's row.
CHANGE = re.compile(rb"<w:(ins|del)(?: [^<>]*)?(?<!/)>|</w:(ins|del)>")
OPENINGS = {b"ins": b"{inserted: ", b"del": b"{deleted: "}


def read(source: Source) -> Reading:
    with Package(source) as package:
        notes, data = package.notes(), source.data
        if DOCUMENT in package.names and CHANGE.search(package.read(DOCUMENT)):
            data = package.edited(lambda name, content: _show_changes(content) if name == DOCUMENT else content)
            notes.append("The document has tracked changes, shown as {inserted: ...} and {deleted: ...}.")
        sections = [
            _margin(package, "Header"),
            to_markdown(data),
            _margin(package, "Footer"),
            "".join(_comments(package)),
        ]
    return Reading("\n".join(filter(None, sections)), notes=notes)


def _show_changes(document: bytes) -> bytes:
    """Turn tracked changes into ordinary text between marks."""
    marked = CHANGE.sub(
        lambda tag: b'<w:r><w:t xml:space="preserve">%b</w:t></w:r>' % OPENINGS.get(tag[1], b"}"), document
    )
    return re.sub(rb"(</?w:)delText\b", rb"\1t", marked)


def _margin(package: Package, kind: str) -> str:
    """Each different line once: first, odd and even pages, and every section, have their own copy."""
    lines: list[str] = []
    for name in sorted(package.names):
        if re.fullmatch(rf"word/{kind}\w*\.xml", name, re.IGNORECASE):
            part = package.xml(name)
            watermarks = (shape.get("string", "") for shape in part.iterfind(".//{*}textpath"))
            lines += [*paragraphs(part), *watermarks]
    return "".join(f"[{kind}] {line}\n" for line in dict.fromkeys(lines) if line)


def _comments(package: Package) -> Iterator[str]:
    comments = package.xml("word/comments.xml")
    passages = _commented_passages(package) if len(comments) else {}
    for comment in comments:
        passage = passages.get(attribute(comment, "id"))
        place = f' on "{passage}"' if passage else ""
        yield f"[Comment by {attribute(comment, 'author') or 'someone'}{place}] {' '.join(paragraphs(comment))}\n"


def _commented_passages(package: Package) -> dict[str, str]:
    """The start of the text that each comment is about, by the comment's id."""
    passages: dict[str, str] = defaultdict(str)
    unfinished: set[str] = set()
    for element in package.xml(DOCUMENT).iter():
        match element.tag.rpartition("}")[2]:
            case "commentRangeStart":
                unfinished.add(attribute(element, "id"))
            case "commentRangeEnd":
                unfinished.discard(attribute(element, "id"))
            case "t":
                for key in unfinished:
                    passages[key] = (passages[key] + (element.text or ""))[:QUOTE_CHARACTERS]
    return passages
