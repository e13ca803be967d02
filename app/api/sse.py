"""Server-sent events."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from sse_starlette import EventSourceResponse
from starlette.types import Message, Receive, Scope, Send

from ..core.log import EPOCH, Entry
from .backlog import Backlog
from .crowds import Crowds
from .links import Links

TURNS_TO_CALL_MODEL = 2  # of the event loop: one for the run's tenure, and one for its engine
PING_SECONDS = 15
SEND_SECONDS = 30  # after which a client that does not read is dropped; it can resume
WRITE_BYTES = 32 * 1024  # the server copies whatever it is given and the client does not take
OPENING, PING = b": open\n\n", b": ping\n\n"
# JSON allows these raw, and line readers split on them.
LINE_BREAKS = [(character.encode(), b"\\u%04x" % ord(character)) for character in "\x85\u2028\u2029"]


class Bulk(NamedTuple):
    """More than one write's worth, put into frames only as fast as the client reads."""

    entries: list[Entry]
    texts: Iterator[bytes]


def event_stream(frames: AsyncIterator[bytes | Bulk], headers: dict[str, str]) -> EventSourceResponse:
    """`headers` has the `X-Run-Id` that the frames are of."""
    return _EventStream(frames, {"Cache-Control": "no-store, no-transform", **headers})


async def run_frames(
    batches: AsyncIterator[list[Entry]], links: Links, *, opening: bool
) -> AsyncIterator[bytes | Bulk]:
    """`opening` is for a stream that may have no event to begin with, and must still show that it is open."""
    if opening:
        yield OPENING
    async for entries in batches:
        if sum([len(entry.json) for entry in entries]) > WRITE_BYTES:
            yield Bulk(entries, _texts(entries, links))
        else:
            yield b"".join([b"%b%b\n\n" % (_head(entry), links.entry(entry)) for entry in entries])


def _head(entry: Entry) -> bytes:
    return b"id: %d.%d\nevent: %b\ndata: " % (*divmod(entry.position, EPOCH), entry.type.encode())


def _texts(entries: list[Entry], links: Links) -> Iterator[bytes]:
    """Small events are gathered. A large one is passed on uncopied, so that its readers share it."""
    gathered = bytearray()
    for entry in entries:
        gathered += _head(entry)
        json = links.entry(entry)
        if len(gathered) + len(json) > WRITE_BYTES:
            yield bytes(gathered)
            gathered.clear()
        if len(json) > WRITE_BYTES:
            yield json
        else:
            gathered += json
        gathered += b"\n\n"
    yield bytes(gathered)


class _EventStream(EventSourceResponse):
    def __init__(self, frames: AsyncIterator[bytes | Bulk], headers: dict[str, str]) -> None:
        # On shutdown the feed ends each stream cleanly, before this grace runs out.
        super().__init__(self._writes(frames), headers=headers, ping=PING_SECONDS, shutdown_grace_period=2)
        self._is_inside_event = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        for _ in range(TURNS_TO_CALL_MODEL):  # so that we set up while a new run waits for its model, and not before
            await asyncio.sleep(0)
        self._backlog: Backlog = scope["app"].state.backlog
        crowds: Crowds = scope["app"].state.crowds
        # A time-out is a client that did not read, which is no fault of ours.
        with suppress(TimeoutError), crowds.joining(self.headers["X-Run-Id"]) as self._pause:
            self.ping_message_factory = self._next_ping
            try:
                async with asyncio.timeout(None) as self._deadline:
                    await super().__call__(scope, receive, send)
            finally:
                self._backlog.release(self._drop)
                self.ping_message_factory = None  # a cycle, which would keep the request until a full collection

    def _send_with_timeout(self, send: Send, message: Message) -> Awaitable[None]:  # type: ignore[override]
        """A timer for each write would cost more than the rest of its delta, so pings are timed in their place."""
        return send(message)

    def _next_ping(self) -> Any:
        """A ping waits while the client does not read, and then no later one comes to put the deadline off."""
        if not self._deadline.expired():
            self._deadline.reschedule(asyncio.get_running_loop().time() + SEND_SECONDS)
        return b"" if self._is_inside_event else PING

    def _drop(self) -> None:
        if not self._deadline.expired():
            self._deadline.reschedule(0)

    async def _writes(self, frames: AsyncIterator[bytes | Bulk]) -> AsyncIterator[bytes]:
        async for data in frames:
            if isinstance(data, bytes) and len(data) <= WRITE_BYTES:
                yield _escaped(data)
            else:
                async with self._send_lock:  # a ping that is on its way goes first
                    self._is_inside_event = True
                for piece in self._pieces(data):
                    yield _escaped(piece)
                    self._backlog.note_progress(self._drop)
                    await asyncio.sleep(0)  # a client that keeps up never makes us wait, and others need their turn
                self._is_inside_event = False
                self._backlog.release(self._drop)
            if seconds := self._pause():
                await asyncio.sleep(seconds)

    def _pieces(self, data: bytes | Bulk) -> Iterator[bytes]:
        entries, texts = data if isinstance(data, Bulk) else ([], iter([data]))
        large = [entry.json for entry in entries if len(entry.json) > WRITE_BYTES]
        self._backlog.hold(self._drop, entries, sum([len(entry.json) for entry in entries]) - sum(map(len, large)))
        for json in large:
            self._backlog.hold(self._drop, json, len(json))
        for text in texts:
            if len(text) > 2 * WRITE_BYTES:  # perhaps a copy with this reader's links
                self._backlog.hold(self._drop, text, len(text))
            yield from _cut(text)


def _cut(text: bytes) -> Iterator[bytes]:
    start = 0
    while start < len(text):
        end = start + WRITE_BYTES
        while end < len(text) and text[end] & 0xC0 == 0x80:  # inside a character
            end += 1
        yield text[start:end]
        start = end


def _escaped(data: bytes) -> bytes:
    if not data.isascii():
        for raw, escaped in LINE_BREAKS:
            data = data.replace(raw, escaped)
    return data
