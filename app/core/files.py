"""Files before and after they are stored."""

import base64
import binascii
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal, Self
from urllib.parse import unquote_to_bytes

from pydantic import Field

from .charsets import charset_of, known_encoding
from .errors import InvalidRequest, Unavailable
from .records import JsonObject, Record, now

ORIGINAL = "original"
"""The name of a stored file's own bytes, beside the `parts` that were made from it."""


@dataclass(frozen=True)
class File:
    """Bytes that are not stored yet. A tool returns one to attach it to its result.

    `encoding` names the encoding of a text file, which is otherwise guessed unless the text is Unicode.
    """

    filename: str
    data: bytes
    encoding: str | None = None

    def __post_init__(self) -> None:
        known_encoding(self.encoding)

    @property
    def size(self) -> int:
        return len(self.data)

    def write_to(self, path: Path) -> None:
        path.write_bytes(self.data)

    @classmethod
    def from_path(cls, path: str | Path, encoding: str | None = None) -> Self:
        return cls(Path(path).name, Path(path).read_bytes(), encoding)

    @classmethod
    def from_base64(cls, filename: str, text: str, encoding: str | None = None) -> Self:
        """Decode base64 or a data URL, whose `charset` counts as the `encoding`."""
        if is_url := text[:5].lower() == "data:":
            header, comma, text = text.partition(",")
            if not comma:
                raise InvalidRequest(f"The data URL of {filename!r} has no comma, and so no data.")
            encoding = encoding or charset_of(header)
            if not header.lower().endswith(";base64"):
                return cls(filename, unquote_to_bytes(text), encoding)
        with suppress(ValueError):  # the usual form needs none of the copies below, which add up for a large file
            return cls(filename, binascii.a2b_base64(text, strict_mode=True), encoding)
        try:
            # Encoders wrap lines, and some leave the padding off.
            packed = b"".join((unquote_to_bytes(text) if is_url else text.encode()).split())
            return cls(filename, base64.b64decode(packed + b"=" * (-len(packed) % 4), b"-_", validate=True), encoding)
        except binascii.Error as error:
            raise InvalidRequest(f"The data of {filename!r} is neither base64 nor a data URL: {error}.") from None


class SpooledFile(File):
    """A file whose bytes wait on disk, so that a request need not hold them in memory while its run lasts."""

    def __init__(self, file: File) -> None:
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._spool.close)
        vars(self).update(filename=file.filename, encoding=file.encoding)  # a File is frozen
        self._size = self._spool.write(file.data)

    @property
    def data(self) -> bytes:
        self._spool.seek(0)
        return self._spool.read()

    @property
    def size(self) -> int:
        return self._size

    def write_to(self, path: Path) -> None:
        self._spool.seek(0)
        with path.open("wb") as copy:
            shutil.copyfileobj(self._spool, copy)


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
        default_factory=dict,
        description="`pages`, `width`, `height`, `duration_seconds`, `encoding`, `encoding_guessed` and `tables`, "
        "as they apply. `notes` says what was guessed or left out.",
    )
    parts: list[str] = Field(default_factory=list, description="What was made from the file, such as `text`.")
    url: str | None = None
    preview_url: str | None = None
    created_at: datetime = Field(default_factory=now)

    @property
    def known_encoding(self) -> str | None:
        """The encoding of its text, unless that was a guess."""
        return None if self.attributes.get("encoding_guessed") else self.attributes.get("encoding")


@contextmanager
def setting_aside(what: str = "file") -> Iterator[None]:
    """Around the writing of a temporary copy, for which the disk may have no room."""
    try:
        yield
    except OSError as error:
        raise Unavailable(f"The {what} could not be set aside to be read: {error.strerror}.") from error
