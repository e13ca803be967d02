"""Bedrock wraps each of Claude's events in a binary frame, with checksums."""

from base64 import b64decode
from collections.abc import Callable
from typing import Any

from botocore.eventstream import EventStreamBuffer, ParserError

from ...core.encoding import from_json
from ..failures import Refused


def unframing(feed: Callable[[bytes], None]) -> Callable[[bytes], None]:
    """Takes frames, cut anywhere, and feeds on what they hold as server-sent events."""
    frames = EventStreamBuffer()

    def take(chunk: bytes) -> None:
        frames.add_data(chunk)
        try:
            for frame in frames:
                headers: Any = frame.headers
                payload = from_json(frame.payload or b"{}")
                if headers.get(":message-type") != "event":
                    kind = headers.get(":exception-type") or headers.get(":error-code")
                    raise Refused({"type": kind, "message": payload.get("message") or headers.get(":error-message")})
                if "bytes" in payload:
                    feed(b"data:%b\n\n" % b64decode(payload["bytes"]).replace(b"\n", b" "))
        except ParserError:
            raise Refused("A frame of the answer was damaged.") from None

    return take
