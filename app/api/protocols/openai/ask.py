"""What a request asks for, in terms that both formats share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar

from pydantic import Field, ValidationError, model_validator

from ....core.records import JsonObject
from ....core.runs import ClientTool, RunOptions
from ...bodies import Body
from ..sent import SentFile
from .errors import invalid

T = TypeVar("T")

CALLERS_WORDS = "The caller's application adds the following. Where it conflicts with the above, the above holds:\n"
MUST_CALL = "Answer by calling one of these tools, and not in text: {names}."
AGENT_DECIDES = "The agent's definition decides this."
_JSON_NAMES: dict[type, str] = {str: "a string", list: "an array", dict: "an object"}


class SentCall(NamedTuple):
    id: str
    name: str
    arguments: str


class Item(NamedTuple):
    """A message as the client has it. It is held against the limits only if it is to be stored."""

    role: Literal["user", "assistant", "tool"]
    text: str
    files: tuple[SentFile, ...] = ()
    calls: tuple[SentCall, ...] = ()
    call_id: str = ""  # that a tool's result answers


class SentLimit(NamedTuple):
    """On the tokens of the answer."""

    field: str
    tokens: int


@dataclass
class Ask:
    model: str
    field_name: str  # of the history, for errors
    items: list[Item] = field(default_factory=list)
    system: list[str] = field(default_factory=list)
    previous_id: str | None = None  # the response that `items` come after
    compacted: str | None = None  # or the compaction
    replaced: set[str] = field(default_factory=set)  # the user's texts that an item's reference stands for
    limit: SentLimit | None = None
    options: RunOptions = field(default_factory=RunOptions)
    must_call: bool = False
    one_call: bool = False
    metadata: JsonObject = field(default_factory=dict)
    user: str | None = None
    is_streamed: bool = False
    is_background: bool = False
    is_stored: bool = True
    ignored: dict[str, str] = field(default_factory=dict)  # the fields that have no effect, each with the reason
    echo: JsonObject | None = None  # what a response says of its request, beyond the defaults

    def add(self, item: Item) -> None:
        """All that the assistant says in a row is one answer."""
        if item.role == "assistant" and self.items and (last := self.items[-1]).role == "assistant":
            text = "\n\n".join(filter(None, [last.text, item.text]))
            self.items[-1] = Item("assistant", text, calls=last.calls + item.calls)
        else:
            self.items.append(item)

    def read(self, history: list[Any], read_one: Callable[["Ask", JsonObject, str], None]) -> None:
        """A long history is mostly bare text, which is taken without the checks that `read_one` makes."""
        for index, each in enumerate(history):
            is_bare = type(each) is dict and len(each) == 2 and type(each.get("content")) is str
            if is_bare and each.get("role") in ("user", "assistant"):
                self.add(Item(each["role"], each["content"]))
            else:
                where = f"{self.field_name}.{index}"
                read_one(self, typed(each, dict, where), where)

    def limit_output(self, field: str, tokens: int | None) -> None:
        """Some clients send 0 or -1 for no limit."""
        if tokens and tokens > 0:
            self.limit = SentLimit(field, tokens)

    @property
    def max_output_tokens(self) -> int | None:
        return self.limit.tokens if self.limit else None

    @property
    def instructions(self) -> str | None:
        """The request's system messages, which the model reads after the agent's own instructions."""
        parts = [CALLERS_WORDS + "\n\n".join(self.system)] if any(self.system) else []
        if self.must_call:
            parts.append(MUST_CALL.format(names=", ".join(tool.name for tool in self.options.client_tools)))
        return "\n\n".join(parts) or None


class OpenAIBody(Body):
    """The fields that both formats have. A null is the same as leaving a field out."""

    # Many clients always send these, and many models refuse them. They are accepted, and named as ignored.
    without_effect: ClassVar[set[str]] = {
        *("temperature", "top_p", "top_k", "min_p", "presence_penalty", "frequency_penalty", "repetition_penalty"),
        *("seed", "service_tier", "prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"),
    }
    # Each is taken only with a value that asks for nothing.
    unsupported: ClassVar[dict[str, tuple[Any, ...]]] = {"top_logprobs": (0,), "moderation": ()}

    model: str
    stream: bool = False
    tools: list[JsonObject] = Field(default_factory=list, max_length=128)
    tool_choice: JsonObject | str = "auto"
    parallel_tool_calls: bool = True
    metadata: JsonObject = Field(default_factory=dict)
    store: bool = True
    user: str | None = None
    safety_identifier: str | None = None
    prompt_cache_key: str | None = None
    stream_options: JsonObject = Field(default_factory=dict)
    temperature: float = 1
    top_p: float = 1
    presence_penalty: float = 0
    frequency_penalty: float = 0
    top_k: Any = None
    min_p: Any = None
    repetition_penalty: Any = None
    seed: Any = None
    service_tier: Any = None
    prompt_cache_options: Any = None
    prompt_cache_retention: Any = None

    @model_validator(mode="before")
    @classmethod
    def _drop_what_asks_nothing(cls, body: Any) -> Any:
        if not isinstance(body, dict):
            return body
        given = {name: value for name, value in body.items() if value is not None}
        for name in given.keys() & cls.unsupported.keys():
            if (value := given.pop(name)) not in cls.unsupported[name]:
                why = f"an agent cannot honour {str(value)[:80]}. Leave this field out."
                raise ValidationError.from_exception_data(
                    cls.__name__, [{"type": "value_error", "loc": (name,), "input": None, "ctx": {"error": why}}]
                )
        return given

    def new_ask(self, field_name: str) -> Ask:
        ask = Ask(self.model, field_name, metadata=self.metadata, is_streamed=self.stream, is_stored=self.store)
        ask.ignored = dict.fromkeys(self.model_fields_set & self.without_effect, AGENT_DECIDES)
        ask.user, ask.one_call = self.safety_identifier or self.user, not self.parallel_tool_calls
        tools = [_tool(tool, f"tools.{index}") for index, tool in enumerate(self.tools)]
        mode, names = _choice(self.tool_choice)
        if unknown := (names or set()) - {tool.name for tool in tools}:
            raise invalid("tool_choice", f"{min(unknown)[:80]!r} is not one of `tools`.")
        if mode != "none":
            ask.options.client_tools = [tool for tool in tools if names is None or tool.name in names]
        if mode == "required" and not ask.options.client_tools:
            raise invalid("tool_choice", "a call is required, but `tools` offers none.")
        if mode == "none" or names is not None:
            ask.options.tools = []  # the agent's own are not among those chosen
        ask.must_call = mode == "required"
        return ask


def typed(value: object, kind: type[T], where: str) -> T:
    if not isinstance(value, kind):
        raise invalid(where, f"it must be {_JSON_NAMES[kind]}.", "invalid_type")
    return value


def unwrapped(value: object, key: str, where: str) -> JsonObject:
    """Chat Completions nests the fields under a key, where Responses has them beside `type`."""
    outer = typed(value, dict, where)
    return typed(outer.get(key, outer), dict, f"{where}.{key}")


def _tool(tool: JsonObject, where: str) -> ClientTool:
    if tool.get("type") != "function":
        raise invalid(f"{where}.type", "only functions can be offered. Other tools belong to the agent's definition.")
    function = unwrapped(tool, "function", where)
    try:
        return ClientTool(**{name: function[name] for name in ClientTool.model_fields if function.get(name)})
    except ValidationError as error:
        fault = error.errors()[0]
        raise invalid(f"{where}.{fault['loc'][0]}", fault["msg"]) from None


def _choice(choice: JsonObject | str) -> tuple[str, set[str] | None]:
    """The mode, and the only tools that may be called."""
    mode: object = choice
    chosen = None
    if isinstance(choice, dict) and choice.get("type") == "function":
        mode, chosen = "required", [choice]
    elif isinstance(choice, dict) and choice.get("type") == "allowed_tools":
        allowed = unwrapped(choice, "allowed_tools", "tool_choice")
        mode, chosen = allowed.get("mode") or "auto", typed(allowed.get("tools"), list, "tool_choice.tools")
    if mode not in ("auto", "none", "required"):
        raise invalid("tool_choice", 'it is "auto", "none", "required", a function, or `allowed_tools`.')
    names = (unwrapped(each, "function", "tool_choice").get("name") for each in chosen or ())
    return str(mode), None if chosen is None else {typed(name, str, "tool_choice.name") for name in names}


def output_schema(wanted: object, where: str) -> JsonObject | None:
    match typed(wanted, dict, where).get("type", "text"):
        case "text":
            return None
        case "json_object":
            return {"type": "object"}
        case "json_schema":
            return typed(unwrapped(wanted, "json_schema", where).get("schema"), dict, f"{where}.schema")
    raise invalid(f"{where}.type", 'it is "text", "json_object" or "json_schema".')


def read_content(content: object, where: str) -> tuple[str, tuple[SentFile, ...]]:
    """The text and files of a message, in the parts of either format."""
    if content is None or isinstance(content, str):
        return content or "", ()
    texts, files = [], []
    for index, each in enumerate(typed(content, list, where)):
        part = typed(each, dict, at := f"{where}.{index}")
        match part.get("type"):
            case "text" | "input_text" | "output_text" | "refusal":
                texts.append(typed(part.get("text", part.get("refusal")), str, f"{at}.text"))
            case "image_url" | "input_image":
                image = part.get("image_url")
                url = image.get("url") if isinstance(image, dict) else image
                files.append(_file(url or part.get("file_id"), None, f"{at}.image_url"))
            case "file" | "input_file":
                file = unwrapped(part, "file", at)
                source = _as_data_url(file.get("file_data")) or file.get("file_id") or file.get("file_url")
                files.append(_file(source, file.get("filename"), f"{at}.file_data"))
            case "input_audio":
                audio = unwrapped(part, "input_audio", at)
                name = audio.get("format") and f"audio.{audio['format']}"
                files.append(_file(_as_data_url(audio.get("data")) or audio.get("audio_url"), name, f"{at}.data"))
            case other:
                raise invalid(f"{at}.type", f"there is no content of the type {str(other)[:80]!r}.")
    return "\n".join(texts), tuple(files)


def _as_data_url(data: object) -> object:
    return f"data:;base64,{data}" if isinstance(data, str) and data and data[:5].lower() != "data:" else data


def _file(source: object, filename: object, where: str) -> SentFile:
    url = typed(source, str, where)
    media_type = url[5:200].partition(",")[0].removesuffix(";base64") if url[:5].lower() == "data:" else None
    return SentFile(url, typed(filename or "", str, f"{where.rpartition('.')[0]}.filename"), media_type)


def add_message(ask: Ask, message: JsonObject, where: str, calls: tuple[SentCall, ...] = ()) -> None:
    role = message.get("role")
    text, files = read_content(message.get("content"), f"{where}.content")
    if files and role != "user":
        raise invalid(f"{where}.content", "only a user's message or a tool's result can hold files.")
    if message.get("name"):
        ask.ignored[f"{ask.field_name}.name"] = "The model is not told who wrote a message."
    if role in ("user", "assistant"):
        ask.add(Item(role, text, files, calls))
    elif role in ("system", "developer"):
        ask.system.append(text)
    else:
        raise invalid(f"{where}.role", f"there is no role {str(role)[:80]!r}.")


def read_call(call_id: object, function: JsonObject, where: str) -> SentCall:
    name, arguments = function.get("name"), function.get("arguments") or "{}"
    return SentCall(
        typed(call_id, str, f"{where}.id"),
        typed(name, str, f"{where}.name"),
        typed(arguments, str, f"{where}.arguments"),
    )
