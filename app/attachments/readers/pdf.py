"""PDFs: each page's text with what was filled in on it, and pictures of the pages that are scans."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import pypdfium2 as pdfium
from pypdfium2 import raw

from ..pages import mark_pages
from .base import LOCKED, Reading, Source, Unreadable, left_out
from .jpeg import MAX_PAGE_IMAGES, MODEL_SIDE, PREVIEW_SIDE, to_jpeg
from .ocr import Recogniser

STAMP_CHARACTERS = 50  # scanners add a date, a page number or their own name as text
SCAN_NOTE = "(This page is a scan, with no text layer.)"
RECOGNISED_NOTE = "(This page is a scan. Its text was recognised by OCR.)"
PICTURE_NOTE = "(This page has pictures, which are left out of this text.)"


def draw_page(source: Source, number: int) -> Reading:
    with closing(_open(source.data)) as document:
        return Reading(pictures={"preview": _render(document[number - 1], MODEL_SIDE)})


def read(source: Source) -> Reading:
    pages: list[str] = []
    pictures: dict[str, bytes] = {}
    ocr = Recogniser(source)
    scans = recognised_scans = 0
    has_text = False
    with closing(_open(source.data)) as document:
        for number in range(1, len(document) + 1):
            with closing(document[number - 1]) as page:
                text = page.get_textpage().get_text_range().replace("\ufffe", "").strip()  # its mark for a hyphen
                lines = [text, *dict.fromkeys(_annotations(page))]
                has_text = has_text or any(lines)
                if number == 1:
                    pictures["preview"] = _render(page, PREVIEW_SIDE)
                if _is_scan(page, text):
                    scans += 1
                    jpeg = _render(page, MODEL_SIDE) if ocr.is_ready or scans <= MAX_PAGE_IMAGES else b""
                    if scans <= MAX_PAGE_IMAGES:
                        pictures[f"page-{number}"] = jpeg
                    if recognised := ocr.read(jpeg):
                        lines += [RECOGNISED_NOTE, recognised]
                        recognised_scans += 1
                        has_text = True
                    else:
                        lines.append(SCAN_NOTE)
                elif any(page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])):
                    lines.append(PICTURE_NOTE)
                pages.append("\n".join(filter(None, lines)))
        notes = ocr.notes() + left_out({"embedded file": document.count_attachments()})
        if document.get_formtype() == raw.FORMTYPE_XFA_FULL:
            notes.append("It is an XFA form, whose fields and answers are left out.")

    if not has_text and not scans:
        raise Unreadable("The file is empty: all its pages are blank.")
    counts = {"pages": len(pages), "scanned_pages": scans, "recognised_pages": recognised_scans}
    attributes = {name: number for name, number in counts.items() if number}
    return Reading(mark_pages(pages, "Page") if has_text else None, attributes, pictures, notes)


def _open(data: bytes) -> pdfium.PdfDocument:
    try:
        document = pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise Unreadable(LOCKED) from None
        raise
    document.init_forms()
    return document


def _is_scan(page: pdfium.PdfPage, text: str) -> bool:
    """Something is drawn and there is no text; or a picture covers the page and there is next to none."""
    if not text:
        return bool(raw.FPDFPage_CountObjects(page))
    if len(text) > STAMP_CHARACTERS:
        return False
    boxes = (picture.get_bounds() for picture in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))
    covered = sum((right - left) * (top - bottom) for left, bottom, right, top in boxes)
    return bool(covered > page.get_width() * page.get_height() / 2)


def _render(page: pdfium.PdfPage, side: int) -> bytes:
    # Sizes are rounded up, so aim just short.
    with closing(page.render(scale=(side - 0.5) / max(page.get_size()))) as bitmap:
        return to_jpeg(bitmap.to_pil().convert("RGB"), side)


def _annotations(page: pdfium.PdfPage) -> Iterator[str]:
    """Form values, links, and text typed over the page or in comments. None of it is in the page's own text."""
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        try:
            kind = raw.FPDFAnnot_GetSubtype(annotation)
            if kind == raw.FPDF_ANNOT_WIDGET and page.formenv:
                yield _field(page.formenv, annotation)
            elif kind == raw.FPDF_ANNOT_LINK:
                yield _link(page.pdf, annotation)
            elif kind != raw.FPDF_ANNOT_POPUP:  # which repeats the note that it belongs to
                note = _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
                yield note and f"[Note] {note}"
        finally:
            raw.FPDFPage_CloseAnnot(annotation)


def _link(document: pdfium.PdfDocument, annotation: Any) -> str:
    action = raw.FPDFLink_GetAction(raw.FPDFAnnot_GetLink(annotation))
    address = ctypes.create_string_buffer(raw.FPDFAction_GetURIPath(document, action, None, 0) if action else 0)
    if len(address) < 2:
        return ""
    raw.FPDFAction_GetURIPath(document, action, address, len(address))
    return f"[Link] {address.value.decode(errors='replace')}"


def _field(form: Any, widget: Any) -> str:
    value = _string(raw.FPDFAnnot_GetFormFieldValue, form, widget)
    name = _string(raw.FPDFAnnot_GetFormFieldName, form, widget)
    label = _string(raw.FPDFAnnot_GetFormFieldAlternateName, form, widget)  # names are often like `f1_07[0]`
    described = f"{name} ({label})" if label and label != name else name
    return value and f"[Form field] {described}: {value}"


def _string(getter: Callable[..., int], *arguments: object) -> str:
    """PDFium's getters are called twice: for the size, then for the UTF-16."""
    buffer = ctypes.create_string_buffer(getter(*arguments, None, 0))
    getter(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), len(buffer))
    return buffer.raw.decode("utf-16-le", "replace").rstrip("\0").strip()
