"""Server-sent events."""

from collections.abc import AsyncIterator, Iterable

from sse_starlette import EventSourceResponse

from ..core.log import EPOCH, Entry
from .links import Links

SEND_SECONDS = 30  # after which a client that does not read is dropped; it can resume
OPENING = b": open\n\n"
# JSON allows these raw, and line readers split on them.
LINE_BREAKS = [(character.encode(), b"\\u%04x" % ord(character)) for character in "\x85\u2028\u2029"]


def event_stream(frames: AsyncIterator[bytes], headers: dict[str, str]) -> EventSourceResponse:
    # On shutdown the feed ends each stream cleanly, before this grace runs out.
    headers = {"Cache-Control": "no-store, no-transform", **headers}
    return EventSourceResponse(
        _writes(frames), headers=headers, sep="\n", send_timeout=SEND_SECONDS, shutdown_grace_period=2
    )


async def _writes(frames: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    async for data in frames:
        if not data.isascii():
            for raw, escaped in LINE_BREAKS:
                data = data.replace(raw, escaped)
        yield data


def _frames(entries: Iterable[Entry], links: Links) -> bytes:
    return b"".join(
        [
            b"id: %d.%d\nevent: %b\ndata: %b\n\n"
            % (*divmod(entry.position, EPOCH), entry.type.encode(), links.entry(entry))
            for entry in entries
        ]
    )


async def run_frames(batches: AsyncIterator[list[Entry]], links: Links, *, opening: bool) -> AsyncIterator[bytes]:
    """`opening` is for a stream that may have no event to begin with, and must still show that it is open."""
    if opening:
        yield OPENING
    async for entries in batches:
        yield _frames(entries, links)
