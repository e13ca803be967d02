"""Giving work to another agent or workflow, as a child run."""

from collections.abc import Sequence
from typing import Any

from ..core.encoding import to_json_text
from ..core.errors import NotFound
from ..core.messages import Author, Message
from ..core.runs import RunConfig
from ..durable.execution import Execution
from ..tools import RunContext, ToolOutcome
from .inputs import as_guarded, checked_input
from .middleware import Middleware
from .runnable import Runnable
from .services import Services


async def run_child(
    parent: Execution,
    services: Services,
    ctx: RunContext,
    key: str,
    runnable: Runnable,
    config: RunConfig,
    asked: Any,
    outer_guards: Sequence[Middleware] = (),
) -> Execution:
    """Start the child of that key, or carry it on, until it is over. The caller ends it along with its result."""
    program = runnable.program(services)
    if not (child := parent.find_child(key, program)):
        if not await runnable.allows(ctx.principal):
            raise NotFound(f"You may not use {runnable.name!r}.", code="agent_not_found")
        author = Author(type="agent", id=parent.run.agent)
        sent = asked if isinstance(asked, str) else to_json_text(asked)
        message = Message(role="user", author=author, content=sent)
        message = await checked_input([*outer_guards, *runnable.middleware], ctx, message)
        # All that a child says is a tool's result.
        config.hidden = parent.config.hidden or parent.config.tool_visibility != "all"
        child = parent.start_child(key, program, config, as_guarded(asked, sent, message.content))
        child.add(message)
        child.begin()
    await parent.execute_child(child)
    return child


def outcome_of_child(child: Execution, what: str) -> ToolOutcome:
    run, content, data = child.run, child.progress.content, child.progress.structured_data
    if run.error:
        return ToolOutcome(f"The {what} failed: {run.error.message}", is_error=True)
    if run.stop_reason in ("time_limit", "token_limit", "cost_limit"):
        so_far = f" It had said: {content}" if content else ""
        return ToolOutcome(f"The {what} stopped without an answer: {run.stop_reason}.{so_far}", is_error=True)
    if content is None:
        return ToolOutcome(to_json_text(data), is_json=True)
    return ToolOutcome(content, is_json=data is not None)
