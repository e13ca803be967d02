"""Documents and presentations, as Markdown."""

import anydoc

from .base import LOCKED, Reading, Source, Unreadable
from .package import TOO_LARGE, Package, refuse_if_locked

TYPES = {
    "doc": "application/msword",
    "docx": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
    "epub": "application/epub+zip",
    "odp": "application/vnd.oasis.opendocument.presentation",
    "ods": "application/vnd.oasis.opendocument.spreadsheet",
    "odt": "application/vnd.oasis.opendocument.text",
    "ppt": "application/vnd.ms-powerpoint",
    "pptx": "application/vnd.openxmlformats-officedocument.presentationml.presentation",
    "xls": "application/vnd.ms-excel",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}

OLD_FORMAT = "Any pictures, charts, comments, headers and footers in a file of this format are left out of the text."


def read(source: Source) -> Reading:
    if not source.data.startswith(b"PK"):
        return Reading(to_markdown(source.data), notes=[OLD_FORMAT])
    with Package(source) as package:
        return Reading("\n".join([to_markdown(source.data), *open_document_margins(package)]), notes=package.notes())


def open_document_margins(package: Package) -> list[str]:
    """The comments, headers and footers of an OpenDocument file, which the converter leaves out."""
    places = {
        "Comment": ("content.xml", "annotation"),
        "Header": ("styles.xml", "header"),
        "Footer": ("styles.xml", "footer"),
    }
    lines = (
        f"[{label}] {text}"
        for label, (part, tag) in places.items()
        if part in package.names and f":{tag}".encode() in package.read(part)
        for found in package.xml(part).iterfind(f".//{{*}}{tag}")
        if (text := " ".join("".join(line.itertext()) for line in found.iterfind(".//{*}p")).strip())
    )
    return list(dict.fromkeys(lines))


def to_markdown(data: bytes) -> str:
    try:
        return anydoc.to_markdown_bytes(data, ocr="reject")  # the other choice uploads the file
    except anydoc.EncryptedError:
        raise Unreadable(LOCKED) from None
    except anydoc.ResourceLimitError:
        raise Unreadable(TOO_LARGE) from None
    except anydoc.UnsupportedError:
        refuse_if_locked(data)
        raise
