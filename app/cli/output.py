"""What the data commands share: their messages, and writing a file safely."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO

from ..core.errors import ConfigurationError

STANDARD = Path("-")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def say(text: str) -> None:
    print(text, file=sys.stderr)  # standard output may be the export


@contextmanager
def naming_failures(file: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ConfigurationError(f"{file}: {error.strerror}.") from error


@contextmanager
def whole_or_absent(file: Path) -> Iterator[IO[bytes]]:
    """The file takes its name once it is complete and on disk. Only its owner can read it."""
    if file == STANDARD or (file.exists() and not file.is_file()):  # a pipe or a device cannot be replaced
        with nullcontext(sys.stdout.buffer) if file == STANDARD else file.open("wb") as stream:
            yield stream
            stream.flush()
        return
    file = file.resolve()
    handle, draft = tempfile.mkstemp(dir=file.parent, prefix=f"{file.name}.", suffix=".partial")
    try:
        with os.fdopen(handle, "wb") as out:
            yield out
            out.flush()
            os.fsync(handle)
        Path(draft).replace(file)
    finally:
        Path(draft).unlink(missing_ok=True)
