"""What an agent is. No run's state lives here."""

import copy
import re
import threading
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from types import MappingProxyType
from typing import Any, Literal, Self, get_args

from pydantic import BaseModel

from ..core.errors import ConfigurationError
from ..core.messages import ToolVisibility
from ..core.models import Model, wire_name
from ..core.records import JsonObject
from ..core.schemas import Schema
from ..providers import resolve_model
from ..tools import ToolRunner
from ..tools.runner import ToolLike

Mode = Literal["standalone", "member", "delegator", "orchestration"]
Policy = Literal["allow", "ask", "deny"]
SchemaSource = JsonObject | type[BaseModel]

OWN_TOOLS = "agent."  # the prefix of the tools that the loop itself offers
MAX_MEMBER_DEPTH = 5
_OWN_WIRE_NAME = re.compile(r"agent_(answer|terminate|read_result|read_attachment|member_.*)")
_NAME = re.compile(r"\w([\w .-]{0,62}\w)?")
_changing_tools = threading.Lock()
_TEXTS = (
    "description",
    "purpose",
    "instructions",
    "system_instructions",
    "research_instructions",
    "output_model_prompt",
    "parser_model_prompt",
)
_LEAST = {
    "max_iterations": 1,
    "tool_call_limit": 0,
    "max_total_tokens": 1,
    "max_duration": 0.001,
    "max_history_messages": 1,
    "max_excerpt_chars": 100,
    "model_retries": 0,
    "stream_chunk_size": 1,
    "debug_max_chars": 1,
}


@dataclass(frozen=True)
class RetryConfig:
    """How often the model may try again after an answer that does not match the output schema."""

    max_retries: int = 3

    def __post_init__(self) -> None:
        if not isinstance(self.max_retries, int) or self.max_retries < 0:
            raise ConfigurationError(f"max_retries must be at least 0, not {self.max_retries!r}.")


@dataclass(frozen=True)
class RunContext:
    """What a function given as `instructions` is called with."""

    user_id: str | None
    thread_id: str
    run_id: str
    metadata: JsonObject


