"""What the server and a child process say to each other, one line of JSON at a time."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Unreadable(Exception):
    """Why a file cannot be read or queried, in a sentence for the user and the model."""


class Query(NamedTuple):
    sql: str
    max_chars: int  # of its result


@dataclass(frozen=True)
class Request:
    """Read the file at `path` into the folder `out`. With a `query`, the text is that query's result.

    With a `page`, the only part is `preview`: a picture of that page of a PDF.
    """

    path: str
    filename: str
    out: str
    seconds: float
    memory_bytes: int
    max_pixels: int
    ocr: bool
    encoding: str | None = None
    query: Query | None = None
    page: int | None = None

    @property
    def memory(self) -> str:
        return f"{self.memory_bytes / 2**20:,.0f} MiB"


@dataclass
class Report:
    """Sent as soon as the type is known, so that a crash does not lose it, and again when the request is done."""

    mime_type: str = "application/octet-stream"
    done: bool = False
    reason: str | None = None
    attributes: dict[str, Any] = field(default_factory=dict)
    parts: list[str] = field(default_factory=list)
    failure: str | None = None  # the machine's fault, not the file's
    is_swollen: bool = False  # the process keeps so much memory that the next file might lack it
