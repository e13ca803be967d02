"""Sessions for clients from before MCP 2026-07-28, which expect the server to remember them. No replica does.

A session's id says whether its client shows forms. An elicitation's id names its run, so any replica can apply the
answer. An event's id names the call, so any replica can take up a stream. Only a cancel needs a stored look-up.
"""

import asyncio
import secrets
from contextlib import suppress
from typing import Any

from starlette.datastructures import MutableHeaders
from starlette.types import Message, Send

from ....core.encoding import from_json, to_json
from ....core.errors import NotFound
from ....core.records import JsonObject
from ....core.runs import Run
from ....store import idempotency
from ....store.database import Session
from ....store.idempotency import IdempotencyKey
from ...deps import Caller
from ..sent import as_object, digest

HEADER = "Mcp-Session-Id"
WITH_FORMS = "-forms"
RESUMING_VERSION = "2025-11-25"  # earlier clients fail on an event that has only an id
RETRY_MILLISECONDS = 1000


def shows_forms(capabilities: Any) -> bool:
    elicitation = as_object(capabilities).get("elicitation")
    return isinstance(elicitation, dict) and ("form" in elicitation or "url" not in elicitation)


def call_to_resume(event_id: str) -> JsonObject:
    """The request that goes on with the stream which that event was part of."""
    try:
        request_id, tool, run_id = from_json(bytes.fromhex(event_id))
    except (ValueError, TypeError):
        raise NotFound("Last-Event-ID: that is not the id of an event of this server.") from None
    params = {"name": tool, "arguments": {"run_id": run_id}}
    return {"jsonrpc": "2.0", "id": request_id, "method": "tools/call", "params": params}


class McpSession:
    """As one request sees it."""

    def __init__(self, me: Caller, message: JsonObject, send: Send) -> None:
        self._me, self._send, self._request_id = me, send, message.get("id")
        self._is_streaming, self.remembered = asyncio.Event(), ""
        self.id, self._is_new = me.request.headers.get(HEADER, ""), message.get("method") == "initialize"
        if self._is_new:
            capabilities = as_object(message.get("params")).get("capabilities")
            self.id = secrets.token_hex(16) + WITH_FORMS * shows_forms(capabilities)

    @property
    def shows_forms(self) -> bool:
        return self.id.endswith(WITH_FORMS)

    async def send(self, message: Message) -> None:
        """What the SDK responds through."""
        if self._is_new and message["type"] == "http.response.start":
            MutableHeaders(scope=message)[HEADER] = self.id
        await self._send(message)
        self._is_streaming.set()

    async def _write(self, frame: bytes) -> None:
        await self._is_streaming.wait()
        await self._send({"type": "http.response.body", "body": frame, "more_body": True})

    async def make_resumable(self, run: Run) -> None:
        if self._me.request.headers.get("mcp-protocol-version") == RESUMING_VERSION:
            event_id = to_json([self._request_id, run.agent, run.id]).hex().encode()
            await self._write(b"id: %b\nretry: %d\ndata: \n\n" % (event_id, RETRY_MILLISECONDS))

    async def elicit(self, request_id: str, params: JsonObject) -> None:
        request = {"jsonrpc": "2.0", "id": request_id, "method": "elicitation/create", "params": params}
        await self._write(b"event: message\ndata: %b\n\n" % to_json(request))

    def _key(self, request_id: Any) -> IdempotencyKey:
        return IdempotencyKey(digest("mcp", self.id, request_id), "mcp")

    async def remember(self, db: Session, run: Run) -> None:
        """That this request waits for that run."""
        key, self.remembered = self._key(self._request_id), run.id
        if await idempotency.reserve(db, self._me.owner, key, run.id):
            await idempotency.redirect(db, self._me.owner, key, run.id)

    async def cancel(self, request_id: Any) -> None:
        me = self._me
        async with me.runtime.database.read() as db:
            run_id = await idempotency.recall(db, me.owner, self._key(request_id))
        if run_id:
            with suppress(NotFound):
                await me.runtime.runs.cancel(me.owner, run_id)
