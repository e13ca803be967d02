"""Limits the memory taken by events that wait for slow clients."""

import time
from collections import Counter
from typing import Protocol

from ..settings import MIB

MAX_BYTES = 64 * MIB
STALL_SECONDS = 0.5  # a stream that has written more recently than this is never disconnected


class Stream(Protocol):
    def disconnect(self) -> None: ...


class SendBuffers:
    """Counts the bytes that all streams have yet to send.

    Above `MAX_BYTES`, it disconnects the streams that have been stalled longest. Their clients can resume.
    """

    def __init__(self) -> None:
        self._buffers: dict[Stream, list[tuple[object, int]]] = {}
        self._last_progress: dict[Stream, float] = {}  # oldest first
        self._references: Counter[int] = Counter()  # by `id()`, so that a buffer shared by streams counts once
        self._bytes = 0

    def add(self, stream: Stream, buffer: object, size: int) -> None:
        """Count a buffer as unsent, until `release` is called for the stream."""
        self._buffers.setdefault(stream, []).append((buffer, size))
        self._last_progress.setdefault(stream, time.monotonic())
        self._bytes += 0 if self._references[id(buffer)] else size
        self._references[id(buffer)] += 1
        while self._bytes > MAX_BYTES:
            slowest, since = next(iter(self._last_progress.items()))
            if time.monotonic() - since < STALL_SECONDS:
                return
            self.release(slowest)
            slowest.disconnect()

    def note_progress(self, stream: Stream) -> None:
        if self._last_progress.pop(stream, None) is not None:
            self._last_progress[stream] = time.monotonic()

    def release(self, stream: Stream) -> None:
        self._last_progress.pop(stream, None)
        for buffer, size in self._buffers.pop(stream, ()):
            self._references[id(buffer)] -= 1
            if not self._references[id(buffer)]:
                del self._references[id(buffer)]
                self._bytes -= size
