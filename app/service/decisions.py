"""Holding the decisions of a `continue` against the calls that wait for them."""

from collections.abc import Collection, Sequence

from ..core.errors import Conflict, InvalidRequest
from ..core.runs import FINISHED, Decision, PendingCall
from ..core.schemas import Schema, describe
from ..store.runs import StoredRun


def still_undecided(stored: StoredRun, decisions: Sequence[Decision], decided: Collection[str]) -> list[PendingCall]:
    """The calls that wait after these decisions. Raises unless every one of them can be applied."""
    run, waiting = stored.run, {call.tool_call_id: call for call in stored.undecided}
    for decision in decisions:
        if decision.tool_call_id in decided:
            raise Conflict(f"Call {decision.tool_call_id} is already decided.", code="already_decided")
    # While one approved call runs, the decision on another is still taken.
    if run.status in FINISHED or stored.cancel_requested or (run.status != "paused" and not (decisions and waiting)):
        raise Conflict(f"The run is {run.status}, so there is nothing to continue.", code="run_not_paused")
    if waiting and not decisions:
        raise InvalidRequest(f"decisions: the run waits for a decision on {', '.join(waiting)}.")
    for decision in decisions:
        if not (call := waiting.pop(decision.tool_call_id, None)):
            detail = f"decisions: {decision.tool_call_id[:80]!r} is not a pending call, or is named twice."
            raise InvalidRequest(detail, code="unknown_tool_call")
        _check(decision, call)
    return list(waiting.values())


def _check(decision: Decision, call: PendingCall) -> None:
    fitting = "approve" if call.kind == "approval" else "result"
    if decision.action not in (fitting, "deny"):
        raise InvalidRequest(f'decisions: call {call.tool_call_id} takes "{fitting}" or "deny".')
    if decision.arguments is None:
        return
    if decision.action != "approve":
        raise InvalidRequest('decisions: arguments go only with "approve".')
    if problems := Schema(call.parameters, what=call.tool_name).problems(decision.arguments):
        raise InvalidRequest(f"decisions: the arguments do not fit {call.tool_name}: {describe(problems)}")
