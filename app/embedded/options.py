"""What one in-process run may set for itself."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from pydantic import BaseModel, ValidationError

from ..agent.options import RetryConfig
from ..agent.runnable import Runnable
from ..agent.spec import SchemaSource
from ..core.errors import InvalidRequest
from ..core.identity import Principal
from ..core.models import Model
from ..core.records import JsonObject
from ..core.runs import ClientTool, RunOptions
from ..core.schemas import describe, problems_in


class Overrides(TypedDict, total=False):
    """Options of the agent, replaced for one run; and what its `ctx` has as `deps` and `principal`."""

    model: str | Model | None
    input_schema: SchemaSource | None
    response_type: type[BaseModel] | None
    output_schema: JsonObject | None
    retry_config: RetryConfig | None
    output_model: str | Model | None
    output_model_prompt: str | None
    parser_model: str | Model | None
    parser_model_prompt: str | None
    max_iterations: int | None
    tool_call_limit: int | None
    max_total_tokens: int | None
    max_cost_usd: float | None
    max_duration: float | None
    deps: Any
    principal: Principal | None


class Options(Overrides, total=False):
    user_id: str | None
    session_id: str | None
    metadata: Mapping[str, Any] | None
    tools: Sequence[str] | None
    client_tools: Sequence[ClientTool | JsonObject] | None


def refuse_unknown(given: Mapping[str, Any], known: type) -> None:
    if unknown := given.keys() - known.__annotations__.keys():
        raise TypeError(f"There is no option {min(unknown)!r}. The options are: {', '.join(known.__annotations__)}.")


def variant_of(agent: Runnable, given: Mapping[str, Any]) -> Runnable:
    changes = {
        name: given[name]
        for name in Overrides.__annotations__
        if given.get(name) is not None and name not in ("deps", "principal")
    }
    if "response_type" in changes or "output_schema" in changes:
        changes = {"response_type": None, "output_schema": None, **changes}
    return agent.variant(**changes) if changes else agent


def stored_options(agent: Runnable, given: Mapping[str, Any]) -> RunOptions:
    """What is stored with the run, and so still holds if another process continues it."""
    names = "tools", "client_tools", "max_iterations", "tool_call_limit", "max_total_tokens", "max_cost_usd"
    options = {name: given[name] for name in names if given.get(name) is not None}
    if agent.output and (given.get("response_type") or given.get("output_schema") is not None):
        options["output_schema"] = agent.output.json
    try:
        return RunOptions(**options)
    except ValidationError as error:
        raise InvalidRequest(describe(problems_in(error))) from None
