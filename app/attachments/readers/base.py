"""What a reader is given, and what it gives back."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import chardet

from ..jobs import Job

CORRUPT = "The file is corrupt or incomplete."
LOCKED = "The file is locked: it needs a password to open."


class Unreadable(Exception):
    """Why a file cannot be read, in a sentence for the user and the model."""


@dataclass
class Source:
    data: bytes
    job: Job

    @cached_property
    def charset(self) -> chardet.DetectionDict:
        """Its `encoding` is `None` where the bytes are not text."""
        return chardet.detect(
            self._uncoloured,
            max_bytes=len(self.data) + 1,
            encoding_era=chardet.EncodingEra.MODERN_WEB,
            compat_names=False,
        )

    def decode(self) -> str:
        encoding = self.charset["encoding"]
        assert encoding, "only text is given a text type"
        return self._uncoloured.decode(encoding, "replace")

    @cached_property
    def _uncoloured(self) -> bytes:
        """A terminal's colour codes are no part of a log's text, and make it look binary."""
        return re.sub(rb"\x1b\[[0-9;]*[mK]", b"", self.data)


@dataclass
class Reading:
    text: str | None = None
    attributes: dict[str, Any] = field(default_factory=dict)
    pictures: dict[str, bytes] = field(default_factory=dict)  # JPEGs, by the name of their part


def mark_pages(pages: Iterable[str], noun: str) -> str:
    return "\n".join(f"[{noun} {number}]\n{page.strip()}\n" for number, page in enumerate(pages, 1))
