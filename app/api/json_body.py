"""Reading a JSON body, at a cost that its limits bound."""

import asyncio
import json
from typing import Any

from fastapi import Request

from ..core.encoding import from_json, nests_deeper
from ..core.errors import InvalidRequest, TooLarge
from ..settings import Settings

SLICE_BYTES = 128 * 1024
NUMBER_BYTES = 32  # a longer number counts as several values, since its cost grows with the square of its length


class JsonRequest(Request):
    def __init__(self, plain: Request, settings: Settings) -> None:
        super().__init__(plain.scope, plain.receive)
        self._settings = settings

    async def json(self) -> Any:
        body, depth = await self.body(), self._settings.max_json_depth
        try:
            if (encoding := json.detect_encoding(body)) != "utf-8":
                body = body.decode(encoding).encode()
            if await _has_more_values(body, most := self._settings.max_json_values):
                detail = f"The body has more than {most} JSON values (TREADLE_MAX_JSON_VALUES)."
                raise TooLarge(detail, code="too_many_values")
            value = from_json(body)
        except ValueError as error:
            if "recursion limit" not in str(error):
                raise InvalidRequest(f"The body is not valid JSON: {error}.", code="invalid_json") from None
        else:
            if not nests_deeper(value, depth):
                return value
        raise InvalidRequest(f"The body nests more than {depth} levels (TREADLE_MAX_JSON_DEPTH).", code="json_too_deep")


async def _has_more_values(body: bytes, limit: int) -> bool:
    """Counted without parsing, which cannot be interrupted and takes thirty times a body of tiny values in memory."""
    if len(body) <= limit:
        return False
    values, syntax, in_string, open_escape = 0, 0, 0, b""
    for start in range(0, len(body), SLICE_BYTES):
        text = open_escape + body[start : start + SLICE_BYTES]
        if b"\\" in text:
            text = text.replace(b"\\\\", b"").replace(b'\\"', b"")
        open_escape = b"\\" if text.endswith(b"\\") else b""
        spans = text.split(b'"')
        outside = b"".join(spans[in_string::2]).translate(None, b" \t\r\n")
        in_string = (in_string + len(spans) - 1) % 2
        values += sum(map(outside.count, b",[{"))
        syntax += len(outside) + len(spans)
        if max(values, syntax // NUMBER_BYTES) > limit:
            return True
        await asyncio.sleep(0)
    return False
