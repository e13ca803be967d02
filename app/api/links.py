"""Links that work without headers, for `EventSource` and `<img>`. Each opens one object, read-only, for a while."""

import base64
import hmac
import math
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote

from ..core.encoding import to_json
from ..core.errors import Unauthorized
from ..core.events import ExecutionComplete, ExecutionPaused, ExecutionStart, ExecutionWaiting, MessageCreated
from ..core.files import Attachment
from ..core.log import Entry
from ..core.messages import Message, Thread
from ..core.records import Record
from ..core.results import AgentResult
from ..core.runs import Run

SIGNATURE = "sig"  # the name that OpenTelemetry keeps out of traces
_CARRY_A_RUN = {"execution_start", "execution_paused", "execution_waiting", "execution_complete"}


def link_subject(path_params: Mapping[str, str]) -> str:
    """What a link is signed for. A thread's id is its user's choice, and must not pass for another object's."""
    [(name, value)] = path_params.items()
    return f"threads/{value}" if name == "thread_id" else value


class Grant(NamedTuple):
    """Whom a request acts for, and until when if a link let it in."""

    owner: str
    expires: int | None = None


@dataclass(frozen=True)
class Signer:
    secret: str = field(repr=False)
    seconds: int

    def sign(self, grant: Grant, object_id: str) -> str:
        """What is reached through a link expires with it, or a run's events would renew their own link for ever."""
        packed = base64.urlsafe_b64encode(grant.owner.encode()).decode().rstrip("=")
        claim = f"{packed}.{grant.expires or math.ceil(time.time()) + self.seconds}"
        return f"{claim}.{hmac.digest(self.secret.encode(), to_json([claim, object_id]), 'sha256').hex()}"

    def verify(self, signature: str, object_id: str) -> Grant:
        try:
            packed, expires, _ = signature.split(".")
            grant = Grant(base64.urlsafe_b64decode(packed + "==").decode(), int(expires))
            genuine = hmac.compare_digest(signature.encode(), self.sign(grant, object_id).encode())
        except ValueError:
            genuine = False
        if not genuine:
            raise Unauthorized("This link's signature is wrong.", code="link_invalid")
        if int(expires) < time.time():
            raise Unauthorized("This link has expired. Fetch its object again for a fresh one.", code="link_expired")
        return grant


@dataclass(frozen=True)
class Links:
    """Fills in the links of what is about to be sent. They are never stored."""

    prefix: str
    grant: Grant
    signer: Signer | None

    def path(self, path: str) -> str:
        return quote(self.prefix) + path

    def _link(self, path: str, object_id: str) -> str:
        return self.path(path) + (f"?{SIGNATURE}={self.signer.sign(self.grant, object_id)}" if self.signer else "")

    def run(self, run: Run) -> Run:
        return run.model_copy(update={"events_url": self._link(f"/runs/{run.id}/events", run.id)})

    def thread(self, thread: Thread) -> Thread:
        link = self._link(f"/threads/{quote(thread.id, safe='')}/events", link_subject({"thread_id": thread.id}))
        return thread.model_copy(update={"events_url": link})

    def attachment(self, file: Attachment) -> Attachment:
        preview = self._link(f"/attachments/{file.id}/preview", file.id) if "preview" in file.parts else None
        return file.model_copy(
            update={"url": self._link(f"/attachments/{file.id}/content", file.id), "preview_url": preview}
        )

    def message(self, message: Message) -> Message:
        files = message.attachments
        return message.model_copy(update={"attachments": list(map(self.attachment, files))}) if files else message

    def messages(self, messages: list[Message]) -> list[Message]:
        return [self.message(shown) for message in messages if (shown := message.for_clients())]

    def event_data(self, data: Record) -> None:
        if isinstance(data, ExecutionStart | ExecutionPaused | ExecutionWaiting | ExecutionComplete):
            data.run = self.run(data.run)
        elif isinstance(data, MessageCreated):
            data.message = self.message(data.message)

    def result(self, result: AgentResult) -> AgentResult:
        result.thread = self.thread(result.thread)
        result.run, result.new_messages = self.run(result.run), self.messages(result.new_messages)
        for event in result.execution.events:
            self.event_data(event.data)
        return result

    def entries(self, entries: Iterable[Entry]) -> Iterator[bytes]:
        """Each event's JSON."""
        for entry in entries:
            _, kind, json = entry
            is_incomplete = kind == "message_created" and (b'"attachments":[{' in json or b'"author":{' not in json)
            yield _linked(self, entry, int(time.time())) if is_incomplete or kind in _CARRY_A_RUN else json


@lru_cache(maxsize=4)
def _linked(links: Links, entry: Entry, _second: int) -> bytes:
    """Readers that meet an event in the same second share the work, and one copy of what may be megabytes."""
    event = entry.event()
    links.event_data(event.data)
    return to_json(event)
