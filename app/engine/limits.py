"""Limits on tokens and calls. A member is held to those of every run that it works for."""

from .execution import Execution


def out_of_tokens(ex: Execution) -> bool:
    return any(0 < (each.limit("max_total_tokens") or 0) <= each.run.usage.total_tokens for each in ex.lineage())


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
