"""The names by which senders give a text's encoding."""

import codecs
import re
from contextlib import suppress

from .errors import InvalidRequest


def charset_of(media_type: str | None) -> str | None:
    """The `charset` in a type such as `text/csv; charset=windows-1252`."""
    found = re.search(r""";\s*charset=["']?([^\s;"']+)""", (media_type or "")[:1000], re.IGNORECASE)
    return found[1] if found and found[1].lower() not in ("binary", "unknown-8bit") else None


def known_encoding(name: str | None) -> str | None:
    """Python's own name for an encoding that a sender named."""
    if not name:
        return None
    with suppress(LookupError, ValueError):
        b"a".decode(name[:50], "replace")  # which refuses codecs that are not for text, such as base64
        return codecs.lookup(name[:50]).name
    detail = f"{name[:50]!r} is not a known encoding of text. Name one such as utf-8, windows-1252 or cp932."
    raise InvalidRequest(detail, code="unknown_encoding")
