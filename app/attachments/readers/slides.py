"""PPTX, slide by slide.

The converter runs the slides together. So it gets a copy of the deck with a divider slide before each real one,
and its text is cut at the dividers.
"""

import re
import uuid
from collections.abc import Iterator
from itertools import zip_longest

from ..pages import mark_pages
from .base import Reading, Source
from .office import to_markdown
from .package import Package, attribute, paragraphs

SCHEMAS = "http://schemas.openxmlformats.org"
LINKS = f"{SCHEMAS}/officeDocument/2006/relationships"
PRESENTATION = "ppt/presentation.xml"
DIVIDER = uuid.uuid4().hex
DIVIDER_SLIDE = (
    f'<sld xmlns="{SCHEMAS}/presentationml/2006/main" xmlns:a="{SCHEMAS}/drawingml/2006/main"><cSld><spTree>'
    f"<sp><txBody><a:p><a:r><a:t>{DIVIDER}</a:t></a:r></a:p></txBody></sp></spTree></cSld></sld>"
)
# For each part of the deck: where to insert, and what.
INSERTIONS = {
    PRESENTATION: (rb"(?=<(\w+:|)sldId\s)", rf'<\1sldId xmlns:link="{LINKS}" link:id="divider"/>'),
    "ppt/_rels/presentation.xml.rels": (
        rb"(?=</(\w+:|)Relationships>)",
        rf'<\1Relationship Id="divider" Type="{LINKS}/slide" Target="divider.xml"/>',
    ),
}


def read(source: Source) -> Reading:
    with Package(source) as package:
        text = to_markdown(package.edited(_add_dividers, {"ppt/divider.xml": DIVIDER_SLIDE}))
        if not (texts := text.split(DIVIDER)[1:]):
            return Reading(text, notes=package.notes())
        parts = package.links(PRESENTATION, "slide")
        names = [parts.get(attribute(slide, "id"), "") for slide in package.xml(PRESENTATION).iterfind("{*}sldIdLst/*")]
        slides = [
            "\n".join([text.strip(), *_extras(package, name)]) for text, name in zip_longest(texts, names, fillvalue="")
        ]
        return Reading(mark_pages(slides, "Slide"), {"pages": len(slides)}, notes=package.notes())


def _add_dividers(name: str, content: bytes) -> bytes:
    if name not in INSERTIONS:
        return content
    place, insertion = INSERTIONS[name]
    return re.sub(place, insertion.encode(), content)


def _extras(package: Package, slide: str) -> Iterator[str]:
    """What the converter leaves out."""
    if package.xml(slide).get("show") in ("0", "false"):
        yield "(This slide is hidden in the show.)"
    for chart in package.links(slide, "chart", "chartEx").values():
        if package.xml(chart).find(".//{*}cat") is None:  # it reads only charts that have categories
            yield package.chart(chart)
    for name in package.links(slide, "comments").values():
        comments = package.xml(name)
        older_kind = (comment.text for comment in comments.iterfind("{*}cm/{*}text"))
        yield from (f"[Comment] {line}" for line in [*older_kind, *paragraphs(comments)])
