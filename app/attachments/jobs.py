"""What the server and an extraction worker say to each other, one line of JSON at a time."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Job:
    path: str
    filename: str
    out: str
    seconds: float
    memory_bytes: int
    max_pixels: int

    @property
    def memory(self) -> str:
        return f"{self.memory_bytes / 2**20:,.0f} MiB"


@dataclass
class Report:
    """Sent as soon as the type is known, so that a crash does not lose it, and again when the job is done."""

    mime_type: str = "application/octet-stream"
    done: bool = False
    reason: str | None = None
    attributes: dict[str, Any] = field(default_factory=dict)
    parts: list[str] = field(default_factory=list)
    failure: str | None = None  # the machine's fault, not the file's
