"""A pause as a question in words, and the user's reply as decisions. No client needs to know more than text."""

from ....core.encoding import to_json_text
from ....core.runs import Decision, Pause, PendingCall
from ..pauses import bare_word, prompt_for, typed_answer

APPROVE, DENY = "approve", "deny"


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
        how = f'Reply "{APPROVE}" to allow this. Any other reply denies it.'
        return f"Run {run_id} needs approval for:\n\n{calls}\n\n{how}"
    schema = asked[0].parameters
    if APPROVE in asked[0].actions:
        how = f'Reply "{APPROVE}" or "{DENY}".'
    elif schema.get("type", "string") == "string" and schema.keys() <= {"type"}:
        how = "Your next message is the answer."
    else:
        how = f"Your next message is the answer, and must fit {to_json_text(schema)}."
    return f"{prompt_for(asked[0])}\n\nRun {run_id} asks this. {how}"


def decisions_in(reply: str, pause: Pause) -> list[Decision] | None:
    """`None` if the reply does not answer what the notice asked."""
    asked, word = asked_of_user(pause), bare_word(reply)
    if asked and word == DENY:
        return [Decision(tool_call_id=call.tool_call_id, action="deny") for call in asked]
    if asked and word == APPROVE and APPROVE in asked[0].actions:
        return [Decision(tool_call_id=call.tool_call_id, action="approve") for call in asked]
    if asked and asked[0].kind == "question":
        return [Decision(tool_call_id=asked[0].tool_call_id, action="result", output=typed_answer(reply, asked[0]))]
    return None
