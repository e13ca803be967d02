"""One reader for each kind of file. Only child processes import these."""

from collections.abc import Callable
from fnmatch import fnmatchcase

from ..tables import sql
from . import html, image, mail, media, office, pdf, slides, text, word, workbook
from .base import Reading, Source, Unreadable
from .detection import detect_type

Reader = Callable[[Source], Reading]

WORKBOOKS = [office.TYPES[ending] for ending in ("xlsx", "xls", "ods")]
SEPARATED_VALUES = ["text/csv", "text/tab-separated-values"]

# The first pattern that matches a file's type decides.
READERS: dict[str, Reader] = {
    "application/pdf": pdf.read,
    office.TYPES["docx"]: word.read,
    office.TYPES["pptx"]: slides.read,
    **dict.fromkeys(WORKBOOKS, workbook.read),
    **dict.fromkeys(SEPARATED_VALUES, text.read_table),
    "message/rfc822": lambda source: mail.read(source, lambda part: reader_for(detect_type(part))(part)),
    "application/vnd.openxmlformats-officedocument.*": office.read,
    "application/vnd.oasis.opendocument.*": office.read,
    "application/msword": office.read,
    "application/vnd.ms-powerpoint": office.read,
    "application/rtf": office.read,
    "application/epub+zip": office.read,
    "text/html": html.read,
    "text/plain": text.read_plain,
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


def carry_out(source: Source, mime_type: str) -> Reading:
    """Whatever the source's request asks for."""
    if query := source.request.query:
        return _query(source, mime_type, *query)
    if page := source.request.page:
        return pdf.draw_page(source, page)
    return reader_for(mime_type)(source)


def _query(source: Source, mime_type: str, statement: str, max_chars: int) -> Reading:
    if mime_type not in (*WORKBOOKS, *SEPARATED_VALUES, "text/plain"):
        raise Unreadable("Only CSV files and workbooks can be queried.")
    tables = workbook.tables(source) if mime_type in WORKBOOKS else text.tables(source)
    return Reading(sql.run(tables, statement, max_chars))
