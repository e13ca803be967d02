"""What an agent is. No run's state lives here."""

import copy
import hashlib
import inspect
import json
import threading
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from types import MappingProxyType
from typing import Any, Self, cast

from pydantic import BaseModel

from ..core.files import Attachment
from ..core.functions import call_function
from ..core.identity import Principal
from ..core.messages import ToolVisibility
from ..core.models import Model
from ..core.prices import OwnPrices, checked_prices
from ..core.records import JsonObject
from ..core.runs import RunConfig, RunOptions
from ..core.schemas import Schema
from ..durable.program import Program
from ..providers import resolve_model
from ..tools import RunContext, Tool, ToolRunner
from ..tools.runner import ToolLike
from .hooks import checked_middleware, hooks_of
from .knowledge import KnowledgeSpec
from .middleware import Middleware
from .options import Mode, Policy, RetryConfig, check_knowledge, check_members, check_policy, check_values, require
from .runnable import Runnable, checked_keys
from .services import Services
from .tool_names import MEMORY_TOOLS, SCHEDULING_TOOLS, SEARCH_KNOWLEDGE, is_reserved, member_tool

ToolsFunction = Callable[[RunContext], Iterable[ToolLike] | Awaitable[Iterable[ToolLike]]]
SchemaSource = JsonObject | type[BaseModel]

_changing_tools = threading.Lock()
_PROMPTS = "purpose", "instructions", "system_instructions"


