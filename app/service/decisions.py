"""Holding the decisions of a `continue` against the calls that wait for them."""

from collections.abc import Sequence

from ..core.encoding import to_json
from ..core.errors import Conflict, Forbidden, InvalidRequest
from ..core.records import now
from ..core.runs import FINISHED, Decision, PendingCall, StoredDecision
from ..core.schemas import Schema, describe
from ..store import inbox
from ..store.database import Session
from ..store.runs import StoredRun


async def accept(
    db: Session,
    stored: StoredRun,
    decisions: Sequence[Decision],
    by: str | None,
    *,
    is_trusted: bool,
    role: str | None = None,
) -> tuple[list[StoredDecision], list[PendingCall]]:
    """The decisions as a locked run is to get them, and the calls that then still wait. Raises unless all apply.

    An end user is not trusted to edit arguments, or they could call any tool with any. `role` is the one that the
    decider has been found to have.
    """
    run, waiting = stored.run, {call.tool_call_id: call for call in stored.undecided}
    if unknown := {decision.tool_call_id for decision in decisions} - waiting.keys():
        for item in await inbox.read(db, stored.root_id):
            if isinstance(item, StoredDecision) and item.tool_call_id in unknown:
                raise Conflict(f"Call {item.tool_call_id} is already decided.", code="already_decided")
    # While one approved call runs, the decision on another is still taken.
    if run.status in FINISHED or stored.cancel_requested or (run.status != "paused" and not (decisions and waiting)):
        raise Conflict(f"The run is {run.status}, so there is nothing to continue.", code="run_not_paused")
    if not decisions and (theirs := [call_id for call_id, call in waiting.items() if not call.by]):
        raise InvalidRequest(f"decisions: the run waits for a decision on {', '.join(theirs)}.")
    accepted = []
    for decision in decisions:
        if not (call := waiting.pop(decision.tool_call_id, None)):
            detail = f"decisions: {decision.tool_call_id[:80]!r} is not a pending call, or is named twice."
            raise InvalidRequest(detail, code="unknown_tool_call")
        if call.by != role:
            raise Forbidden(f"Call {call.tool_call_id} is decided by a {call.by}, at /approvals.", code="own_approval")
        _check(decision, call, is_trusted)
        accepted.append(StoredDecision(**dict(decision), by=by, role=role, at=now()))
    return accepted, list(waiting.values())


def _check(decision: Decision, call: PendingCall, is_trusted: bool) -> None:
    if decision.action not in call.actions:
        raise InvalidRequest(f'decisions: call {call.tool_call_id} takes "{call.actions[0]}" or "deny".')
    if (
        call.kind == "question"
        and decision.action == "result"
        and (problems := Schema(call.parameters, what=call.tool_name).problems(decision.output))
    ):
        raise InvalidRequest(f"decisions: the output does not fit {call.tool_name}: {describe(problems)}")
    if decision.arguments is None:
        return
    if decision.action != "approve" or call.kind != "approval":
        raise InvalidRequest('decisions: arguments go only with "approve".')
    if not (is_trusted or call.editable or to_json(decision.arguments) == to_json(call.arguments)):
        detail = f"You may approve or deny this call of {call.tool_name}, but not edit its arguments."
        raise Forbidden(detail, code="edit_not_allowed")
    if problems := Schema(call.parameters, what=call.tool_name).problems(decision.arguments):
        raise InvalidRequest(f"decisions: the arguments do not fit {call.tool_name}: {describe(problems)}")
