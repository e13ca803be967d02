"""Documents, workbooks and presentations, as Markdown."""

import io
import zipfile

import anydoc

from .base import LOCKED, Reading, Source, Unreadable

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

TOO_LARGE = "The file is too large when unpacked."
ENCRYPTED_STREAM = "EncryptedPackage".encode("utf-16-le")


def read(source: Source) -> Reading:
    if source.data.startswith(b"PK"):
        open_package(source).close()
    return Reading(to_markdown(source.data))


def open_package(source: Source) -> zipfile.ZipFile:
    """The archive that a modern Office file is. `zipfile` never unpacks more than the sizes checked here."""
    _refuse_if_locked(source.data)
    package = zipfile.ZipFile(io.BytesIO(source.data))
    if sum(entry.file_size for entry in package.infolist()) > source.job.memory_bytes:
        raise Unreadable(TOO_LARGE)
    return package


def to_markdown(data: bytes) -> str:
    try:
        return anydoc.to_markdown_bytes(data, ocr="reject")  # the other choice uploads the file
    except anydoc.EncryptedError:
        raise Unreadable(LOCKED) from None
    except anydoc.ResourceLimitError:
        raise Unreadable(TOO_LARGE) from None
    except anydoc.UnsupportedError:
        _refuse_if_locked(data)
        raise


def _refuse_if_locked(data: bytes) -> None:
    """A password turns the archive into a stream of this name, inside a container of the old format."""
    if not data.startswith(b"PK") and ENCRYPTED_STREAM in data:
        raise Unreadable(LOCKED)
