"""Web pages, as a browser would lay out their text."""

import inscriptis

from .base import Reading, Source
from .text import decode


def read(source: Source) -> Reading:
    return Reading(inscriptis.get_text(decode(source)), {"encoding": source.charset["encoding"]})
