"""Settling a reply's open calls: each is run, refused, or left waiting."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import nullcontext

from ..core.errors import RetryAgentRun, StopAgentRun, ToolError
from ..core.files import Attachment
from ..core.functions import is_being_cancelled
from ..core.messages import Outcome, ToolCall, last_exchange
from ..core.records import ms_since
from ..core.runs import Pause, PendingCall, StoredDecision
from ..durable.program import Suspend
from ..tools import ToolContext, ToolOutcome
from ..tools.definition import BaseTool
from ..tools.outcome import OUTCOME_UNKNOWN
from .context import tool_context
from .execution import AgentExecution
from .invocation import Invocation, as_outcome
from .own_tools import OwnTool, is_clients
from .result_files import store_files


class NotRun(ToolError):
    """Raised by a built-in `check_call`, to refuse a call with an outcome other than "failed"."""

    def __init__(self, why: str, outcome: Outcome) -> None:
        super().__init__(why)
        self.outcome = outcome


class NotYet(BaseException):
    """Raised by a built-in `check_call`, for a call that needs the result of one that is still open."""


async def settle_calls(execution: AgentExecution) -> None:
    """Raises `Suspend` if any must wait. Calls after a waiting one wait behind it, to keep the model's order."""
    progress, waiting = execution.progress, list[Suspend]()
    undecided = _still_undecided(execution)
    for group in _groups(execution):
        if progress.pause_reason is None and all(call.id in undecided for call in group):
            waiting.append(Suspend(Pause(reason=undecided[group[0].id].kind, pending=[undecided[c.id] for c in group])))
            continue
        while group and progress.pause_reason is None:
            outcomes = await _settle_together(execution, group, is_held=bool(waiting))
            waiting += [each for each in outcomes if isinstance(each, Suspend)]
            put_off = [call for call, each in zip(group, outcomes, strict=True) if isinstance(each, NotYet)]
            group = put_off if len(put_off) < len(group) else []
    if progress.pause_reason is not None:
        waiting.insert(0, Suspend(Pause(reason=progress.pause_reason)))
    if waiting:
        raise Suspend.of_all(waiting)


def _still_undecided(execution: AgentExecution) -> dict[str, PendingCall]:
    """Calls that wait as they did at the last pause. They are checked again once decided, and not at each decision."""
    journal = execution.journal
    decided = {item.tool_call_id for item in journal.inbox if isinstance(item, StoredDecision)}
    return {
        call.tool_call_id: call
        for call in journal.claim.undecided
        if call.tool_call_id not in decided and call.tool_name in execution.tools
        if not (call.by or call.expires_at or execution.has_child(call.tool_call_id))
    }


def _groups(execution: AgentExecution) -> Iterator[list[ToolCall]]:
    """The open calls in order, with those that may run together in one group."""
    group: list[ToolCall] = []
    last = None
    for call in execution.open_calls():
        runs_with = _runs_with(execution.tools.get(call.name))
        if group and not (runs_with and runs_with == last):
            yield group
            group = []
        group.append(call)
        last = runs_with
    if group:
        yield group


def _runs_with(tool: BaseTool | None) -> str | None:
    if tool and tool.risk == "read_only":
        return "reads"
    return tool.runs_with if isinstance(tool, OwnTool) else None


async def _settle_together(
    execution: AgentExecution, calls: Sequence[ToolCall], is_held: bool
) -> list[Suspend | NotYet | None]:
    async def settle(call: ToolCall) -> Suspend | NotYet | None:
        try:
            await _settle(execution, call, is_held)
        except (Suspend, NotYet) as later:
            return later
        except asyncio.CancelledError:
            if is_being_cancelled() or not execution.is_answered(call):  # or it was skipped on its way to the tool
                raise
        return None

    if len(calls) == 1:
        return [await settle(calls[0])]
    try:
        async with asyncio.TaskGroup() as together:
            tasks = [together.create_task(settle(call)) for call in calls]
    except ExceptionGroup as group:
        raise group.exceptions[0] from None
    return [task.result() for task in tasks]


async def _settle(execution: AgentExecution, call: ToolCall, is_held: bool) -> None:
    if execution.is_answered(call):
        return
    tool, is_under_way = execution.tools.get(call.name), execution.has_child(call.id)
    if call.id in execution.progress.started_calls or (is_under_way and not tool):
        why = f"The server stopped while this call was running, and it was not run again. {OUTCOME_UNKNOWN}"
        execution.end_child(call.id, "The server stopped")
        execution.refuse_call(call, why, "unknown")
        return
    ctx = tool_context(execution, execution.services, execution.ctx, call.name, call.id)
    ctx.tool = tool
    try:
        checked: ToolCall = await execution.pipeline.inward("check_call", ctx, call)
    except (ToolError, RetryAgentRun, StopAgentRun) as error:
        _store(execution, call, as_outcome(error), error.outcome if isinstance(error, NotRun) else None)
        return
    # An approved call keeps its place in the order. A client's call has already been made.
    if ctx.tool and (not is_held or is_under_way or is_clients(tool)):
        await _run(execution, ctx, ctx.tool, call, checked)


async def _run(execution: AgentExecution, ctx: ToolContext, tool: BaseTool, call: ToolCall, checked: ToolCall) -> None:
    async with nullcontext() if tool.repeatable else execution.journal.side_effect():
        invocation, started = Invocation(execution, ctx, tool, call), time.monotonic()
        outcome = await invocation.through_middleware(checked)
        duration_ms = ms_since(invocation.started or started)
        outcome, attachments = await store_files(execution.files, outcome)
        if execution.is_answered(call):  # the tool went on after a cancel
            return
        if tool.attributes.get("type") == "interrupt" and not (outcome.is_error or outcome.signal):
            execution.progress.pause_reason = "interrupt"
        is_unknown = outcome.is_error and outcome.content.endswith(OUTCOME_UNKNOWN)
        _store(execution, call, outcome, "unknown" if is_unknown else None, duration_ms, attachments)


def _store(
    execution: AgentExecution,
    call: ToolCall,
    result: ToolOutcome,
    outcome: Outcome | None,
    duration_ms: float = 0,
    attachments: Sequence[Attachment] = (),
) -> None:
    if execution.is_answered(call):  # a call beside it has asked for a new plan
        return
    if result.signal == "stop":
        execution.progress.pause_reason = result.content
    execution.add_result(call, result, outcome, duration_ms=duration_ms, attachments=attachments)
    if result.signal == "retry":
        reply, _ = last_exchange(execution.messages)
        calls: Sequence[ToolCall] = reply.tool_calls if reply else []
        for later in calls[calls.index(call) + 1 :]:
            if not (execution.is_answered(later) or execution.has_child(later.id)):
                execution.refuse_call(later, f"Skipped: {call.name} asked for a new plan.", "cancelled")
