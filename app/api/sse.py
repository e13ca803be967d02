"""Server-sent events."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import suppress
from itertools import chain

from sse_starlette import EventSourceResponse
from starlette.types import Receive, Scope, Send

from ..core.log import EPOCH, Entry
from .backlog import Backlog
from .links import Links

SEND_SECONDS = 30  # after which a client that does not read is dropped; it can resume
WRITE_BYTES = 32 * 1024
OPENING = b": open\n\n"
# JSON allows these raw, and line readers split on them.
LINE_BREAKS = [(character.encode(), b"\\u%04x" % ord(character)) for character in "\x85\u2028\u2029"]


Frames = bytes | list[bytes]
"""Whole events. A list keeps large ones apart, so that their readers can share them."""


def event_stream(frames: AsyncIterator[Frames], headers: dict[str, str]) -> EventSourceResponse:
    return _EventStream(frames, {"Cache-Control": "no-store, no-transform", **headers})


class _EventStream(EventSourceResponse):
    def __init__(self, frames: AsyncIterator[Frames], headers: dict[str, str]) -> None:
        # On shutdown the feed ends each stream cleanly, before this grace runs out.
        super().__init__(
            self._writes(frames), headers=headers, sep="\n", send_timeout=SEND_SECONDS, shutdown_grace_period=2
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._backlog: Backlog = scope["app"].state.backlog
        with suppress(TimeoutError):  # it did not read, which is no fault of ours
            async with asyncio.timeout(None) as self._deadline:
                await super().__call__(scope, receive, send)

    async def _writes(self, frames: AsyncIterator[Frames]) -> AsyncIterator[bytes]:
        async for data in frames:
            if isinstance(data, bytes) and len(data) <= WRITE_BYTES:
                yield _escaped(data)
                continue
            # In pieces, since the server copies whatever it is given and the client does not take.
            parts = [data] if isinstance(data, bytes) else data
            with self._backlog.holding(parts, drop=lambda: self._deadline.reschedule(0)) as note_progress:
                for piece in chain.from_iterable(map(_pieces, parts)):
                    yield _escaped(piece)
                    note_progress()
                    await asyncio.sleep(0)
            del data, parts


def _pieces(text: bytes) -> Iterator[bytes]:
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


def _frames(entries: Iterable[Entry], links: Links) -> Frames:
    parts, small = [], []
    for entry in entries:
        head, json = (
            b"id: %d.%d\nevent: %b\ndata: " % (*divmod(entry.position, EPOCH), entry.type.encode()),
            links.entry(entry),
        )
        if len(json) > WRITE_BYTES:
            parts += b"".join([*small, head]), json
            small = [b"\n\n"]
        else:
            small += head, json, b"\n\n"
    return [*parts, b"".join(small)] if parts else b"".join(small)


async def run_frames(batches: AsyncIterator[list[Entry]], links: Links, *, opening: bool) -> AsyncIterator[Frames]:
    """`opening` is for a stream that may have no event to begin with, and must still show that it is open."""
    if opening:
        yield OPENING
    async for entries in batches:
        yield _frames(entries, links)
