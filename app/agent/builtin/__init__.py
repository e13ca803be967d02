"""Treadle's own features of an agent, each a middleware in one file, and the order that they stand in."""

from ..execution import AgentExecution
from ..middleware import Middleware
from ..pipeline import Pipeline, inherited_from
from .approval import Approvals, Decisions
from .arguments import Arguments
from .background import Background
from .debug import Debug
from .fallback import Fallback
from .files import Files
from .hiding import Hiding
from .history import History
from .limits import Limits
from .members import Members
from .output_guard import OutputGuard
from .output_limit import OutputLimit
from .references import References
from .research import Research
from .retry import ModelRetry
from .rework import Rework
from .staff import Staff
from .structured_output import StructuredOutput


def pipeline_for(execution: AgentExecution) -> Pipeline:
    """Outermost first. A feature that the run does not use is left out."""
    agent, services = execution.agent, execution.services
    inherited = inherited_from(execution.leads, [*services.middleware, *agent.middleware])
    users = [*services.middleware, *inherited, *agent.middleware]

    middleware: list[Middleware | bool | None] = [
        Limits(execution),
        Decisions(execution),
        agent.strict_dependency_mode and References(execution),
        Arguments(execution),
        bool(agent.fallback_models) and Fallback(execution),
        *(each for extension in services.extensions for each in extension.outer_middleware(execution)),
        History(execution),
        Staff(execution),
        Files(execution),
        bool(agent.members) and Members(execution),
        bool(execution.config.output_schema is not None or agent.output) and StructuredOutput(execution),
        bool(users) and OutputGuard(execution),
        *users,
        Approvals(execution),
        Background(execution),
        bool(agent.output_model or agent.parser_model) and Rework(execution),
        agent.autoresearch and Research(execution),
        ModelRetry(execution),
        bool(execution.config.max_output_tokens) and OutputLimit(execution),
        *(each for extension in services.extensions for each in extension.inner_middleware(execution)),
        agent.debug_mode and Debug(execution),
        execution.config.tool_visibility != "all" and Hiding(execution),
    ]
    return Pipeline([each for each in middleware if isinstance(each, Middleware)], inherited)
