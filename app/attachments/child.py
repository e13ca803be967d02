"""The process in which files are read. It takes requests on standard input and answers on standard output."""

import faulthandler
import io
import json
import os
import queue
import sys
import threading
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from ..core.encoding import clean_text
from .readers import carry_out
from .readers.base import CORRUPT, Reading, Source, Unreadable
from .readers.detection import detect_type
from .requests import Report, Request

SLICE_CHARACTERS = 2**20
MAX_NOTES, NOTE_CHARACTERS = 20, 500


def main() -> None:
    replies = _take_standard_output()
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests,), daemon=True).start()
    while line := requests.get():
        if line.isspace():  # the server asks whether we are there
            print(file=replies, flush=True)
            continue
        request = Request(**json.loads(line))
        _limit_memory(request.memory_bytes)
        # The server keeps the time. This ends work that outlives it inside native code, where `_listen` cannot run.
        faulthandler.dump_traceback_later(request.seconds + 5, exit=True)
        for report in _work(request):
            print(json.dumps(asdict(report)), file=replies, flush=True)
        faulthandler.cancel_dump_traceback_later()


def _work(request: Request) -> Iterator[Report]:
    report = Report()
    try:
        source = Source(Path(request.path).read_bytes(), request)
        report.mime_type = detect_type(source)
        yield report
        if not source.data:
            raise Unreadable("The file is empty.")
        _save(carry_out(source, report.mime_type), Path(request.out), report)
    except Unreadable as error:
        report.reason = clean_text(str(error))[:20_000]
    except MemoryError:
        report.reason = f"The file needs more than {request.memory} of memory to read."
    except Exception:  # parsers fail on damaged files in every way there is
        report.reason = CORRUPT
    report.done, report.is_swollen = True, _memory_in_use() > request.memory_bytes / 3
    yield report


def _save(reading: Reading, out: Path, report: Report) -> None:
    parts = list(reading.pictures)
    if notes := [clean_text(note[:NOTE_CHARACTERS]).replace("\0", "") for note in dict.fromkeys(reading.notes)]:
        more = [f"There are {len(notes) - MAX_NOTES:,} more such notes."] if len(notes) > MAX_NOTES else []
        reading.attributes["notes"] = notes[:MAX_NOTES] + more
    if reading.text is not None and (not reading.text or reading.text.isspace()):
        raise Unreadable(" ".join(["The file holds no text.", *notes[:1]]))
    try:
        out.mkdir(0o700, parents=True, exist_ok=True)
        for name, jpeg in reading.pictures.items():
            (out / name).write_bytes(jpeg)
        if reading.text is not None:
            reading.attributes["characters"] = _write_text(reading.text, out / "text")
            parts.insert(0, "text")
    except OSError as error:
        report.failure = f"What was read from the file could not be written: {error.strerror}."
    else:
        report.attributes, report.parts = reading.attributes, parts


def _write_text(text: str, path: Path) -> int:
    """Write it with LF and without what databases and providers refuse, in slices so as not to copy it whole."""
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    characters = 0
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for start in range(0, len(text), SLICE_CHARACTERS):
            end = start + SLICE_CHARACTERS
            characters += file.write(newlines.decode(clean_text(text[start:end]).replace("\0", ""), end >= len(text)))
    return characters


def _listen(requests: queue.SimpleQueue[bytes]) -> None:
    """The pipe closes when the server ends, however it ends."""
    for line in sys.stdin.buffer:
        requests.put(line)
    os._exit(0)


def _take_standard_output() -> io.TextIOWrapper:
    """What parsers print must reach neither the replies nor the server's log."""
    replies = os.fdopen(os.dup(1), "w")
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 1)
    os.dup2(nowhere, 2)
    return replies


def _memory_in_use() -> int:
    """As the limit counts it."""
    if sys.platform != "linux":
        return 0
    return int(Path("/proc/self/statm").read_text().split()[5]) * os.sysconf("SC_PAGE_SIZE")


def _limit_memory(limit: int) -> None:
    if sys.platform == "linux":  # other systems do not enforce it
        import resource

        _, ceiling = resource.getrlimit(resource.RLIMIT_DATA)
        allowed = limit if ceiling == resource.RLIM_INFINITY else min(limit, ceiling)
        resource.setrlimit(resource.RLIMIT_DATA, (allowed, ceiling))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


if __name__ == "__main__":
    main()
