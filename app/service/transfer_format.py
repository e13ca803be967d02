"""The export format: JSON Lines, one of these records a line. It is a public contract, set out in docs/data.md.

    header  (file | thread)*  usage*  record*  end
    file   = file  bytes*  end
    thread = thread  hold*  message*  (version  hold*  message*)*  (run  message*  mail*  event*)*  record*  end

Records hold the objects of the API.
"""

import base64
import io
import json
from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, PlainSerializer, TypeAdapter, ValidationError

from ..core.encoding import from_json
from ..core.errors import InvalidRequest
from ..core.events import ExecutionEvent
from ..core.files import Attachment
from ..core.messages import Message, PrivateMetadata, Thread
from ..core.records import JsonObject, Record, now
from ..core.runs import PendingCall, Progress, Run, RunConfig
from ..store.usage import DailyUsage

FORMAT, VERSION = "treadle-export", 2
MAX_HEADER_CHARS = 4096


class Header(Record):
    type: Literal["header"] = "header"
    format: str = FORMAT
    version: int = VERSION
    created_at: datetime = Field(default_factory=now)


class FileLine(Record):
    """Comes once, ahead of the first thread that holds the file."""

    type: Literal["file"] = "file"
    user_id: str | None
    tenant: str | None = None
    attachment: Attachment


class BytesLine(Record):
    """The next piece of the original, or of something that was made from it."""

    model_config = ConfigDict(val_json_bytes="base64")

    type: Literal["bytes"] = "bytes"
    part: str
    data: Annotated[bytes, PlainSerializer(lambda data: base64.b64encode(data).decode())]


class ThreadLine(Record):
    type: Literal["thread"] = "thread"
    thread: Thread


class VersionLine(Record):
    """One of the thread's versions. Only the messages after those that it shares follow."""

    type: Literal["version"] = "version"
    thread: Thread
    shares_with: str  # the id of the thread, or of a version ahead of this one
    shared: int = Field(ge=0, lt=10**9)


class HoldLine(Record):
    type: Literal["hold"] = "hold"
    attachment_id: str


class MessageLine(Record):
    """One of the thread's messages; or, after a member's run, one of that member's."""

    type: Literal["message"] = "message"
    message: Message
    backstage: PrivateMetadata | None = None


class RunLine(Record):
    type: Literal["run"] = "run"
    run: Run
    root_run_id: str
    terms: RunConfig
    progress: Progress
    undecided: list[PendingCall] = Field(default_factory=list)
    place: int = Field(default=0, ge=0, lt=10**9)  # among the runs that wait for the thread, from 1
    cancel_requested: bool = False
    epoch: int = Field(ge=0, lt=10**9)  # the first number of its newest event ids
    number: int = Field(default=0, ge=0, lt=10**9)  # among its thread's runs
    definition: str = Field(default="", max_length=40)
    in_process: bool = False
    wake_at: datetime | None = None
    input_sequence: int | None = Field(default=None, ge=1, lt=10**9)
    version: str | None = None  # the id of the version that has its messages, if the thread no longer does


class MailLine(Record):
    type: Literal["mail"] = "mail"
    item: JsonObject


class EventLine(Record):
    type: Literal["event"] = "event"
    id: str
    event: ExecutionEvent


class UsageLine(Record):
    type: Literal["usage"] = "usage"
    user_id: str | None
    tenant: str | None = None
    counter: str = Field(max_length=40)  # a day's usage is the sum of its counters, and each is imported once
    usage: DailyUsage


class RecordLine(Record):
    """One of a feature's records, such as a memory. Inside a thread it belongs to that thread or its runs."""

    type: Literal["record"] = "record"
    kind: str
    user_id: str | None = None
    tenant: str | None = None
    data: JsonObject


class End(Record):
    """Closes a file, a thread or the export. It counts their lines, so that a lost one is noticed."""

    type: Literal["end"] = "end"
    of: Literal["file", "thread", "export"]
    lines: int


Line = (
    FileLine
    | BytesLine
    | ThreadLine
    | VersionLine
    | HoldLine
    | MessageLine
    | RunLine
    | MailLine
    | EventLine
    | UsageLine
    | RecordLine
    | End
)


class Lines:
    """Reads an export record by record. `number` is the line that was read last."""

    def __init__(self, source: io.BufferedReader) -> None:
        # Editors and shells add a BOM, change line ends, or save as UTF-16. A bad byte fails on its own line.
        self._text = io.TextIOWrapper(source, json.detect_encoding(source.peek(4)[:4]), "surrogateescape")
        self._records: TypeAdapter[Line] = TypeAdapter(Annotated[Line, Field(discriminator="type")])
        self.number = self._count = 0

    def export(self) -> Iterator[Line]:
        self._check_header()
        yield from self.section("export")
        if self._next_text():
            raise InvalidRequest("There is more after the export's end. Import each export by itself.")

    def section(self, of: str) -> Iterator[Line]:
        """The records up to the end of what the last record opened."""
        opened = self._count
        while not isinstance(record := self._next_record(), End):
            yield record
        if record.of != of:
            raise InvalidRequest(f"This ends a {record.of}, where the {of} should end.")
        if record.lines != (found := self._count - opened - 1):
            raise InvalidRequest(f"The {of} should have {record.lines} lines, and has {found}.")

    def _check_header(self) -> None:
        header: Any
        try:
            header = from_json(self._next_text(MAX_HEADER_CHARS))
        except (ValueError, TypeError):
            header = None
        if not isinstance(header, dict) or header.get("format") != FORMAT or type(header.get("version")) is not int:
            raise InvalidRequest("This is not the start of a Treadle export. If it is compressed, unpack it first.")
        if header["version"] > VERSION:
            detail = f"The export has format {header['version']}, from a newer release; this one reads up to {VERSION}."
            raise InvalidRequest(f"{detail} Upgrade Treadle.")

    def _next_text(self, limit: int = -1) -> str:
        while text := self._text.readline(limit):
            self.number += 1
            if not text.isspace():
                self._count += 1
                break
        return text

    def _next_record(self) -> Line:
        text = self._next_text()
        try:
            return self._records.validate_json(text)
        except ValidationError as error:
            fault = error.errors(include_input=False)[0]
            if fault["type"] == "json_invalid" and not text.endswith("\n"):
                raise InvalidRequest("The export is truncated: it stops here, before its end.") from None
            raise InvalidRequest(f"{'.'.join(map(str, fault['loc'][1:])) or 'The record'}: {fault['msg']}.") from None
