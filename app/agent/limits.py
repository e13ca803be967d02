"""Limits on time, tokens and calls. A member is held to those of every run that it works for."""

from ..core.runs import StopReason
from .execution import Execution


def out_of_tokens(ex: Execution) -> bool:
    return any(0 < (each.limit("max_total_tokens") or 0) <= each.run.usage.total_tokens for each in ex.lineage())


def reached(ex: Execution) -> StopReason | None:
    """The limit that forbids another model call. Time is looked at here too, since a tool may ignore its cancel."""
    if any(0 < (each.agent.max_duration or 0) <= each.elapsed_ms / 1000 for each in ex.lineage()):
        return "time_limit"
    return "token_limit" if out_of_tokens(ex) else None


def admit_call(ex: Execution) -> str | None:
    """Count a call, or say why it may not run."""
    if out_of_tokens(ex):
        return "Not run: the run has reached its token limit."
    lineage = list(ex.lineage())
    for depth, each in enumerate(lineage):
        limit = each.limit("tool_call_limit")
        if limit is not None and each.run.total_tool_calls >= limit:
            for stopped in lineage[: depth + 1]:
                stopped.progress.closing = "tool_call_limit"
                stopped.save()
            return f"Not run: the limit of {limit} tool calls is reached."
    for each in lineage:
        each.run.total_tool_calls += 1
        each.save()
    return None
