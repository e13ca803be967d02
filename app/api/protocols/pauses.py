"""A pause put to a person in words, and their reply read as decisions, alike in every protocol."""

from collections.abc import Sequence
from contextlib import suppress

from ...core.encoding import from_json, to_json_text
from ...core.runs import Decision, PendingCall
from ...core.schemas import Schema

PAUSE_PREFIX = "pause_"


def pause_id(position: int) -> str:
    """An id for the pause at that position of a run's log. One with no calls has no other to be answered by."""
    return f"{PAUSE_PREFIX}{position}"


def prompt_for(call: PendingCall) -> str:
    """What a person is asked."""
    if call.kind != "question":
        return f"Allow {call.tool_name} with {to_json_text(call.arguments)}?"
    question = call.arguments["question"]
    return question if isinstance(question, str) else to_json_text(question)


def bare_word(reply: str) -> str:
    """The reply without capitals, quotes or a full stop, so that "Approve." counts as "approve"."""
    return reply.strip().strip("\"'.!").casefold()


def decisions_in(reply: str, asked: Sequence[PendingCall]) -> list[Decision] | None:
    """One word decides all the calls, and other text answers a question. `None` if the reply does neither."""
    if not asked:
        return None
    if (word := bare_word(reply)) in ("approve", "deny") and all(word in call.actions for call in asked):
        return [Decision(tool_call_id=call.tool_call_id, action=word) for call in asked]
    if asked[0].kind == "question":
        return [Decision(tool_call_id=asked[0].tool_call_id, action="result", output=_typed_answer(reply, asked[0]))]
    return None


def _typed_answer(reply: str, question: PendingCall) -> object:
    """The text as it is, if that fits the question's schema. Otherwise it may be JSON."""
    if Schema(question.parameters, what=question.tool_name).problems(reply):
        with suppress(ValueError):
            return from_json(reply)
    return reply


def passed_over(call: PendingCall) -> Decision:
    """The denial of a call whose user sent a new message in place of a decision."""
    return Decision(tool_call_id=call.tool_call_id, action="deny", reason="They moved on.")
