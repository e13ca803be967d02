"""What clients send. An unknown field is refused, so a typo is never silently ignored."""

import asyncio
import hashlib
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AliasChoices,
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    ModelWrapValidatorHandler,
    PrivateAttr,
    Tag,
    ValidationError,
    model_validator,
)
from pydantic_core import from_json

from ..core.errors import InvalidRequest
from ..core.files import File, SpooledFile, setting_aside
from ..core.messages import Message
from ..core.records import JsonObject
from ..core.runs import Decision, OnConflict, RunOptions
from ..service.sizes import check_metadata, check_text
from .deps import Caller
from .large_bodies import LARGE_BYTES, release_body
from .shape import THREAD_ID

ThreadId = Annotated[str, Field(max_length=255, pattern=THREAD_ID)]
ObjectId = Annotated[str, Field(pattern=r"^[^\x00-\x1f\x7f]{1,255}$")]
Title = Annotated[str, Field(max_length=1000)]


class Bounded(BaseModel):
    """Reports only the first of very many faults, which FastAPI would take a second to list."""

    @model_validator(mode="wrap")
    @classmethod
    def _cut_faults_short(cls, value: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        try:
            return validate(value)
        except ValidationError as error:
            if error.error_count() <= 100:
                raise
            first = from_json(error.json(include_url=False, include_input=False)[:1000], allow_partial=True)[0]
            where = ".".join(map(str, first.get("loc", ())))
            raise ValueError(f"{error.error_count()} faults, the first at {where}: {first.get('msg')}") from None


class Body(Bounded):
    model_config = ConfigDict(extra="forbid")


class UploadedFile(Body):
    id: ObjectId


class InlineFile(Body):
    filename: str = Field(max_length=1000)
    data: str = Field(description="Base64, or a data URL.")
    encoding: str | None = Field(
        default=None,
        validation_alias=AliasChoices("encoding", "charset"),
        description="A text file's encoding, such as `windows-1252`. It may also be sent as `charset`.",
    )
    _spooled: SpooledFile | None = PrivateAttr(None)

    def decode(self) -> File:
        """A large file moves to disk. Its digest takes the place of `data`, and so still tells requests apart."""
        if self._spooled:
            return self._spooled
        file = File.from_base64(self.filename, self.data, self.encoding)
        if len(self.data) <= LARGE_BYTES:
            return file
        with setting_aside():
            self._spooled = SpooledFile(file)
        self.data = hashlib.sha256(file.data).hexdigest()
        return self._spooled


def _kind_of_file(value: Any) -> str | None:
    """Asked of JSON on the way in, and of a model on the way out."""
    if not isinstance(value, dict | Body):
        return None
    return "uploaded" if "id" in dict(value) else "inline"


NewAttachment = Annotated[
    Annotated[UploadedFile, Tag("uploaded")] | Annotated[InlineFile, Tag("inline")],
    Discriminator(
        _kind_of_file,
        custom_error_type="attachment_type",
        custom_error_message="An attachment is an object: an upload's id, or a filename and data",
    ),
]


class UserMessage(Body):
    content: str = ""
    attachments: list[NewAttachment] = Field(default_factory=list)
    metadata: JsonObject = Field(default_factory=dict)

    async def build(self, me: Caller, role: Literal["user", "assistant"] = "user") -> Message:
        settings, files = me.runtime.settings, me.runtime.files
        check_text(settings, "The message's text", self.content)
        check_metadata(settings, self.metadata)
        files.check_count(len(self.attachments))
        if not (self.content.strip() or self.attachments):
            raise InvalidRequest("A message needs text or an attachment.", code="empty_message")
        message = Message(role=role, content=self.content, metadata=self.metadata)
        for entry in self.attachments:
            if isinstance(entry, UploadedFile):
                message.attachments.append(await files.get(me.owner, entry.id))
            else:
                message.add_attachment(await asyncio.to_thread(entry.decode))
        return message


class NewMessage(UserMessage):
    role: Literal["user", "assistant"] = "user"


class NewThread(Body):
    id: ThreadId | None = Field(default=None, description="Your own id for it, unique among your threads.")
    title: Title | None = Field(default=None, description="By default, the start of its first message.")
    metadata: JsonObject = Field(default_factory=dict)
    messages: list[NewMessage] = Field(default_factory=list, max_length=10_000)


class ThreadChanges(Body):
    title: Title | None = None
    metadata: JsonObject = Field(default_factory=dict, description="Merged in. A null removes its key.")


class Fork(Body):
    before_message_id: ObjectId | None = Field(default=None, description="Leave out this message and all after it.")


_Text = Annotated[str, Tag("text")]
_Object = Annotated[UserMessage, Tag("object")]
TextOrMessage = Annotated[_Text | _Object, Discriminator(lambda value: "text" if isinstance(value, str) else "object")]


class RunDelivery(Body):
    message: TextOrMessage | None = None
    stream: bool = Field(default=True, description="Server-sent events. False waits, then gives the AgentResult.")
    background: bool = Field(default=False, description="Answer at once with 202 and the Run.")

    async def build_message(self, me: Caller) -> Message | None:
        given = UserMessage(content=self.message) if isinstance(self.message, str) else self.message
        message = await given.build(me) if given else None
        await release_body(me.request.scope)  # the response may not start until the run has ended
        return message


class NewRun(RunDelivery, RunOptions):
    model_config = ConfigDict(
        defer_build=False, json_schema_extra={"examples": [{"message": "What is 17 * 23?", "create_thread": True}]}
    )

    agent: str | None = Field(default=None, description="Optional when one agent is served.")
    input: Any = Field(default=None, description="Structured input, in place of `message`.")
    create_thread: bool = Field(default=False, description="Create the thread if its id is new.")
    on_conflict: OnConflict = Field(default="reject", description="What to do if the thread has an active run.")
    replace_from: ObjectId | None = Field(
        default=None, description="A message's id. It and all after it are first set aside, as a version of the thread."
    )
    metadata: JsonObject = Field(default_factory=dict)

    def options(self) -> RunOptions:
        return RunOptions(**{name: self[name] for name in RunOptions.model_fields})


class Continuation(RunDelivery):
    decisions: list[Decision] = Field(default_factory=list, max_length=1000)
