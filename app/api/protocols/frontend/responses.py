"""What the OpenAPI document says of a protocol's stream."""

from typing import Any

from ....core.errors import Conflict, TooMany
from ...openapi import described_headers, event_content
from ...problems import documented

STREAM = {"description": "The protocol's events.", "content": event_content(), "headers": described_headers("X-Run-Id")}
ANSWERS: dict[int | str, dict[str, Any]] = {200: STREAM, **documented(Conflict, TooMany)}
