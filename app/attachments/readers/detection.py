"""A file's type: from its content, and from its name only where the content cannot tell."""

import re
from pathlib import PurePath

import anydoc
import filetype

from . import office
from .base import Source

OLE, ZIP = b"\xd0\xcf\x11\xe0", b"PK\x03\x04"
PDF_START = 1024  # viewers allow this many stray bytes before the signature

# Our own table, because `mimetypes` differs between machines and takes TypeScript for video. Other text is plain.
TEXT_TYPES = {
    "css": "text/css",
    "csv": "text/csv",
    "htm": "text/html",
    "html": "text/html",
    "ics": "text/calendar",
    "ipynb": "application/json",
    "js": "text/javascript",
    "json": "application/json",
    "jsonl": "application/x-ndjson",
    "markdown": "text/markdown",
    "md": "text/markdown",
    "ndjson": "application/x-ndjson",
    "py": "text/x-python",
    "svg": "image/svg+xml",
    "toml": "application/toml",
    "tsv": "text/tab-separated-values",
    "txt": "text/plain",
    "xhtml": "text/html",
    "xml": "application/xml",
    "yaml": "application/yaml",
    "yml": "application/yaml",
}
MAIL_ENDINGS = ("eml", "mbox", "mht", "mhtml")
MAIL_HEADERS = re.compile(rb"(?i)(?:[\w-]+:.*\n(?:[ \t].*\n)*)*?MIME-Version:")
USUAL_NAMES = {"audio/x-wav": "audio/wav", "audio/x-flac": "audio/flac", "audio/x-aiff": "audio/aiff"}


def detect_type(source: Source) -> str:
    data = source.data
    extension = PurePath(source.request.filename.strip()).suffix[1:].lower()
    signed: str | None = filetype.guess_mime(data)
    # These two can be all ASCII.
    if data[:PDF_START].lstrip().startswith(b"%PDF-"):
        return "application/pdf"
    if signed == "application/rtf":
        return signed
    if data.startswith((OLE, ZIP)):
        return _container_type(data, extension) or signed or "application/octet-stream"
    if not signed and (extension in MAIL_ENDINGS or (not extension and MAIL_HEADERS.match(data[: 2**16]))):
        return "message/rfc822"
    # Text goes before other signatures, some of which are two letters: "BMW,Audi" is no bitmap.
    if source.charset["encoding"] or (source.request.encoding and not signed and extension in TEXT_TYPES):
        # Exports named `.xls` or `.doc` are often web pages, while source code that holds markup is not one.
        is_page = source.charset["mime_type"] == "text/html" and extension in ("", *office.TYPES)
        return TEXT_TYPES.get(extension, "text/html" if is_page else "text/plain")
    if signed:
        return USUAL_NAMES.get(signed, signed)
    return "application/pdf" if b"%PDF-" in data[:PDF_START] else "application/octet-stream"


def _container_type(data: bytes, extension: str) -> str | None:
    """`filetype` sees only a container's first few entries. A locked one shows nothing, which leaves its name."""
    found: str | None = anydoc.format_from_bytes(data)
    if found == "xlsx" and data.startswith(OLE):
        found = "xls"
    return office.TYPES.get(found or extension)
