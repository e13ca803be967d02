"""What the loop asks of a model, and what it gets back."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Literal, TypeVar, cast

from .encoding import to_json_text
from .errors import ConfigurationError
from .messages import Message, Source, ToolCall, Usage
from .records import JsonObject

T = TypeVar("T")
Modality = Literal["image", "pdf", "audio"]
Finish = Literal["stop", "tool_calls", "length", "refusal"]


@dataclass(frozen=True)
class Capabilities:
    """What a model takes. One that we know nothing about is taken to accept images."""

    media: frozenset[Modality] = frozenset({"image"})
    tools: bool = True
    streaming: bool = True
    max_images: int | None = None  # in one request


@dataclass(frozen=True)
class ToolSpec:
    """A tool as a model is told of it."""

    name: str
    description: str
    parameters: JsonObject

    @property
    def json(self) -> str:
        return self.derived(to_json_text)

    def derived(self, make: Callable[["ToolSpec"], T]) -> T:
        """What `make` gives for it, kept until its parameters change. An agent sends dozens with every call."""
        made_from, made = vars(self).get("_derived", (None, {}))
        if made_from != self.parameters:
            _, made = vars(self)["_derived"] = deepcopy(self.parameters), {}
        if make not in made:
            made[make] = make(self)
        return cast(T, made[make])


@dataclass(frozen=True)
class Media:
    """A file in a form that the model takes natively."""

    modality: Modality
    mime_type: str
    filename: str
    base64: str


@dataclass
class ModelRequest:
    """One call. `messages` opens with a user's turn and ends with a user's turn or tool results.

    It has no system and no empty messages. Each call is followed at once by its one result, in the calls' order.
    Tool arguments are objects. The text of attachments is already in `content`.
    """

    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    allow_tool_calls: bool = True  # false on a closing call, where the tools stay listed for the history's sake
    media: Mapping[str, Sequence[Media]] = field(default_factory=dict)  # by the id of a user or tool message
    output_schema: JsonObject | None = None  # only one that the model's `enforces` has accepted
    max_output_tokens: int | None = None  # lowers the model's own limit
    model: "Model | str | None" = None  # the one to call, which middleware may replace
    stream: bool = True  # whether the reply is shown to the user as it arrives

    def instructed(self, *texts: str | None) -> "ModelRequest":
        """A copy with these paragraphs at the end of its system prompt."""
        return replace(self, system="\n\n".join(filter(None, (self.system, *texts))))


@dataclass
class Reply:
    """A model's whole answer. `text` and `reasoning` are the streamed deltas, joined."""

    text: str = ""
    tool_calls: list[ToolCall] = field(default_factory=list)
    reasoning: str = ""
    finish: Finish = "stop"
    usage: Usage | None = None
    replay: JsonObject | None = None  # comes back as `message.backstage.replay` in later requests
    sources: list[Source] = field(default_factory=list)


@dataclass(frozen=True)
class Deltas:
    """Where a model sends its deltas as they arrive. Callbacks cost far less a delta than a generator does."""

    text: Callable[[str], None]
    reasoning: Callable[[str], None]


class Model(ABC):
    name: str
    capabilities = Capabilities()
    has_blank_key = False  # `api_key` was given, but as `None` or empty

    @abstractmethod
    async def respond(self, request: ModelRequest, deltas: Deltas) -> Reply:
        """Make one attempt, or raise `ModelError`. The caller does the retrying."""

    @property
    def endpoint(self) -> object:
        """Equal for models that share a rate limit, so that their runs back off together."""
        return self

    @property
    def priced_as(self) -> tuple[str, str] | None:
        """The provider's id and the model's name in genai-prices, where it may be listed."""
        return None

    def enforces(self, schema: JsonObject, *, with_tools: bool) -> bool:
        """Whether the provider can itself hold an answer to this JSON Schema."""
        return False

    async def context_window(self) -> int | None:
        """The tokens that a request may have, where that is known."""
        return None

    def refuse_blank_key(self) -> None:
        """For a model that is chosen during a run, where a tenant's missing key must not become the operator's."""
        if self.has_blank_key:
            raise ConfigurationError(
                f"The api_key that was chosen for {self.name} is None or empty. "
                "Give a key, or leave api_key out to use the environment's."
            )

    async def prepare(self) -> None:  # noqa: B027
        """Get ready to be called, or raise `ConfigurationError`. Called at start-up, and safe to repeat."""

    async def aclose(self) -> None:  # noqa: B027
        """Close what was opened on the running event loop. The model may still be used again."""


@lru_cache(maxsize=1024)
def wire_name(name: str) -> str:
    """A tool's name in the alphabet and length that every provider accepts."""
    safe = re.sub(r"[^a-zA-Z0-9_-]", "_", name)
    return safe if len(safe) <= 64 else f"{safe[:55]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"
