"""What the JSON-RPC endpoints share before their SDKs take over."""

from typing import Any

from fastapi import Request, Response

from ...core.encoding import to_json
from ...core.errors import InvalidRequest, UnsupportedMediaType

PARSE_ERROR = -32700


async def read_message(request: Request) -> Any:
    """The body, within the limits of every other route."""
    if not request.headers.get("content-type", "").partition(";")[0].strip().lower().endswith(("/json", "+json")):
        raise UnsupportedMediaType("Send the body as JSON, with `Content-Type: application/json`.")
    return await request.json()


def unreadable(error: InvalidRequest, status: int) -> Response:
    body = {"jsonrpc": "2.0", "id": None, "error": {"code": PARSE_ERROR, "message": error.detail}}
    return Response(to_json(body), status, media_type="application/json")
