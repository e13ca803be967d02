"""Reads files in child processes, where one that hangs, swells or crashes a parser spoils only itself."""

import asyncio
import hashlib
import json
import os
import sys
import threading
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from ..core.errors import InvalidRequest, Unavailable
from ..core.fairness import FairSemaphore
from ..core.locks import holding
from .requests import Query, Report, Request

if TYPE_CHECKING:
    from ..settings import Settings

CHILDREN_FOR_EACH_USER = min(max(os.cpu_count() or 0, 2), 4)
CHILDREN = CHILDREN_FOR_EACH_USER + 1  # so that no one user keeps the others waiting
MAX_REPORT_BYTES = 2**22
IDLE_SECONDS = 120
START_SECONDS = 30

# All that a child gets of the server's environment: what Python needs to start and to find its packages.
INHERITED = ("HOME", "LANG", "LC_ALL", "LC_CTYPE", "LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONPATH", "SYSTEMROOT")
# The libraries behind OCR would start a thread for each processor, and each reserves memory that counts to the limit.
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}

_spawning = threading.Lock()  # uvloop fails if two loops start a process at once


@dataclass(frozen=True)
class Extracted:
    """What was learnt from a file. With a `reason` it is unreadable, and has no parts.

    The parts are `text` (UTF-8), and the JPEGs `preview`, `image` and `page-N`, N being a scanned page's number.
    """

    mime_type: str
    size: int
    sha256: str
    reason: str | None
    attributes: dict[str, Any]
    parts: dict[str, Path]


class Extractor:
    """A pool of child processes, started when needed and kept warm for a while. It belongs to one event loop."""

    def __init__(self, settings: "Settings") -> None:
        self._settings = settings
        self._slots = FairSemaphore(CHILDREN, CHILDREN_FOR_EACH_USER)
        self._children: set[ChildProcess] = set()
        self._idle: dict[ChildProcess, asyncio.Task[None]] = {}  # each with the task that will retire it
        self._closed = False

    async def process(
        self, path: Path, filename: str, out: Path, owner: str = "", encoding: str | None = None
    ) -> Extracted:
        """Read the file, writing its parts into the folder `out`. A bad file gives a `reason`, never an error."""
        size, sha256 = await asyncio.to_thread(_measure, path)
        report = await self._submit(owner, self._request(path, filename, out, encoding))
        parts = {name: out / name for name in report.parts}
        return Extracted(report.mime_type, size, sha256, report.reason, report.attributes, parts)

    async def query(self, path: Path, filename: str, query: Query, owner: str = "", encoding: str | None = None) -> str:
        """Run SQL over the file's tables. The result passes through the file's folder."""
        report = await self._submit(owner, replace(self._request(path, filename, path.parent, encoding), query=query))
        if report.reason:
            raise InvalidRequest(report.reason, code="query_failed")
        return await asyncio.to_thread((path.parent / "text").read_text, "utf-8")

    async def draw_page(self, path: Path, filename: str, page: int, owner: str = "") -> bytes:
        """A JPEG of one page of a PDF. It passes through the file's folder."""
        report = await self._submit(owner, replace(self._request(path, filename, path.parent, None), page=page))
        if report.reason:
            raise InvalidRequest(report.reason)
        return await asyncio.to_thread((path.parent / "preview").read_bytes)

    def _request(self, path: Path, filename: str, out: Path, encoding: str | None) -> Request:
        return Request(
            path=str(path.absolute()),
            filename=filename,
            out=str(out.absolute()),
            seconds=self._settings.extraction_seconds,
            memory_bytes=self._settings.extraction_memory_bytes,
            max_pixels=self._settings.max_image_pixels,
            ocr=self._settings.ocr,
            encoding=encoding,
        )

    async def _submit(self, owner: str, request: Request) -> Report:
        async with self._slots.place(owner):
            report = await self._run(request)
        if report.failure:
            raise Unavailable(report.failure)
        return report

    async def aclose(self) -> None:
        """Stop every child. Requests that are under way raise `Unavailable`."""
        self._closed = True
        while self._idle:
            self._idle.popitem()[1].cancel()
        await asyncio.gather(*map(self._stop, list(self._children)))

    async def _run(self, request: Request) -> Report:
        child = await self._take()
        report = Report()
        try:
            report = await child.run(request)
        finally:
            if report.done and not (report.is_swollen or self._closed):
                self._idle[child] = asyncio.create_task(self._retire(child))
            else:
                await self._stop(child)
        self._refuse_if_closed()  # or a shutdown would be recorded as the file's fault
        return report

    async def _take(self) -> "ChildProcess":
        """The child that was used last, so that spare ones retire; or else a new one."""
        while True:
            self._refuse_if_closed()
            if warm := bool(self._idle):
                child, retirement = self._idle.popitem()
                retirement.cancel()
            else:
                child = await ChildProcess.start()
                self._children.add(child)
            ready = False
            try:
                ready = await child.answers() and not self._closed
            finally:
                if not ready:
                    await self._stop(child)
            if ready:
                return child
            if not warm:
                raise Unavailable("The process that reads files did not start.")

    async def _retire(self, child: "ChildProcess") -> None:
        try:
            await asyncio.sleep(IDLE_SECONDS)
        finally:  # also when the event loop ends without `aclose`
            if self._idle.pop(child, None):
                await self._stop(child)

    async def _stop(self, child: "ChildProcess") -> None:
        self._children.discard(child)
        await child.kill()

    def _refuse_if_closed(self) -> None:
        if self._closed:
            raise Unavailable("The server is stopping.")


