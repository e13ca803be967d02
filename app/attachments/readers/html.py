"""Web pages, as a browser would lay out their text."""

import sys

from inscriptis.css_profiles import CSS_PROFILES
from inscriptis.html_engine import Inscriptis
from inscriptis.model.config import ParserConfig
from lxml import html  # type: ignore[import-untyped]

from .base import Reading, Source, Unreadable

sys.setrecursionlimit(3000)  # inscriptis recurses, and the parser allows 2,048 levels


def read(source: Source) -> Reading:
    # Unclosed tags nest, and by default the parser silently drops all that follows the 256th level.
    parser = html.HTMLParser(encoding="utf-8", huge_tree=True)
    tree = html.document_fromstring(source.decode().encode(), parser)
    if parser.error_log.filter_from_fatals():
        raise Unreadable("The page's tags are nested too deeply to read.")
    text = Inscriptis(tree, ParserConfig(css=CSS_PROFILES["strict"])).get_text()
    return Reading(text, {"encoding": source.charset["encoding"]})
