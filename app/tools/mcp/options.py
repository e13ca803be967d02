"""All that tells one `MCPServer` from another. Equal options share a connection."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ..definition import Risk

Pairs = frozenset[tuple[str, str]]


# A URL's path, its user and a command's arguments can all hold keys, so only a `label` is ever shown.
@dataclass(frozen=True, repr=False)
class Address:
    url: str
    headers: Pairs
    auth: Any = field(compare=False)
    auth_identity: object  # an object's own `==` might overlook its secret

    @property
    def label(self) -> str:
        return urlsplit(self.url).netloc.rpartition("@")[2]


@dataclass(frozen=True, repr=False)
class Stdio:
    """A server that we start, and talk to over its standard input and output."""

    command: str
    args: tuple[str, ...]
    env: Pairs
    cwd: str | None

    @property
    def label(self) -> str:
        return Path(self.command).name


@dataclass(frozen=True)
class Options:
    target: Address | Stdio
    prefix: str
    include: tuple[str, ...]
    exclude: tuple[str, ...]
    idempotent: tuple[str, ...]
    risks: tuple[tuple[str, Risk], ...]
    timeout: float
    idle_timeout: float
