"""Limits on the size of what a request stores."""

from ..core.encoding import to_json
from ..core.errors import TooLarge
from ..core.records import JsonObject
from ..settings import Settings


def check_text(settings: Settings, what: str, value: object) -> None:
    size = len(value.encode() if isinstance(value, str) else to_json(value))
    if size > settings.max_message_bytes:
        detail = f"{what} is over the limit of {settings.max_message_bytes} bytes (TREADLE_MAX_MESSAGE_BYTES)."
        raise TooLarge(detail, code="message_too_large")


def check_metadata(settings: Settings, metadata: JsonObject) -> None:
    if metadata and len(to_json(metadata)) > settings.max_metadata_bytes:
        detail = f"metadata is over the limit of {settings.max_metadata_bytes} bytes (TREADLE_MAX_METADATA_BYTES)."
        raise TooLarge(detail, code="metadata_too_large")
