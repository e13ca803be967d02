"""Web pages, as a browser would lay out their text."""

import sys

from inscriptis.css_profiles import CSS_PROFILES
from inscriptis.html_engine import Inscriptis
from inscriptis.model.config import ParserConfig
from lxml import html  # type: ignore[import-untyped]

from .base import Reading, Source, Unreadable, left_out

sys.setrecursionlimit(3000)  # inscriptis recurses, and the parser allows 2,048 levels


def read(source: Source, links: bool = False) -> Reading:
    reading = source.decode()
    # Unclosed tags nest, and by default the parser silently drops all that follows the 256th level.
    parser = html.HTMLParser(encoding="utf-8", huge_tree=True)
    tree = html.document_fromstring((reading.text or "").encode(), parser)
    if parser.error_log.filter_from_fatals():
        raise Unreadable("The page's tags are nested too deeply to read.")
    for field in tree.iter("input"):  # what was filled in
        if field.type in ("checkbox", "radio"):
            field.tail = f"[{'x' if field.checked else ' '}] {field.tail or ''}"
        elif field.type not in ("hidden", "password") and field.get("value"):
            field.tail = f"[{field.get('value')}] {field.tail or ''}"
    config = ParserConfig(css=CSS_PROFILES["strict"], display_images=True, display_links=links)
    title = (tree.findtext("head/title") or "").strip()
    reading.text = (f"[Title] {title}\n" if title else "") + Inscriptis(tree, config).get_text()
    kinds = {
        "picture": ("img", "canvas"),
        "recording": ("audio", "video"),
        "embedded page": ("iframe", "embed", "object"),
    }
    reading.notes += left_out({noun: len(list(tree.iter(*tags))) for noun, tags in kinds.items()})
    return reading