@dataclass(kw_only=True, eq=False, repr=False)
class AgentSpec:
    name: str = "assistant"
    description: str | None = None
    purpose: str | None = None
    instructions: str | Callable[[RunContext], str | Awaitable[str]] | None = None
    system_instructions: str | None = None

    model: str | Model | None = None
    fallback_models: Sequence[str | Model] = ()
    allowed_models: Sequence[str | Model] = ()
    model_retries: int = 3
    enforce_provider_capabilities: bool = True
    send_media_to_model: bool = True
    allow_stream_fallback: bool = True
    stream_chunk_size: int = 40

    tools: Iterable[ToolLike] = ()
    tool_policy: Mapping[str, Policy] = field(default_factory=dict)
    strict_dependency_mode: bool = False
    stream_tool_events: bool = True
    stream_tool_results: bool = True

    max_iterations: int = 10
    tool_call_limit: int | None = None
    max_total_tokens: int | None = None
    max_duration: float | None = None
    max_history_messages: int = 200
    max_excerpt_chars: int = 40_000

    input_schema: SchemaSource | None = None
    response_type: type[BaseModel] | None = None
    output_schema: JsonObject | None = None
    retry_config: RetryConfig = field(default_factory=RetryConfig)
    output_model: str | Model | None = None
    output_model_prompt: str | None = None
    parser_model: str | Model | None = None
    parser_model_prompt: str | None = None

    mode: Mode = "standalone"
    members: Mapping[str, "AgentSpec"] = field(default_factory=dict)
    autoresearch: bool = False
    research_instructions: str | None = None

    debug_mode: bool = False
    debug_logger: Callable[[str], None] | None = None
    debug_max_chars: int | None = None

    def __post_init__(self) -> None:
        self._settle_options()
        self._require(isinstance(self.members, Mapping), "members is a dict, as in {'name': Agent(...)}")
        # A copy that nobody can add to, so members are defined before their delegator and cannot form a cycle.
        self.members = MappingProxyType(dict(self.members))
        self.runner = ToolRunner()
        self.set_tools(self.tools)
        self._check_members()
        self._check_policy()

    def variant(self, **changes: Any) -> Self:
        """This agent with other schemas, models or limits. It shares the tools, so `add_tool` reaches both."""
        variant = copy.copy(self)
        vars(variant).update(changes)
        variant._settle_options()
        return variant

    def _settle_options(self) -> None:
        self._check_values()
        self.input = self._schema(self.input_schema, "input_schema")
        self.output = self._schema(self.response_type or self.output_schema, "output schema")
        self.named_models()  # resolving a name checks it

    def __repr__(self) -> str:
        return f"{type(self).__name__}(name={self.name!r})"

    def add_tool(self, tool: ToolLike) -> None:
        """Takes effect from the next model call, also in runs that are under way."""
        with _changing_tools:
            self.set_tools([*self.tools, tool])

    def set_tools(self, tools: Iterable[ToolLike]) -> None:
        """Replace every tool. Takes effect from the next model call, also in runs that are under way."""
        self._require(isinstance(tools, Iterable) and not isinstance(tools, str), "tools is a list of functions")
        checked = ToolRunner(tools)
        for name in checked.tools:
            self._require(not is_reserved(name), f"the tool name {name!r} is Treadle's own. Choose another")
        self.tools = (*checked.tools.values(), *checked.sources)
        self.runner.set(self.tools)

    @property
    def tool_visibility(self) -> ToolVisibility:
        return "none" if not self.stream_tool_events else "all" if self.stream_tool_results else "activity"

    def model_for(self, asked: str | None, default: Model) -> Model:
        """The allowed model of that name, or else the agent's own."""
        allowed = map(resolve_model, self.allowed_models)
        return resolve_model(next((model for model in allowed if model.name == asked), self.model) or default)

    def named_models(self) -> list[Model]:
        named = [self.model, *self.fallback_models, *self.allowed_models, self.output_model, self.parser_model]
        return [resolve_model(model) for model in named if model is not None]

    def team(self) -> Iterator["AgentSpec"]:
        """This agent and its members, to any depth."""
        yield self
        for member in self.members.values():
            yield from member.team()

    def _require(self, condition: object, otherwise: str) -> None:
        if not condition:
            raise ConfigurationError(f"Agent {self.name!r}: {otherwise}.")

    def _schema(self, source: SchemaSource | None, what: str) -> Schema | None:
        return None if source is None else Schema(source, what=f"the {what} of agent {self.name!r}")

    def _check_values(self) -> None:
        self._require(_NAME.fullmatch(self.name), "a name is 1 to 64 letters, digits, spaces, dots and hyphens")
        self._require(self.mode in get_args(Mode), f"mode is one of {', '.join(get_args(Mode))}, not {self.mode!r}")
        self._require(not (self.response_type and self.output_schema), "give response_type or output_schema, not both")
        self._require(isinstance(self.retry_config, RetryConfig), "retry_config must be a RetryConfig(max_retries=...)")
        for option in _TEXTS:
            value = getattr(self, option)
            is_function = option == "instructions" and callable(value)
            self._require(isinstance(value, str | None) or is_function, f"{option} must be one string")
        for option in ("fallback_models", "allowed_models"):
            self._require(not isinstance(getattr(self, option), str), f"{option} is a list: put the name in brackets")
        for option, least in _LEAST.items():
            value = getattr(self, option)
            is_number = isinstance(value, float | int if isinstance(least, float) else int)
            unset = value is None and getattr(AgentSpec, option) is None
            self._require(unset or (is_number and value >= least), f"{option} must be at least {least}, not {value!r}")

    def _check_members(self) -> None:
        delegates = self.mode in ("delegator", "orchestration")
        self._require(delegates or not self.members, 'to have members, set mode="delegator" or mode="orchestration"')
        self._require(self.members or not delegates, f"mode {self.mode!r} needs members={{name: Agent(...)}}")
        for name, member in self.members.items():
            self._require(isinstance(member, AgentSpec), f"member {name!r} must be an Agent")
            self._require(
                all(other.name != self.name for other in member.team()),
                f"member {name!r} leads back to an agent of the same name. Members cannot form a cycle: rename one",
            )
        distinct = {wire_name(member_tool(name)) for name in self.members}
        self._require(len(distinct) == len(self.members), "two members' names differ only in punctuation. Rename one")
        self.depth: int = max((member.depth + 1 for member in self.members.values()), default=0)
        self._require(self.depth <= MAX_MEMBER_DEPTH, f"members may nest at most {MAX_MEMBER_DEPTH} deep")

    def _check_policy(self) -> None:
        known = [*self.runner.tools, *map(member_tool, self.members)]
        for name, policy in self.tool_policy.items():
            self._require(policy in get_args(Policy), f"the policy of {name!r} is allow, ask or deny, not {policy!r}")
            # A mistyped name would leave the real tool unguarded. A source's tools are not known yet.
            self._require(
                name in known or self.runner.sources, f"tool_policy names {name!r}, but its tools are {known}"
            )


def member_tool(name: str) -> str:
    return f"{OWN_TOOLS}member.{name}"


@lru_cache(maxsize=1024)
def is_reserved(tool_name: str) -> bool:
    return _OWN_WIRE_NAME.fullmatch(wire_name(tool_name)) is not None
