"""One reader for each kind of file. Only worker processes import these."""

from collections.abc import Callable
from fnmatch import fnmatchcase

from . import html, image, media, office, pdf, slides, text, word
from .base import Reading, Source, Unreadable

Reader = Callable[[Source], Reading]

# The first pattern that matches a file's type decides.
READERS: dict[str, Reader] = {
    "application/pdf": pdf.read,
    office.TYPES["docx"]: word.read,
    office.TYPES["pptx"]: slides.read,
    "application/vnd.openxmlformats-officedocument.*": office.read,
    "application/vnd.oasis.opendocument.*": office.read,
    "application/msword": office.read,
    "application/vnd.ms-excel": office.read,
    "application/vnd.ms-powerpoint": office.read,
    "application/rtf": office.read,
    "application/epub+zip": office.read,
    "text/html": html.read,
    "text/*": text.read,
    "application/*json": text.read,
    "application/yaml": text.read,
    "application/toml": text.read,
    "*[/+]xml": text.read,
    "image/jpeg": image.read,
    "image/*png": image.read,
    "image/gif": image.read,
    "image/webp": image.read,
    "image/avif": image.read,
    "image/tiff": image.read,
    "image/bmp": image.read,
    "image/x-icon": image.read,
    "image/hei[cf]": image.read_heic,
    "audio/*": media.read,
    "video/*": media.read,
}


def reader_for(mime_type: str) -> Reader:
    for pattern, reader in READERS.items():
        if fnmatchcase(mime_type, pattern):
            return reader
    raise Unreadable(f"Files of this type ({mime_type}) are unknown, and cannot be read.")
