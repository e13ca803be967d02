"""Settling a reply's open calls: each is run, refused, or left waiting for a decision."""

import asyncio
import time
from collections.abc import Iterator, Sequence

from ..core import events
from ..core.messages import ToolCall, last_exchange
from ..core.records import JsonObject, ms_since
from ..core.runs import Pause, PendingCall
from ..telemetry import operations
from ..tools.outcome import OUTCOME_UNKNOWN
from . import references
from .actions import Action, Actions
from .execution import Execution
from .result_files import store_files


class Refusal(Exception):
    """The call does not run, and this is its result."""


async def settle(ex: Execution, actions: Actions) -> Pause | None:
    pauses: list[Pause] = []
    for group in _groups(ex, actions):
        if ex.progress.pause_reason is not None:
            break
        # Once a call waits, later ones wait behind it, to keep the model's order.
        work = [_settle_call(ex, actions, call, held=bool(pauses)) for call in group]
        if len(work) == 1:
            outcomes = [await work[0]]
        else:
            async with asyncio.TaskGroup() as together:
                tasks = [together.create_task(each) for each in work]
            outcomes = [task.result() for task in tasks]
        pauses += filter(None, outcomes)

    if ex.progress.pause_reason is not None:
        pauses.insert(0, Pause(reason=ex.progress.pause_reason))
    return (
        Pause(reason=pauses[0].reason, pending=[call for pause in pauses for call in pause.pending]) if pauses else None
    )


def _groups(ex: Execution, actions: Actions) -> Iterator[list[ToolCall]]:
    """The open calls in order, with those that may run together in one group."""
    group: list[ToolCall] = []
    company = None
    for call in ex.open_calls():
        its_company = actions[call.name].company if call.name in actions else None
        depends = ex.agent.strict_dependency_mode and references.depends_on(ex, call, group)
        if group and (depends or not company or its_company != company):
            yield group
            group = []
        group.append(call)
        company = its_company
    if group:
        yield group


async def _settle_call(ex: Execution, actions: Actions, call: ToolCall, held: bool) -> Pause | None:
    if ex.is_answered(call):
        return None
    try:
        action = _action_for(ex, actions, call)
        arguments = _arguments_for(ex, action, call)
    except Refusal as refusal:
        if call.id in ex.members:  # its agent went away in a deploy
            ex.end_member(call, "cancelled")
        ex.refuse(call, str(refusal))
        return None
    if arguments is None:
        return None

    if call.id not in ex.members:
        if action.gate != "allow" and not ex.decision(call):
            return _ask(ex, action, call, arguments)
        if held and action.gate != "client":  # an approved call keeps its place; a client's has already been made
            return None
    if action.repeatable:
        return await _run(ex, action, call, arguments)
    async with ex.journal.side_effect():
        ex.progress.started_calls.append(call.id)
        ex.save()
        return await _run(ex, action, call, arguments)


def _action_for(ex: Execution, actions: Actions, call: ToolCall) -> Action:
    decision = ex.decision(call)
    if call.id in ex.progress.started_calls:
        raise Refusal(f"The server stopped while this call was running, and it was not run again. {OUTCOME_UNKNOWN}")
    if decision and decision.action == "deny":
        raise Refusal(f"The user denied this call{f': {decision.reason}' if decision.reason else '.'}")
    if call.name not in actions:
        offered = ", ".join(name for name, action in actions.items() if action.listed) or "none"
        raise Refusal(f"There is no tool {call.name!r}. The tools are: {offered}.")
    if actions[call.name].gate == "deny":
        raise Refusal("This agent's policy does not allow this tool.")
    return actions[call.name]


def _arguments_for(ex: Execution, action: Action, call: ToolCall) -> JsonObject | None:
    """`None` while they need the result of a call that is still open."""
    decision = ex.decision(call)
    if decision and decision.arguments is not None:
        arguments = decision.arguments
    elif isinstance(call.arguments, str):
        raise Refusal(action.malformed(ex, call.arguments))
    elif not ex.agent.strict_dependency_mode:
        arguments = call.arguments
    elif references.depends_on(ex, call, ex.open_calls()):
        return None
    else:
        try:
            arguments = references.resolve(ex, call.arguments)
        except LookupError as error:
            raise Refusal(f"Not run: {error.args[0]}") from None
    if problem := action.check(ex, arguments):
        raise Refusal(problem)
    return arguments


def _ask(ex: Execution, action: Action, call: ToolCall, arguments: JsonObject) -> Pause:
    pending = PendingCall(
        tool_call_id=call.id,
        tool_name=call.name,
        arguments=arguments,
        kind="client_tool" if action.gate == "client" else "approval",
        run_id=next(each.run.id for each in ex.lineage() if not each.terms.hidden),
        parameters=action.spec.parameters,
    )
    return Pause(reason=pending.kind, pending=[pending])


async def _run(ex: Execution, action: Action, call: ToolCall, arguments: JsonObject) -> Pause | None:
    if call.id not in ex.members:
        ex.emit(events.ToolExecuting(tool_name=call.name, tool_call_id=call.id))
    if not action.repeatable:
        await ex.journal.commit()
    started = time.monotonic()
    with operations.calling_tool(ex.run, call, "client" if action.gate == "client" else call.name) as operation:
        outcome = await action.run(ex, call, arguments)
        if isinstance(outcome, Pause):
            return outcome
        if outcome.is_error:
            operation.failed("error")
    duration_ms = ms_since(started)
    outcome, attachments = await store_files(ex.host.files, outcome)
    if ex.is_answered(call):  # the tool went on after a cancel
        return None

    decision = ex.decision(call)
    edited = decision.arguments if decision else None
    ex.answer(call, outcome, duration_ms=duration_ms, attachments=attachments, edited_arguments=edited)
    if outcome.signal == "retry":
        _skip_later_calls(ex, action, call)
    elif outcome.signal == "stop":
        ex.progress.pause_reason = outcome.content
    elif action.interrupts and not outcome.is_error:
        ex.progress.pause_reason = "interrupt"
    return None


def _skip_later_calls(ex: Execution, action: Action, call: ToolCall) -> None:
    reply, _ = last_exchange(ex.messages)
    calls: Sequence[ToolCall] = reply.tool_calls if reply else []
    for later in calls[calls.index(call) + 1 :]:
        if not (ex.is_answered(later) or later.id in ex.members):
            ex.refuse(later, f"Skipped: {action.spec.name} asked for a new plan.")
