"""Server-sent events."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from sse_starlette import EventSourceResponse
from starlette.types import Receive, Scope, Send

from ..core.log import EPOCH, Entry
from .links import Links
from .send_buffers import SendBuffers
from .throttle import ReaderThrottle

PING_SECONDS = 15
SEND_SECONDS = 30  # after which a client that does not read is dropped; it can resume
WRITE_BYTES = 64 * 1024  # the server copies whatever it is given and the client does not take
OPENING, PING = b": open\n\n", b": ping\n\n"
HEADERS = {"Cache-Control": "no-store, no-transform"}  # no proxy may hold events back
# JSON allows these raw, and line readers split on them.
LINE_BREAKS = [(character.encode(), b"\\u%04x" % ord(character)) for character in "\x85\u2028\u2029"]


class Bulk(NamedTuple):
    """More than one write's worth, put into frames only as fast as the client reads."""

    entries: list[Entry]
    texts: Iterator[bytes]


def event_stream(
    frames: AsyncIterator[bytes | Bulk], headers: dict[str, str], subject: str = ""
) -> EventSourceResponse:
    """The readers of one `subject` are throttled together. By default it is the run in `X-Run-Id`."""
    return _EventStream(frames, HEADERS | headers, subject or headers["X-Run-Id"])


async def run_frames(
    batches: AsyncIterator[list[Entry]], links: Links, *, opening: bool
) -> AsyncIterator[bytes | Bulk]:
    """`opening` is for a stream that may have no event to begin with, and must still show that it is open."""
    if opening:
        yield OPENING
    async for entries in batches:
        yield frames_of(entries, links, _heads(entries))


def frames_of(entries: list[Entry], links: Links, heads: Iterable[bytes]) -> bytes | Bulk:
    """`heads` has the lines before each entry's JSON."""
    frames = zip(heads, links.entries(entries), strict=True)
    if sum([len(entry.json) for entry in entries]) > WRITE_BYTES:
        return Bulk(entries, _texts(frames))
    return b"".join([b"%b%b\n\n" % frame for frame in frames])


def frame_head(event_id: str, kind: str) -> bytes:
    return f"id: {event_id}\nevent: {kind}\ndata: ".encode()


def _heads(entries: list[Entry]) -> Iterator[bytes]:
    return (b"id: %d.%d\nevent: %b\ndata: " % (at // EPOCH, at % EPOCH, kind.encode()) for at, kind, _ in entries)


def _texts(frames: Iterable[tuple[bytes, bytes]]) -> Iterator[bytes]:
    """Small events are gathered. A large one is passed on uncopied, so that its readers share it."""
    gathered = bytearray()
    for head, json in frames:
        gathered += head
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
    """Sends frames and pings, and disconnects a client that has stopped reading."""

    _pings: asyncio.TimerHandle | asyncio.Task[None]

    def __init__(self, frames: AsyncIterator[bytes | Bulk], headers: dict[str, str], subject: str) -> None:
        # The library's own pings could land inside a large event. On shutdown the feed ends each stream cleanly,
        # before this grace runs out.
        super().__init__(self._writes(frames), headers=headers, ping=0, shutdown_grace_period=2)
        self._subject, self._is_inside_event = subject, False
        self._pinging = asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await asyncio.sleep(0)  # a new run calls its model first, and its opening events then share one write
        self._send = send
        self._buffers: SendBuffers = scope["app"].state.send_buffers
        throttle: ReaderThrottle = scope["app"].state.throttle
        # The deadline passes when the client has stopped reading, which is no error of ours.
        with suppress(TimeoutError), throttle.reading(self._subject) as self._delay:
            async with asyncio.timeout(None) as self._deadline:
                self._pings = asyncio.get_running_loop().call_later(PING_SECONDS, self._start_pings)
                try:
                    await super().__call__(scope, receive, send)
                finally:
                    self._buffers.release(self)
                    self._pings.cancel()

    def disconnect(self) -> None:
        self._disconnect_in(0)

    def _disconnect_in(self, seconds: float) -> None:
        if not self._deadline.expired():
            self._deadline.reschedule(asyncio.get_running_loop().time() + seconds)

    def _start_pings(self) -> None:
        """Most streams end before the first, and so need no task."""
        self._pings = asyncio.create_task(self._send_pings())

    async def _send_pings(self) -> None:
        """Each ping moves the deadline on. If the client does not read, the ping blocks and the deadline passes.

        That is far cheaper than a timeout on every write.
        """
        with suppress(OSError, RuntimeError):  # the client has left, or the response has just ended
            while True:
                self._disconnect_in(SEND_SECONDS)
                async with self._pinging:
                    await self._write(b"" if self._is_inside_event else PING)
                await asyncio.sleep(PING_SECONDS)

    def _write(self, body: bytes) -> Awaitable[None]:
        return self._send({"type": "http.response.body", "body": body, "more_body": True})

    async def _writes(self, frames: AsyncIterator[bytes | Bulk]) -> AsyncGenerator[bytes]:
        async for data in frames:
            if isinstance(data, bytes) and len(data) <= WRITE_BYTES:
                await self._write(_escaped(data))  # the library would open a cancel scope for each token
            else:
                async with self._pinging:  # a ping that is on its way goes first
                    self._is_inside_event = True
                for piece in self._pieces(data):
                    yield _escaped(piece)
                    self._buffers.note_progress(self)
                    await asyncio.sleep(0)  # a client that keeps up never makes us wait, and others need their turn
                self._is_inside_event = False
                self._buffers.release(self)
            if seconds := self._delay():
                await asyncio.sleep(seconds)

    def _pieces(self, data: bytes | Bulk) -> Iterator[bytes]:
        entries, texts = data if isinstance(data, Bulk) else ([], iter([data]))
        large = [entry.json for entry in entries if len(entry.json) > WRITE_BYTES]
        self._buffers.add(self, entries, sum([len(entry.json) for entry in entries]) - sum(map(len, large)))
        for json in large:
            self._buffers.add(self, json, len(json))
        for text in texts:
            if len(text) > 2 * WRITE_BYTES:  # perhaps a copy with this reader's links
                self._buffers.add(self, text, len(text))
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
