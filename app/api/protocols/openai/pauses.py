"""A pause as a question in words, so that no client needs to know more than text."""

from ....core.encoding import to_json_text
from ....core.runs import Pause, PendingCall
from ..pauses import prompt_for


def asked_of_user(pause: Pause) -> list[PendingCall]:
    """Every approval; or, if there is none, a workflow's first question."""
    approvals = [call for call in pause.pending if call.kind == "approval"]
    return approvals or [call for call in pause.pending if call.kind == "question"][:1]


def notice(run_id: str, pause: Pause) -> str:
    """What the user is told of a pause. It names the run, so that the reply can count for no other."""
    if not (asked := asked_of_user(pause)):
        return f"{pause.reason}\n\nRun {run_id} is paused. Your next message continues it."
    if asked[0].kind == "approval":
        calls = "\n".join(f"    {call.tool_name}({to_json_text(call.arguments)})" for call in asked)
        how = 'Reply "approve" to allow this. Any other reply denies it.'
        return f"Run {run_id} needs approval for:\n\n{calls}\n\n{how}"
    schema = asked[0].parameters
    if "approve" in asked[0].actions:
        how = 'Reply "approve" or "deny".'
    elif schema.get("type", "string") == "string" and schema.keys() <= {"type"}:
        how = "Your next message is the answer."
    else:
        how = f"Your next message is the answer, and must fit {to_json_text(schema)}."
    return f"{prompt_for(asked[0])}\n\nRun {run_id} asks this. {how}"
