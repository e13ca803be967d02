"""A pause put to a person in words, and their reply read as decisions, alike in every protocol."""

from contextlib import suppress

from ...core.encoding import from_json, to_json_text
from ...core.runs import Decision, PendingCall
from ...core.schemas import Schema


def prompt_for(call: PendingCall) -> str:
    """What a person is asked."""
    if call.kind != "question":
        return f"Allow {call.tool_name} with {to_json_text(call.arguments)}?"
    question = call.arguments["question"]
    return question if isinstance(question, str) else to_json_text(question)


def bare_word(reply: str) -> str:
    """The reply without capitals, quotes or a full stop, so that "Approve." counts as "approve"."""
    return reply.strip().strip("\"'.!").casefold()


def typed_answer(reply: str, question: PendingCall) -> object:
    """The text as it is, if that fits the question's schema. Otherwise it may be JSON."""
    if Schema(question.parameters, what=question.tool_name).problems(reply):
        with suppress(ValueError):
            return from_json(reply)
    return reply


def passed_over(call: PendingCall) -> Decision:
    """The denial of a call whose user sent a new message in place of a decision."""
    return Decision(tool_call_id=call.tool_call_id, action="deny", reason="They moved on.")
