"""Reading a JSON body, at a cost that its limits bound."""

import asyncio
import json
from typing import Any

from fastapi import Request

from ..core.encoding import from_json, nests_deeper, to_json
from ..core.errors import InvalidRequest, TooLarge
from ..settings import Settings
from .large_bodies import on_release, read_body

SLICE_BYTES = 128 * 1024
NUMBER_BYTES = 32  # a longer number counts as several values, since its cost grows with the square of its length
HISTORY_FACTOR = 10

TAKES_HISTORY = {"x-takes-history": True}
"""As a route's `openapi_extra`: its history (`messages`, `input`) may have `HISTORY_FACTOR` times the values."""


class JsonRequest(Request):
    def __init__(self, plain: Request, settings: Settings) -> None:
        super().__init__(plain.scope, plain.receive)
        self._settings = settings
        self._content: bytes | None = None

    async def body(self) -> bytes:
        if self._content is None:
            self._content = await read_body(self, self.scope["treadle.owner"])
        return self._content

    async def json(self) -> Any:
        body, depth = await self.body(), self._settings.max_json_depth
        try:
            if (encoding := json.detect_encoding(body)) != "utf-8":
                body = body.decode(encoding).encode()
            value = await self._parse(body)
        except ValueError as error:
            if "recursion limit" not in str(error):
                raise InvalidRequest(f"The body is not valid JSON: {error}.", code="invalid_json") from None
        else:
            if not nests_deeper(value, depth):
                if isinstance(value, dict):
                    on_release(self.scope, value.clear)
                return value
        raise InvalidRequest(f"The body nests more than {depth} levels (TREADLE_MAX_JSON_DEPTH).", code="json_too_deep")

    async def _parse(self, body: bytes) -> Any:
        most = self._settings.max_json_values
        if not await has_more_values(body, most):
            return from_json(body)
        if TAKES_HISTORY.items() <= (self.scope["route"].openapi_extra or {}).items():
            if await has_more_values(body, in_history := most * HISTORY_FACTOR):
                limit = f"{in_history} JSON values ({HISTORY_FACTOR} times TREADLE_MAX_JSON_VALUES)"
                raise TooLarge(f"The history has more than {limit}. Send only its end.", code="too_many_values")
            value = from_json(body)
            if isinstance(value, dict) and not await has_more_values(
                to_json(value | {"messages": None, "input": None}), most
            ):
                return value
        raise TooLarge(f"The body has more than {most} JSON values (TREADLE_MAX_JSON_VALUES).", code="too_many_values")


async def has_more_values(body: bytes, limit: int) -> bool:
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
