"""The steps that only the mock knows, and the request that a step is shown."""

from dataclasses import dataclass, field

from treadle.core.messages import Message


@dataclass
class Fail:
    status: int = 500
    message: str = "The mock was told to fail."
    retry_after: object = None
    code: str | None = None
    headers: dict = field(default_factory=dict)


@dataclass
class Silence:
    """The request is taken, and nothing is sent until the client gives up."""


@dataclass
class Cut:
    text: str = "This answer never gets to its end"
    after: int = 3
    abrupt: bool = False
    error: str | None = None


@dataclass
class Raw:
    body: str | bytes | list[bytes]
    status: int = 200
    content_type: str = "text/event-stream"
    headers: dict = field(default_factory=dict)


@dataclass
class Received:
    """A request: as it came, in `body` and `headers`, and in words that do not depend on its format."""

    format: str
    path: str
    body: dict
    headers: dict
    system: str = ""
    messages: list[Message] = field(default_factory=list)  # `reasoning` is set where it was sent back
    tools: list[str] = field(default_factory=list)  # as named on the wire
    media: list[str] = field(default_factory=list)  # the type of each part that is a file
    output_schema: dict | None = None

    @property
    def allow_tool_calls(self):
        return self.body.get("tool_choice") not in ("none", {"type": "none"})
