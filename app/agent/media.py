"""Which files a model takes as they are."""

from ..core.files import ORIGINAL, Attachment
from ..core.models import Capabilities, Modality

MAX_NATIVE_PAGES, MAX_NATIVE_BYTES = 100, 15_000_000
NATIVE_AUDIO = ("audio/wav", "audio/mpeg")


def native_parts(
    file: Attachment, capabilities: Capabilities, max_pages: int = MAX_NATIVE_PAGES
) -> tuple[Modality, list[str]] | None:
    """The stored parts of a file that such a model takes as they are."""
    if file.status != "processed":
        return None
    fits = file.size <= MAX_NATIVE_BYTES and file.attributes.get("pages", 0) <= max_pages
    if fits and file.mime_type == "application/pdf" and "pdf" in capabilities.media:
        return "pdf", [ORIGINAL]
    if fits and file.mime_type in NATIVE_AUDIO and "audio" in capabilities.media:
        return "audio", [ORIGINAL]
    pictures = [part for part in file.parts if part == "image" or part.startswith("page-")]
    return ("image", pictures) if pictures and "image" in capabilities.media else None
