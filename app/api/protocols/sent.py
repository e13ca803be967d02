"""Reading what a client has sent."""

import hashlib
import mimetypes
import re
from typing import NamedTuple

from ...core.charsets import charset_of
from ...core.encoding import to_json
from ...core.errors import InvalidRequest
from ...core.records import JsonObject

_OUR_FILE = re.compile(r"(?:[^?]*/attachments/)?(file_\w{1,35})(?:/content)?(?:\?.*)?")


class SentFile(NamedTuple):
    source: str  # a data URL, or an attachment's id or link
    filename: str | None
    media_type: str | None

    def attachment(self) -> JsonObject:
        if self.source[:5].lower() == "data:":
            name = self.filename or f"file{mimetypes.guess_extension((self.media_type or '').partition(';')[0]) or ''}"
            return {"filename": name[-255:], "data": self.source, "encoding": charset_of(self.media_type)}
        if ours := _OUR_FILE.fullmatch(self.source[:2000]):
            return {"id": ours[1]}
        detail = "A file must be inline data, or the id or url of an attachment. Other addresses are not fetched."
        raise InvalidRequest(detail, code="remote_file")


def as_object(value: object) -> JsonObject:
    return value if isinstance(value, dict) else {}


def as_ignored(reasons: dict[str, str]) -> list[JsonObject]:
    """What was sent and not taken, as clients are told of it."""
    return [{"field": name, "reason": reasons[name]} for name in sorted(reasons)]


def digest(*values: object) -> str:
    """What tells a repeat of these values from others."""
    return hashlib.sha256(to_json(values)).hexdigest()[:32]
