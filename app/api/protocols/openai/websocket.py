"""Responses over a WebSocket. Each message is passed through the app as a request, so every check applies to it."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from fastapi import WebSocket, WebSocketDisconnect
from starlette.types import Message
from starlette.websockets import WebSocketState

from ....core.encoding import from_json, to_json, to_json_text
from ....core.errors import InvalidRequest, TooLarge, TreadleError
from ....core.records import JsonObject, new_id
from ...json_body import HISTORY_FACTOR, has_more_values
from .answer import CONTINUABLE, UNHEARD
from .errors import error_object

MAX_WAITING = 8  # messages, behind the one that is being answered
MAX_REMEMBERED = 100  # responses that were not stored
_INHERITED = ("asgi", "http_version", "root_path", "client", "server", "state")
_ENDINGS = (b"response.completed", b"response.incomplete", b"response.failed")


async def serve(socket: WebSocket) -> None:
    connection = _Connection(socket)
    if await connection.request("GET", "models"):
        await socket.close()  # which refuses the handshake
        return
    await socket.accept()
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(connection.listen())
        tasks.create_task(connection.answer())


class _Connection:
    """Answers one message at a time. As with any request, closing the connection stops nothing that has arrived."""

    def __init__(self, socket: WebSocket) -> None:
        self._socket = socket
        self._waiting: asyncio.Queue[str | bytes | None] = asyncio.Queue(MAX_WAITING)  # `None` comes last
        self._closed = asyncio.Event()
        self._continuable: deque[str] = deque(maxlen=MAX_REMEMBERED)
        self._settings: JsonObject = {}  # of the last response
        self._last: JsonObject = {}
        self._steerable: deque[str] = deque(maxlen=MAX_REMEMBERED)  # the last that was created, and its successors

    async def listen(self) -> None:
        while (message := await self._socket.receive())["type"] == "websocket.receive":
            await self._waiting.put(message.get("text") or message.get("bytes") or "")
        self._closed.set()
        await self._waiting.put(None)

    async def answer(self) -> None:
        while (data := await self._waiting.get()) is not None:
            await self._handle(data)

    async def _handle(self, data: str | bytes) -> None:
        try:
            event = await self._parse(data.encode() if isinstance(data, str) else data)
            match event.pop("type", None):
                case "response.create":
                    await self._create(event)
                case "response.steer":
                    await self._steer(event)
                case _:
                    raise InvalidRequest('type: it is "response.create" or "response.steer".')
        except TreadleError as error:
            await self._send("error", status=400, error=error_object(400, error.code, error.detail))

    async def _parse(self, data: bytes) -> JsonObject:
        settings = self._socket.app.state.service.settings
        if len(data) > settings.max_body_bytes or await has_more_values(
            data, settings.max_json_values * HISTORY_FACTOR
        ):
            raise TooLarge("The message is over TREADLE_MAX_BODY_BYTES or TREADLE_MAX_JSON_VALUES.")
        with suppress(ValueError):
            if isinstance(event := from_json(data), dict):
                return event
        raise InvalidRequest("A message must be a JSON object.", code="invalid_json")

    async def _create(self, body: JsonObject) -> None:
        self._steerable.clear()
        if refusal := await self.request("POST", "responses", to_json(body | {"stream": True}), self._pass_on):
            # As the standard has it, a chain ends where a request fails.
            if (previous := body.get("previous_response_id")) in self._continuable:
                self._continuable.remove(str(previous))
            await self._send("error", **refusal)
        self._settings = {name: value for name, value in body.items() if name != "input"}

    async def _steer(self, event: JsonObject) -> None:
        """The response has ended by now, so the input starts the next one, with the same settings.

        It is accepted only once that has stored it. Nothing is kept for later, where it could be lost.
        """
        steer = {"previous_response_id": event.get("previous_response_id")}
        is_accepted = False

        async def accept_and_pass_on(frame: bytes) -> None:
            nonlocal is_accepted
            if not is_accepted:
                is_accepted = True
                await self._send("response.steer.accepted", steer=steer | {"id": new_id("steer")})
            await self._pass_on(frame)

        if not (fault := self._fault_in(event)):
            body = self._settings | event | {"previous_response_id": self._last["id"], "stream": True}
            if refusal := await self.request("POST", "responses", to_json(body), accept_and_pass_on):
                fault = "successor_creation_failed", refusal["error"]["message"]
        if fault:
            failed = steer | {"input": event.get("input")}
            await self._send("response.steer.failed", steer=failed, error=error_object(400, *fault))

    def _fault_in(self, steer: JsonObject) -> tuple[str, str] | None:
        if steer.keys() != {"previous_response_id", "input"} or not steer["input"]:
            return "invalid_input", "A steering message has `previous_response_id` and `input`, and nothing else."
        if steer["previous_response_id"] not in self._steerable:
            return "response_not_found", "Only this connection's latest response can be steered."
        if (pause := self._last["treadle"]["pause"]) and pause["pending"]:
            return "response_not_active", "The response waits for an answer. Send this input with that."
        return None

    async def _send(self, kind: str, **fields: Any) -> None:
        await self._write(to_json_text({"type": kind, "sequence_number": 0, **fields}))

    async def _pass_on(self, frame: bytes) -> None:
        kind, _, data = frame.removeprefix(b"event: ").partition(b"\ndata: ")
        if kind in _ENDINGS:
            self._last = from_json(data)["response"]
            self._continuable.append(self._last["id"])
            self._steerable.append(self._last["id"])
        if data:
            await self._write(data.decode())

    async def _write(self, text: str) -> None:
        if not self._closed.is_set() and self._socket.application_state == WebSocketState.CONNECTED:
            with suppress(WebSocketDisconnect):  # `listen` hears of it too
                await self._socket.send_text(text)

    async def request(
        self, method: str, path: str, body: bytes = b"", on_frame: Callable[[bytes], Awaitable[None]] | None = None
    ) -> JsonObject | None:
        """With the handshake's credentials. Returns the `status` and `error` of a refusal."""
        handshake, status, received = self._socket.scope, 0, bytearray()
        headers = [(name, value) for name, value in handshake["headers"] if not name.startswith(b"content-")]
        scope = {name: handshake[name] for name in _INHERITED if name in handshake} | {
            "type": "http",
            "scheme": "https" if handshake.get("scheme") == "wss" else "http",
            "method": method,
            "path": handshake["path"].removesuffix("responses") + path,
            "query_string": b"",
            "headers": [*headers, (b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))],
            CONTINUABLE: self._continuable,
            UNHEARD: self._closed.is_set(),
        }
        unread = [body]

        async def receive() -> Message:
            if unread:
                return {"type": "http.request", "body": unread.pop()}
            await self._closed.wait()
            if self._waiting.qsize() > 1:  # more than the closing `None`, so a message needs this answer to end
                await asyncio.Future()
            return {"type": "http.disconnect"}

        async def send(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            received.extend(message.get("body", b""))
            if on_frame and status == 200:
                *frames, received[:] = bytes(received).split(b"\n\n")
                for frame in frames:
                    await on_frame(frame)

        await self._socket.app(scope, receive, send)
        return None if status == 200 else {"status": status, **from_json(bytes(received))}
