"""Responses over a WebSocket. Each message is passed through the app as a request, so every check applies to it."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from fastapi import WebSocket, WebSocketDisconnect
from starlette.types import Message

from ....core.encoding import from_json, to_json, to_json_text
from ....core.errors import InvalidRequest, TooLarge, TreadleError
from ....core.records import JsonObject, new_id
from ...json_body import HISTORY_FACTOR, has_more_values
from .answer import CONTINUABLE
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
    waiting: asyncio.Queue[str | bytes] = asyncio.Queue(MAX_WAITING)

    async def listen() -> None:
        while (message := await socket.receive())["type"] == "websocket.receive":
            await waiting.put(message.get("text") or message.get("bytes") or "")
        answering.cancel()  # the run goes on

    async def answer() -> None:
        with suppress(WebSocketDisconnect):
            while True:
                await connection.handle(await waiting.get())
        listening.cancel()

    async with asyncio.TaskGroup() as tasks:
        listening, answering = tasks.create_task(listen()), tasks.create_task(answer())


class _Connection:
    """Answers one message at a time."""

    def __init__(self, socket: WebSocket) -> None:
        self._socket = socket
        self._continuable: deque[str] = deque(maxlen=MAX_REMEMBERED)
        self._settings: JsonObject = {}  # of the last response
        self._last: JsonObject = {}
        self._steering: list[Any] = []  # input that waits for the results of the last response's calls

    async def handle(self, data: str | bytes) -> None:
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
        previous = body.get("previous_response_id")
        is_steered = bool(self._steering) and previous == self._last.get("id")
        if is_steered:
            body["input"] = [*_items(body.get("input")), *self._steering]
        if refusal := await self.request("POST", "responses", to_json(body | {"stream": True}), self._pass_on):
            if previous in self._continuable:  # as the standard has it, a chain ends where a request fails
                self._continuable.remove(str(previous))
            await self._send("error", **refusal)
            return
        self._settings = {name: value for name, value in body.items() if name != "input"}
        if is_steered:
            self._steering = []

    async def _steer(self, event: JsonObject) -> None:
        """The response has ended by now, so the input starts the next one, with the same settings."""
        steer = {"previous_response_id": event.get("previous_response_id")}
        fault = None
        if event.keys() != {"previous_response_id", "input"} or not _items(event["input"]):
            fault = "invalid_input", "A steering message has `previous_response_id` and `input`, and nothing else."
        elif not self._last or event["previous_response_id"] != self._last["id"]:
            fault = "response_not_found", "Only this connection's latest response can be steered."
        elif len(self._steering) >= MAX_REMEMBERED:
            fault = "too_many_pending_steers", "Send the results of the calls first."
        if fault:
            failed = steer | {"input": event.get("input")}
            await self._send("response.steer.failed", steer=failed, error=error_object(400, *fault))
            return
        await self._send("response.steer.accepted", steer=(steer := steer | {"id": new_id("steer")}))
        required = [
            {"type": "function_call_output", "call_id": item["call_id"], "name": item["name"]}
            for item in self._last["output"]
            if item["type"] == "function_call"
        ]
        if required:
            self._steering += _items(event["input"])
            reason = "waiting_for_required_input"
            await self._send("response.steer.pending", steer=steer, reason=reason, required_input=required)
        else:
            await self._create(self._settings | event)

    async def _send(self, kind: str, **fields: Any) -> None:
        await self._socket.send_text(to_json_text({"type": kind, "sequence_number": 0, **fields}))

    async def _pass_on(self, frame: bytes) -> None:
        kind, _, data = frame.removeprefix(b"event: ").partition(b"\ndata: ")
        if kind in _ENDINGS:
            self._last = from_json(data)["response"]
            self._continuable.append(self._last["id"])
        if data:
            await self._socket.send_text(data.decode())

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
        }
        incoming: asyncio.Queue[Message] = asyncio.Queue()
        incoming.put_nowait({"type": "http.request", "body": body})

        async def send(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            received.extend(message.get("body", b""))
            if on_frame and status == 200:
                *frames, received[:] = bytes(received).split(b"\n\n")
                with suppress(WebSocketDisconnect):  # the listener hears of it too
                    for frame in frames:
                        await on_frame(frame)

        await self._socket.app(scope, incoming.get, send)
        return None if status == 200 else {"status": status, **from_json(bytes(received))}


def _items(given: object) -> list[Any]:
    if isinstance(given, list):
        return given
    return [{"role": "user", "content": given}] if given else []
