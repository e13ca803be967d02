"""Files before and after they are stored."""

import base64
import binascii
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal, Self
from urllib.parse import unquote_to_bytes

from pydantic import Field

from .errors import InvalidRequest
from .records import JsonObject, Record, now

ORIGINAL = "original"
"""The name of a stored file's own bytes, beside the `parts` that were made from it."""


@dataclass(frozen=True)
class File:
    """Bytes that are not stored yet. A tool returns one to attach it to its result."""

    filename: str
    data: bytes

    @classmethod
    def from_path(cls, path: str | Path) -> Self:
        return cls(Path(path).name, Path(path).read_bytes())

    @classmethod
    def from_base64(cls, filename: str, text: str) -> Self:
        """Decode base64 or a data URL."""
        if is_url := text[:5].lower() == "data:":
            header, comma, text = text.partition(",")
            if not comma:
                raise InvalidRequest(f"The data URL of {filename!r} has no comma, and so no data.")
            if not header.lower().endswith(";base64"):
                return cls(filename, unquote_to_bytes(text))
        with suppress(ValueError):  # the usual form needs none of the copies below, which add up for a large file
            return cls(filename, binascii.a2b_base64(text, strict_mode=True))
        try:
            # Encoders wrap lines, and some leave the padding off.
            packed = b"".join((unquote_to_bytes(text) if is_url else text.encode()).split())
            return cls(filename, base64.b64decode(packed + b"=" * (-len(packed) % 4), b"-_", validate=True))
        except binascii.Error as error:
            raise InvalidRequest(f"The data of {filename!r} is neither base64 nor a data URL: {error}.") from None


class Attachment(Record):
    """A stored file, and what was learnt from reading it."""

    id: str
    filename: str
    mime_type: str
    size: int
    sha256: str
    status: Literal["processed", "unreadable"]
    reason: str | None = Field(None, description="Why the file is unreadable.")
    attributes: JsonObject = Field(
        default_factory=dict, description="`pages`, `width`, `height`, `duration_seconds`, `encoding`, as they apply."
    )
    parts: list[str] = Field(default_factory=list, description="What was made from the file, such as `text`.")
    url: str | None = None
    preview_url: str | None = None
    created_at: datetime = Field(default_factory=now)
