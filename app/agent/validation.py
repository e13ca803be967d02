"""Holding a request against its agent, before anything is stored or any model is called."""

from collections.abc import Sequence
from typing import Any

from ..core.errors import InvalidRequest
from ..core.files import Attachment
from ..core.models import Model, wire_name
from ..core.runs import RunConfig, RunOptions
from ..core.schemas import Schema, describe
from ..providers import resolve_model
from .media import native_parts
from .own_tools import client_spec
from .runnable import Runnable
from .services import Services
from .spec import AgentSpec
from .tool_names import is_reserved

MAX_TOOL_PATTERNS = 200  # in all of a run's client tools


async def run_config(agent: AgentSpec, options: RunOptions, services: Services) -> RunConfig:
    model = agent.model_for(options.model, services.default_model)
    if options.model not in (None, model and model.name):
        allowed = [resolve_model(each).name for each in agent.allowed_models]
        raise InvalidRequest(f"model: {options.model!r} is not in allowed_models, {allowed}.", code="model_not_allowed")
    for name in ("max_iterations", "tool_call_limit", "max_total_tokens", "max_cost_usd"):
        asked, most = getattr(options, name), getattr(agent, name)
        if asked is not None and most is not None and asked > most:
            raise InvalidRequest(f"{name}: a run may only lower the agent's limit, which is {most}.")
    if options.output_schema is not None and not (agent.output and agent.output.json == options.output_schema):
        Schema(options.output_schema, what="output_schema", trusted=False)
    if options.tools or options.client_tools:
        own = list({*await agent.runner.available(), *agent.declared_tool_names()})
        # What a function gives is not known yet, and narrowing can only take away from it.
        _check_tools(options, sorted([*own, *(options.tools or () if agent.tools_function else ())]))
    return RunConfig(**dict(options), tool_visibility=agent.tool_visibility)


def _check_tools(options: RunOptions, own: Sequence[str]) -> None:
    if unknown := [name for name in options.tools or () if name not in own]:
        raise InvalidRequest(f"tools: the agent has no tool {unknown[0]!r}. It has {own}.", code="unknown_tool")
    taken, patterns = set(map(wire_name, own)), 0
    for tool in options.client_tools:
        if wire_name(tool.name) in taken or is_reserved(tool.name):
            raise InvalidRequest(f"client_tools: the name {tool.name!r} is taken. Choose another.")
        taken.add(wire_name(tool.name))
        what = f"the parameters of client tool {tool.name!r}"
        schema = Schema(client_spec(tool).parameters, what=what, trusted=False)
        if (patterns := patterns + schema.pattern_count) > MAX_TOOL_PATTERNS:
            raise InvalidRequest(f"client_tools: together they may have {MAX_TOOL_PATTERNS} patterns.")
        if schema.as_tool_parameters()[1]:
            raise InvalidRequest(f"client_tools: {what} must be one object, with no anyOf, oneOf or $ref at the root.")


def check_input(agent: Runnable, value: Any) -> None:
    if problems := agent.input_problems(value):
        detail = f"The input does not match the input_schema of agent {agent.name!r}: {describe(problems)}"
        raise InvalidRequest(detail, code="input_invalid", errors=problems)


def check_capabilities(
    agent: AgentSpec, model: Model, config: RunConfig, files: Sequence[Attachment], streamed: bool
) -> None:
    """Refuse what the model lacks and text cannot stand in for."""
    can = model.capabilities

    def refuse(what: str) -> InvalidRequest:
        return InvalidRequest(f"The model {model.name} cannot {what}.", code="unsupported_by_model")

    if streamed and not can.streaming and not agent.allow_stream_fallback:
        raise refuse("stream, and the agent has allow_stream_fallback=False. Ask for the whole answer")
    if not agent.enforce_provider_capabilities:
        return
    has_tools = (
        bool(agent.tools or agent.tools_function or agent.members) if config.tools is None else bool(config.tools)
    )
    if not can.tools and (has_tools or config.client_tools or agent.autoresearch):
        raise refuse("call tools")
    for member in agent.members.values():
        if isinstance(member.model, str | Model):
            check_capabilities(member, resolve_model(member.model), RunConfig(), (), streamed=False)
    for file in files if agent.send_media_to_model else ():
        is_all_scans = file.attributes.get("scanned_pages", 0) >= file.attributes.get("pages", 1)
        has_text = "text" in file.parts and ("recognised_pages" in file.attributes or not is_all_scans)
        if file.status == "processed" and not has_text and not native_parts(file, can):
            is_picture = file.mime_type.startswith("image/") or "scanned_pages" in file.attributes
            hint = ". Text in scans and photos is read where the extra `ocr` is installed" if is_picture else ""
            raise refuse(f"take {file.filename!r} ({file.mime_type}), which has no text form{hint}")
