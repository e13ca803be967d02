"""What a reader is given, and what it gives back."""

import codecs
import re
import time
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import chardet

from ..requests import Request
from ..requests import Unreadable as Unreadable

CORRUPT = "The file is corrupt or incomplete."
LOCKED = "The file is locked: it needs a password to open."
_UNICODE_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)


@dataclass
class Reading:
    text: str | None = None
    attributes: dict[str, Any] = field(default_factory=dict)
    pictures: dict[str, bytes] = field(default_factory=dict)  # JPEGs, by the name of their part
    notes: list[str] = field(default_factory=list)  # what was guessed or left out, for the user and the model


@dataclass
class Source:
    data: bytes
    request: Request
    started: float = field(default_factory=time.monotonic)

    @cached_property
    def charset(self) -> chardet.DetectionDict:
        """Its `encoding` is `None` where the bytes are not text."""
        return chardet.detect(
            self._uncoloured,
            max_bytes=len(self.data) + 1,
            encoding_era=chardet.EncodingEra.MODERN_WEB,
            compat_names=False,
        )

    def decode(self) -> Reading:
        """The bytes as text. The sender's word counts, unless the file names its own encoding by a byte order mark."""
        named = None if self.data.startswith(_UNICODE_MARKS) else self.request.encoding
        if not (encoding := named or self.charset["encoding"]):
            raise Unreadable("The file is not text in any known encoding.")
        text = self._uncoloured.decode(encoding, "replace")
        reading = Reading(text, {"encoding": encoding})
        if not named and not encoding.startswith(("ascii", "utf")):
            reading.attributes["encoding_guessed"] = True
            reading.notes.append(
                f"The text is not Unicode, and its encoding was guessed to be {encoding}. Accented letters and signs "
                "such as currencies may be wrong. The sender can name the encoding."
            )
        if lost := text.count("\ufffd"):
            reading.notes.append(f"Read as {encoding}, {count(lost, 'character')} could not be made out: see \ufffd.")
        return reading

    @cached_property
    def _uncoloured(self) -> bytes:
        """A terminal's colour codes are no part of a log's text, and make it look binary."""
        return re.sub(rb"\x1b\[[0-9;]*[mK]", b"", self.data)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def left_out(numbers: dict[str, int]) -> list[str]:
    """A note of how many there are of each kind of thing that the text lacks, if there are any."""
    things = ", ".join(count(number, noun) for noun, number in numbers.items() if number)
    return [f"Left out of the text: {things}."] if things else []
