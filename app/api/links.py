"""Links that work without headers, for `EventSource` and `<img>`. Each opens one object, read-only, for a while."""

import base64
import hmac
import time
from dataclasses import dataclass
from urllib.parse import quote

from ..core.encoding import to_json
from ..core.errors import Unauthorized
from ..core.events import ExecutionComplete, ExecutionPaused, ExecutionStart, MessageCreated
from ..core.files import Attachment
from ..core.log import Entry
from ..core.messages import Message
from ..core.records import Record
from ..core.results import AgentResult
from ..core.runs import Run

_CARRY_A_RUN = ("execution_start", "execution_paused", "execution_complete")


@dataclass(frozen=True)
class Signer:
    secret: str
    seconds: int

    def sign(self, owner: str, object_id: str, expires: int | None = None) -> str:
        packed = base64.urlsafe_b64encode(owner.encode()).decode().rstrip("=")
        claim = f"{packed}.{expires or int(time.time()) + self.seconds}"
        return f"{claim}.{hmac.new(self.secret.encode(), to_json([claim, object_id]), 'sha256').hexdigest()}"

    def owner_of(self, signature: str, object_id: str) -> str:
        try:
            packed, expires, _ = signature.split(".")
            owner = base64.urlsafe_b64decode(packed + "==").decode()
            genuine = hmac.compare_digest(signature.encode(), self.sign(owner, object_id, int(expires)).encode())
        except ValueError:
            genuine = False
        if not genuine:
            raise Unauthorized("This link's signature is wrong.", code="link_invalid")
        if int(expires) < time.time():
            raise Unauthorized("This link has expired. Fetch its object again for a fresh one.", code="link_expired")
        return owner


@dataclass(frozen=True)
class Links:
    """Fills in the links of what is about to be sent. They are never stored."""

    prefix: str
    owner: str
    signer: Signer | None

    def path(self, path: str) -> str:
        return quote(self.prefix) + path

    def _link(self, path: str, object_id: str) -> str:
        return self.path(path) + (f"?signature={self.signer.sign(self.owner, object_id)}" if self.signer else "")

    def run(self, run: Run) -> Run:
        return run.model_copy(update={"events_url": self._link(f"/runs/{run.id}/events", run.id)})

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
        if isinstance(data, ExecutionStart | ExecutionPaused | ExecutionComplete):
            data.run = self.run(data.run)
        elif isinstance(data, MessageCreated):
            data.message = self.message(data.message)

    def result(self, result: AgentResult) -> AgentResult:
        result.run, result.new_messages = self.run(result.run), self.messages(result.new_messages)
        for event in result.execution.events:
            self.event_data(event.data)
        return result

    def entry(self, entry: Entry) -> bytes:
        """An event's JSON."""
        has_files = entry.type == "message_created" and b'"attachments":[{' in entry.json
        if not (has_files or entry.type in _CARRY_A_RUN):
            return entry.json
        event = entry.event()
        self.event_data(event.data)
        return to_json(event)