@dataclass(kw_only=True, eq=False, repr=False)
class AgentSpec(Runnable):
    """An agent's options, checked. `Agent` adds the ways to run it in process."""

    name: str = "assistant"
    version: str | None = None
    description: str | None = None
    purpose: str | None = None
    instructions: str | Callable[[RunContext], str | Awaitable[str]] | None = None
    system_instructions: str | None = None

    allow: Callable[[Principal], object] | None = None
    middleware: Sequence[Middleware] = ()
    shared_state: Collection[str] = ()

    model: str | Model | Callable[[RunContext], str | Model | Awaitable[str | Model]] | None = None
    fallback_models: Sequence[str | Model] = ()
    allowed_models: Sequence[str | Model] = ()
    model_retries: int = 3
    max_retry_seconds: float = 300
    enforce_provider_capabilities: bool = True
    send_media_to_model: bool = True
    allow_stream_fallback: bool = True
    stream_chunk_size: int = 40
    prices: OwnPrices = field(default_factory=dict)

    tools: Iterable[ToolLike] | ToolsFunction = ()
    tool_policy: Mapping[str, Policy] = field(default_factory=dict)
    strict_dependency_mode: bool = False
    stream_tool_events: bool = True
    stream_tool_results: bool = True

    knowledge: Sequence[KnowledgeSpec] = ()
    memory: bool = False

    max_iterations: int = 10
    tool_call_limit: int | None = None
    max_total_tokens: int | None = None
    max_cost_usd: float | None = None
    max_duration: float | None = None
    max_history_messages: int | None = None
    summarize: bool = True
    summary_model: str | Model | None = None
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
    scheduling: bool = False
    autoresearch: bool = False
    research_instructions: str | None = None

    debug_mode: bool = False
    debug_logger: Callable[[str], None] | None = None
    debug_max_chars: int | None = None

    def __post_init__(self) -> None:
        self._settle_options()
        require(self, isinstance(self.members, Mapping), "members is a dict, as in {'name': Agent(...)}")
        # A copy that nobody can add to, so members are defined before their delegator and cannot form a cycle.
        self.members = MappingProxyType(dict(self.members))
        for name, member in self.members.items():
            require(self, isinstance(member, AgentSpec), f"member {name!r} must be an Agent")
        self.middleware = checked_middleware(self.middleware, f"Agent {self.name!r}")
        self.shared_state = checked_keys(self.shared_state, f"Agent {self.name!r}")
        require(self, self.allow is None or callable(self.allow), "allow is a function of the principal")
        self.own_prices = checked_prices(self.prices, f"Agent {self.name!r}")
        self.runner = ToolRunner()
        self.tools_function: ToolsFunction | None = None
        self.set_tools(self.tools)
        self._fingerprint: tuple[object, str] | None = None
        check_knowledge(self)
        check_members(self)
        check_policy(self)

    def variant(self, **changes: Any) -> Self:
        """This agent with other schemas, models or limits. It shares the tools, so `add_tool` reaches both."""
        variant = copy.copy(self)
        vars(variant).update(changes, _original=self.original)
        variant._settle_options()
        return variant

    def _settle_options(self) -> None:
        check_values(self)
        self._version: tuple[str, str] | None = None
        self.input = self._schema(self.input_schema, "input_schema")
        self.output = self._schema(self.response_type or self.output_schema, "output schema")
        self.named_models()  # resolving a name checks it
        allowed = [resolve_model(each).name for each in self.allowed_models]
        require(self, len(set(allowed)) == len(allowed), f"a run chooses by name, but its allowed_models are {allowed}")

    def __repr__(self) -> str:
        return f"{type(self).__name__}(name={self.name!r})"

    def add_tool(self, tool: ToolLike) -> None:
        """Takes effect from the next model call, also in runs that are under way."""
        with _changing_tools:
            function = self.tools_function
            self.set_tools([*self.runner.tools.values(), *self.runner.sources, tool])
            self.tools_function = function

    def set_tools(self, tools: Iterable[ToolLike] | ToolsFunction) -> None:
        """Replace every tool. Takes effect from the next model call, also in runs that are under way."""
        function = tools if callable(tools) and _takes_context(tools) else None
        require(
            self,
            function or (isinstance(tools, Iterable) and not isinstance(tools, str)),
            "tools is a list of functions",
        )
        checked = ToolRunner(tools if isinstance(tools, Iterable) else ())
        for name in checked.tools:
            require(self, not is_reserved(name), f"the tool name {name!r} is Treadle's own. Choose another")
        self.tools, self.tools_function = (*checked.tools.values(), *checked.sources), function
        self.runner.set(self.tools)

    def fixed_tool_names(self) -> list[str] | None:
        """`None` if some are known only while a run is under way."""
        selects = any("select_tools" in hooks_of(each) for each in self.middleware)
        if self.tools_function or self.runner.sources or selects:
            return None
        return self.declared_tool_names()

    def declared_tool_names(self) -> list[str]:
        brought = ToolRunner(tool for each in self.middleware for tool in each.tools)
        return [
            *self.runner.tools,
            *map(member_tool, self.members),
            *brought.tools,
            *[SEARCH_KNOWLEDGE] * bool(self.knowledge),
            *MEMORY_TOOLS * self.memory,
            *SCHEDULING_TOOLS * self.scheduling,
        ]

    @property
    def definition(self) -> str:
        """A digest of what the agent is told and can do. Options that one run may replace are left out."""
        if not (self._fingerprint and self._fingerprint[0] is self.runner.tools):
            texts = [getattr(getattr(self, name), "__qualname__", getattr(self, name)) for name in _PROMPTS]
            tools = [(asdict(tool.spec), tool.risk) for tool in self.runner.tools.values()]
            members = {name: member.definition for name, member in self.members.items()}
            middleware = [type(each).__name__ for each in self.middleware]
            middleware += [f"knowledge {each.name}" for each in self.knowledge] + ["memory"] * self.memory
            parts = self.name, texts, tools, len(self.runner.sources), dict(self.tool_policy), members, middleware
            digest = hashlib.sha256(json.dumps(parts, default=lambda each: type(each).__name__).encode()).hexdigest()
            self._fingerprint = self.runner.tools, digest[:16]
        return self._fingerprint[1]

    def version_with(self, default_model: Model) -> str:
        """Its `version`; or else a digest of its definition, and of its own and its members' models and schemas."""
        if self.version:
            return self.version
        key = self.definition + default_model.name
        if not (self._version and self._version[0] == key):
            parts = [
                (
                    [model and model.name for model in (each.model_for(None, default_model), *each.named_models())],
                    each.output and each.output.json,
                )
                for each in self.team()
            ]
            self._version = key, hashlib.sha256(json.dumps([self.definition, parts]).encode()).hexdigest()[:12]
        return self._version[1]

    def program(self, services: Services) -> Program:
        from .program import AgentProgram

        return AgentProgram(self, services)

    async def configure(self, options: RunOptions, services: Services) -> RunConfig:
        from .validation import run_config

        return await run_config(self, options, services)

    def check_files(
        self, config: RunConfig, services: Services, files: Sequence[Attachment], *, streamed: bool
    ) -> None:
        from .validation import check_capabilities

        if model := self.model_for(config.model, services.default_model):
            check_capabilities(self, model, config, files, streamed)

    @property
    def is_served(self) -> bool:
        return self.mode != "member"

    @property
    def summarizes(self) -> bool:
        return self.summarize and self.max_history_messages is None

    @property
    def tool_visibility(self) -> ToolVisibility:
        return "none" if not self.stream_tool_events else "all" if self.stream_tool_results else "activity"

    def model_for(self, asked: str | None, default: Model) -> Model | None:
        """The allowed model of that name, or else the agent's own. `None` where a function chooses it for each run."""
        chosen = next((model for model in map(resolve_model, self.allowed_models) if model.name == asked), self.model)
        return resolve_model(chosen or default) if isinstance(chosen, str | Model | None) else None

    async def model_of_run(self, ctx: RunContext, asked: str | None, services: Services) -> Model:
        if model := self.model_for(asked, services.default_model):
            return model
        assert callable(self.model)
        model = resolve_model(await call_function(self.model, ctx))  # which refuses `None`, so no default key is used
        model.refuse_blank_key()
        return model

    def named_models(self) -> list[Model]:
        named = [self.model, *self.fallback_models, *self.allowed_models, self.output_model, self.parser_model]
        named.append(self.summary_model)
        is_function = callable(self.model) and not isinstance(self.model, Model | type)
        return [resolve_model(cast(Model, model)) for model in named[is_function:] if model is not None]

    def offers_tools_to(self, model: Model) -> bool:
        return model.capabilities.tools or not self.enforce_provider_capabilities

    def team(self) -> Iterator["AgentSpec"]:
        """This agent and its members, to any depth."""
        yield self
        for member in self.members.values():
            yield from member.team()

    def _schema(self, source: SchemaSource | None, what: str) -> Schema | None:
        return None if source is None else Schema(source, what=f"the {what} of agent {self.name!r}")


def _takes_context(function: Callable[..., Any]) -> bool:
    """Tells a function that gives the tools from a lone tool that lacks its brackets."""
    if isinstance(function, Tool | Runnable | type):
        return False
    needed = [each for each in inspect.signature(function).parameters.values() if each.default is each.empty]
    return len(needed) == 1 and (needed[0].annotation is needed[0].empty or "RunContext" in str(needed[0].annotation))
