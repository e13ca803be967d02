"""`Idempotency-Key` on the routes that make nothing new, such as a change, a cancel or a delete."""

import hashlib
import re
from collections.abc import Awaitable, Callable

from fastapi import Request, Response

from ..core.encoding import from_json, to_json, to_json_text
from ..core.errors import InvalidRequest
from ..store import idempotency
from ..store.database import Database
from ..store.idempotency import IdempotencyKey

KEY_PATTERN = r"^[ -~]{1,255}$"
MAX_KEPT_BYTES = 2**18


async def once(
    database: Database, owner: str, request: Request, handle: Callable[[Request], Awaitable[Response]]
) -> Response:
    """A repeat gets the first answer again, so it cannot undo what was done in between.

    A stream is not kept. Its route runs again, and finds its run by the ids in the body.
    """
    if not re.fullmatch(KEY_PATTERN, token := request.headers["idempotency-key"]):
        raise InvalidRequest("Idempotency-Key: it is 1 to 255 printable ASCII characters.")
    asked = to_json([request.method, request.url.path, request.url.query]) + await request.body()
    key = IdempotencyKey(token, hashlib.sha256(asked).hexdigest())
    async with database.read() as db:
        if kept := await idempotency.response_to(db, owner, key):
            status, media_type, text = from_json(kept)
            return Response(text, status, media_type=media_type)
    response = await handle(request)
    body = getattr(response, "body", None)
    if body is not None and len(body) <= MAX_KEPT_BYTES:
        kept = to_json_text([response.status_code, response.headers.get("content-type"), bytes(body).decode()])
    if response.status_code < 300:
        async with database.transaction() as db:
            await idempotency.keep_response(db, owner, key, kept)
    return response
