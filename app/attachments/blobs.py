"""What a file store does, and the half of it that the disk and S3 share."""

import asyncio
import re
import sys
import weakref
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol, TypeVar

from ..core.errors import Unavailable

T = TypeVar("T")

THREADS = 16
CHUNK_BYTES = 256 * 1024


class MissingBlob(Unavailable):
    """The store works, but has nothing under the key."""


class Blobs(Protocol):
    """Bytes under keys of the form `<attachment id>/<part>`. Every failure of the store is an `Unavailable`."""

    async def put(self, key: str, path: Path) -> None:
        """Store a copy of the file, whole or not at all. Nothing is written after this ends, even by a cancel."""

    async def open(self, key: str, start: int = 0, end: int | None = None) -> AsyncIterator[bytes]:
        """The bytes `[start:end]`. A store that is down or a key that is gone raises here, before the first chunk."""

    async def delete_folder(self, prefix: str) -> None:
        """Remove everything under `<prefix>/`, if there is anything."""

    async def check(self) -> None:
        """Raise, naming the cause, unless the store can be used."""


class Stream(Protocol):
    def read(self, size: int = ..., /) -> bytes: ...

    def close(self) -> None: ...


class ThreadedBlobs(ABC):
    """`Blobs` over blocking calls. It has its own threads, so that a hung store holds up nothing else."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(THREADS, "treadle-blobs")

    async def put(self, key: str, path: Path) -> None:
        writing = self.in_thread(self._put, _checked(key), path)
        try:
            await asyncio.shield(writing)
        except asyncio.CancelledError:
            # A thread cannot be stopped, and a write that landed after the caller's clean-up would stay for ever.
            await asyncio.gather(writing, return_exceptions=True)
            raise

    async def open(self, key: str, start: int = 0, end: int | None = None) -> AsyncIterator[bytes]:
        def begin() -> Chunks:
            return Chunks(self, self._open(_checked(key), start, end), sys.maxsize if end is None else end - start)

        return await self.in_thread(begin)

    async def delete_folder(self, prefix: str) -> None:
        await self.in_thread(self._delete_folder, _checked(prefix))

    async def check(self) -> None:
        await self.in_thread(self._check)

    def in_thread(self, function: Callable[..., T], *arguments: object) -> asyncio.Future[T]:
        def call() -> T:
            with self._explaining_failures():
                return function(*arguments)

        return asyncio.wrap_future(self._threads.submit(call))

    @abstractmethod
    def _put(self, key: str, path: Path) -> None: ...

    @abstractmethod
    def _open(self, key: str, start: int, end: int | None) -> Stream:
        """A stream that stands at `start`. It may go on past `end`."""

    @abstractmethod
    def _delete_folder(self, prefix: str) -> None: ...

    @abstractmethod
    def _check(self) -> None: ...

    @abstractmethod
    def _explaining_failures(self) -> AbstractContextManager[None]:
        """Turn the back end's errors into `Unavailable`, whose detail clients see."""


class Chunks(AsyncIterator[bytes]):
    """A download. Unlike a generator, it closes its stream even when it is dropped before the first chunk."""

    def __init__(self, blobs: ThreadedBlobs, stream: Stream, length: int) -> None:
        self._blobs = blobs
        self._stream = stream
        self._left = length
        self._close = weakref.finalize(self, stream.close)

    async def __anext__(self) -> bytes:
        if chunk := await self._blobs.in_thread(self._read):
            return chunk
        raise StopAsyncIteration

    async def aclose(self) -> None:
        self._left = 0
        await self._blobs.in_thread(self._close)

    def _read(self) -> bytes:
        chunk = self._stream.read(min(self._left, CHUNK_BYTES)) if self._left > 0 else b""
        self._left -= len(chunk)
        if not chunk:
            self._left = 0
            self._close()
        return chunk


def _checked(key: str) -> str:
    """A key that is empty or climbs out of its folder would reach other attachments."""
    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)*", key, re.ASCII):
        raise ValueError(f"{key!r} is not a key of the file store.")
    return key
