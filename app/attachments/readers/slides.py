"""PPTX, slide by slide.

The converter runs the slides together. So it gets a copy of the deck with a divider slide before each real one,
and its text is cut at the dividers.
"""

import io
import re
import uuid
import zipfile

from .base import Reading, Source, mark_pages
from .office import open_package, to_markdown

SCHEMAS = "http://schemas.openxmlformats.org"
LINKS = f"{SCHEMAS}/officeDocument/2006/relationships"
DIVIDER = uuid.uuid4().hex
DIVIDER_SLIDE = (
    f'<sld xmlns="{SCHEMAS}/presentationml/2006/main" xmlns:a="{SCHEMAS}/drawingml/2006/main"><cSld><spTree>'
    f"<sp><txBody><a:p><a:r><a:t>{DIVIDER}</a:t></a:r></a:p></txBody></sp></spTree></cSld></sld>"
)
# For each part of the deck: where to insert, and what.
INSERTIONS = {
    "ppt/presentation.xml": (rb"(?=<(\w+:|)sldId\s)", rf'<\1sldId xmlns:link="{LINKS}" link:id="divider"/>'),
    "ppt/_rels/presentation.xml.rels": (
        rb"(?=</(\w+:|)Relationships>)",
        rf'<\1Relationship Id="divider" Type="{LINKS}/slide" Target="divider.xml"/>',
    ),
}


def read(source: Source) -> Reading:
    with open_package(source) as package:
        text = to_markdown(_with_dividers(package))
    slides = text.split(DIVIDER)[1:]
    return Reading(mark_pages(slides, "Slide"), {"pages": len(slides)}) if slides else Reading(text)


def _with_dividers(package: zipfile.ZipFile) -> bytes:
    deck = io.BytesIO()
    with zipfile.ZipFile(deck, "w") as copy:
        copy.writestr("ppt/divider.xml", DIVIDER_SLIDE)
        for name in package.namelist():
            content = package.read(name)
            if name in INSERTIONS:
                place, insertion = INSERTIONS[name]
                content = re.sub(place, insertion.encode(), content)
            copy.writestr(name, content)
    return deck.getvalue()
