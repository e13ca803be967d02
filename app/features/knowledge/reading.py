"""A file's text, by the readers that attachments use."""

import asyncio
import tempfile
from pathlib import Path

from ...attachments import split_pages
from ...core.files import Attachment
from ...core.records import JsonObject
from ...service.files import Files
from .records import Content

MAX_TEXT_BYTES = 8_000_000  # with its escapes, within the size of statement that MariaDB takes by default
TOO_LONG = f"Its text is over the limit of {MAX_TEXT_BYTES:,} bytes. Split it into several documents."


async def read_attachment(files: Files, file: Attachment) -> Content:
    text = await files.read(file, "text", MAX_TEXT_BYTES + 1) if "text" in file.parts else b""
    return _content(file.filename, text, file.attributes, file.reason)


async def read_path(files: Files, path: Path, filename: str, encoding: str | None = None) -> Content:
    with tempfile.TemporaryDirectory(prefix="treadle-") as folder:
        found = await files.extractor.process(path, filename, Path(folder), encoding=encoding)
        text = await asyncio.to_thread(found.parts["text"].read_bytes) if "text" in found.parts else b""
    return _content(filename, text, found.attributes, found.reason)


def _content(title: str, raw: bytes, attributes: JsonObject, reason: str | None) -> Content:
    if reason or len(raw) > MAX_TEXT_BYTES:
        return Content(title, reason=reason or TOO_LONG)
    text, has_pages = raw.decode(), "pages" in attributes
    if not any(page.strip() for _, page in split_pages(text, has_pages)):
        return Content(title, reason="It holds no text. Scans and photos need the extra `ocr`.")
    return Content(title, text, has_pages, attributes.get("notes", []))
