"""Log lines that say which request, thread and run they are about."""

import json
import logging
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from types import MappingProxyType

from ..settings import Settings

_ids: ContextVar[Mapping[str, str]] = ContextVar("treadle_log_ids", default=MappingProxyType({}))
_SIGNATURE = re.compile(r"(?<=[?&]sig=)[^&\s]+")


@contextmanager
def about(**ids: str) -> Iterator[None]:
    """Add these ids to every line that is logged in the block, users' own included."""
    token = _ids.set({**_ids.get(), **ids})
    try:
        yield
    finally:
        _ids.reset(token)


def current_ids() -> Mapping[str, str]:
    return _ids.get()


def set_ids(ids: Mapping[str, str]) -> None:
    _ids.set(ids)


def _fields(record: logging.LogRecord) -> dict[str, object]:
    """The ids, and what the caller passed as `extra={"fields": ...}`."""
    return {**_ids.get(), **getattr(record, "fields", {})}


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **_fields(record),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)


class TextLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = (f"{name}={value}" for name, value in _fields(record).items())
        head = " ".join([self.formatTime(record, "%H:%M:%S"), record.levelname.lower(), record.getMessage(), *fields])
        trace = self.formatException(record.exc_info).split("\n") if record.exc_info else []
        return "\n    ".join(map(_inert, [head, *trace]))


def _inert(text: str) -> str:
    """Users' text cannot start a line of its own, or drive the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def configure_logs(settings: Settings) -> None:
    """For our own commands. A host application keeps its own set-up."""
    as_text = settings.log_format == "text" or (settings.log_format == "auto" and sys.stderr.isatty())
    handler = logging.StreamHandler()
    handler.setFormatter(TextLines() if as_text else JsonLines())
    # Libraries stay at warnings: below that, the SDKs log whole requests.
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("treadle").setLevel(settings.log_level.upper())


def _without_signatures(record: logging.LogRecord) -> bool:
    if isinstance(record.args, tuple):
        record.args = tuple(_SIGNATURE.sub("REDACTED", arg) if isinstance(arg, str) else arg for arg in record.args)
    return True


def keep_signatures_out_of_access_logs() -> None:
    """For those who start uvicorn themselves, with its access log on."""
    logging.getLogger("uvicorn.access").addFilter(_without_signatures)