class ChildProcess:
    """The server's end of one child process."""

    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout
        self._process, self._requests, self._replies = process, process.stdin, process.stdout

    @classmethod
    async def start(cls) -> Self:
        try:
            async with holding(_spawning):
                process = await asyncio.create_subprocess_exec(
                    # -P: the working directory may hold users' files that are named like modules.
                    *(sys.executable, "-P", "-m", f"{__package__}.child"),
                    stdin=asyncio.subprocess.PIPE,
                    stdout=asyncio.subprocess.PIPE,
                    env={name: os.environ[name] for name in INHERITED if name in os.environ} | ONE_THREAD,
                    limit=MAX_REPORT_BYTES,
                    start_new_session=True,  # Ctrl-C is for the server, which lets requests finish
                )
        except OSError as error:
            raise Unavailable(f"The process that reads files did not start: {error.strerror}.") from error
        return cls(process)

    async def answers(self) -> bool:
        """Asked before each request, so that neither a slow start nor an earlier death is blamed on the file."""
        with suppress(TimeoutError):
            async with asyncio.timeout(START_SECONDS):
                self._send("")
                return bool(await self._replies.readline())
        return False

    async def run(self, request: Request) -> Report:
        """Unless the report is `done`, the child is of no more use."""
        report = Report()
        self._send(json.dumps(asdict(request)))
        try:
            async with asyncio.timeout(request.seconds):
                while (line := await self._replies.readline()).endswith(b"\n"):
                    report = Report(**json.loads(line))
                    if report.done:
                        return report
        except TimeoutError:
            task = "The query" if request.query else "Reading the file"
            return replace(report, reason=f"{task} took longer than the limit of {request.seconds:g} seconds.")
        # Native code that is refused memory aborts, so the two causes look alike.
        return replace(report, reason=f"The file is corrupt, or needs more than {request.memory} of memory to read.")

    async def kill(self) -> None:
        with suppress(ProcessLookupError):
            self._process.kill()
        self._requests.close()
        await self._process.wait()

    def _send(self, line: str) -> None:
        if not self._requests.is_closing():
            self._requests.write(f"{line}\n".encode())


def _measure(path: Path) -> tuple[int, str]:
    with path.open("rb") as file:
        return path.stat().st_size, hashlib.file_digest(file, "sha256").hexdigest()
