"""The values that an agent's options may have. Each check raises `ConfigurationError`, where the agent is defined."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, get_args

from ..core.errors import ConfigurationError
from ..core.models import wire_name
from ..core.records import is_name
from .knowledge import KnowledgeSpec
from .tool_names import member_tool

if TYPE_CHECKING:
    from .spec import AgentSpec

Mode = Literal["standalone", "member", "delegator", "orchestration"]
Policy = Literal["allow", "ask", "deny"]

MAX_MEMBER_DEPTH = 5
_NAME = re.compile(r"\w([\w .-]{0,62}\w)?")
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
    "max_cost_usd": 1e-9,
    "max_duration": 0.001,
    "max_history_messages": 1,
    "max_excerpt_chars": 100,
    "model_retries": 0,
    "max_retry_seconds": 0.0,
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


def require(agent: "AgentSpec", condition: object, otherwise: str) -> None:
    if not condition:
        raise ConfigurationError(f"Agent {agent.name!r}: {otherwise}.")


def check_values(agent: "AgentSpec") -> None:
    require(agent, _NAME.fullmatch(agent.name), "a name is 1 to 64 letters, digits, spaces, dots and hyphens")
    is_version = agent.version is None or (isinstance(agent.version, str) and is_name(agent.version))
    require(agent, is_version and len(agent.version or "") <= 64, "version is a string of 1 to 64 characters")
    require(agent, agent.mode in get_args(Mode), f"mode is one of {', '.join(get_args(Mode))}, not {agent.mode!r}")
    require(agent, not (agent.response_type and agent.output_schema), "give response_type or output_schema, not both")
    require(agent, isinstance(agent.retry_config, RetryConfig), "retry_config must be a RetryConfig(max_retries=...)")
    require(
        agent,
        agent.summarizes or not agent.summary_model,
        "summary_model is never called with summarize=False or max_history_messages. Remove one of them",
    )
    for option in _TEXTS:
        value = getattr(agent, option)
        is_function = option == "instructions" and callable(value)
        require(agent, isinstance(value, str | None) or is_function, f"{option} must be one string")
    for option in ("fallback_models", "allowed_models"):
        require(agent, not isinstance(getattr(agent, option), str), f"{option} is a list: put the name in brackets")
    for option, least in _LEAST.items():
        value = getattr(agent, option)
        is_number = isinstance(value, float | int if isinstance(least, float) else int)
        unset = value is None and getattr(type(agent), option) is None
        require(agent, unset or (is_number and value >= least), f"{option} must be at least {least}, not {value!r}")


def check_knowledge(agent: "AgentSpec") -> None:
    bases = agent.knowledge
    is_list = isinstance(bases, list | tuple) and all(isinstance(each, KnowledgeSpec) for each in bases)
    require(agent, is_list, 'knowledge is a list, as in [Knowledge("handbook")]')
    require(agent, len({each.name for each in bases}) == len(bases), "two of its knowledge bases have one name")
    require(agent, isinstance(agent.memory, bool), "memory is True or False")


def check_members(agent: "AgentSpec") -> None:
    delegates = agent.mode in ("delegator", "orchestration")
    require(agent, delegates or not agent.members, 'to have members, set mode="delegator" or mode="orchestration"')
    require(agent, agent.members or not delegates, f"mode {agent.mode!r} needs members={{name: Agent(...)}}")
    for name, member in agent.members.items():
        require(
            agent,
            all(other.name != agent.name for other in member.team()),
            f"member {name!r} leads back to an agent of the same name. Members cannot form a cycle: rename one",
        )
    distinct = {wire_name(member_tool(name)) for name in agent.members}
    require(agent, len(distinct) == len(agent.members), "two members' names differ only in punctuation. Rename one")
    require(agent, _depth(agent) <= MAX_MEMBER_DEPTH, f"members may nest at most {MAX_MEMBER_DEPTH} deep")


def check_policy(agent: "AgentSpec") -> None:
    known, is_all = agent.declared_tool_names(), agent.fixed_tool_names() is not None
    require(agent, len(set(known)) == len(known), "a middleware brings a tool whose name another tool has")
    for name, policy in agent.tool_policy.items():
        require(agent, policy in get_args(Policy), f"the policy of {name!r} is allow, ask or deny, not {policy!r}")
        # A mistyped name would leave the real tool unguarded. Tools that only a run knows are checked there.
        require(agent, name in known or not is_all, f"tool_policy names {name!r}, but its tools are {known}")


def _depth(agent: "AgentSpec") -> int:
    return max((_depth(member) + 1 for member in agent.members.values()), default=0)
