"""A pause as elicitations, and their answers as decisions."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ....core.encoding import from_json, to_json_text
from ....core.errors import Conflict, InvalidRequest, NotFound
from ....core.records import JsonObject, is_name
from ....core.runs import Decision, PendingCall
from ....service.runs import Continuation
from ....store.runs import StoredRun
from ...deps import Caller
from ..pauses import pause_id, prompt_for
from ..sent import as_object

ANSWER = "answer"
_NO_FIELDS = {"type": "object", "properties": {}}


def forms_for(stored: StoredRun, position: int) -> dict[str, JsonObject]:
    """The parameters of each elicitation, by the id of its call, or of the pause at that position."""
    if (pause := stored.run.pause) and not pause.pending:
        return {pause_id(position): {"message": f"{pause.reason}\nGo on?", "requestedSchema": _NO_FIELDS}}
    return {
        call.tool_call_id: {"message": prompt_for(call), "requestedSchema": _fields(call)}
        for call in stored.undecided
        if call.kind != "client_tool" and not call.by
    }


def _is_field(schema: Any) -> bool:
    """A form has only plain values, and choices among strings."""
    kind, items = as_object(schema).get("type"), as_object(as_object(schema).get("items"))
    return kind in ("string", "number", "integer", "boolean") or (kind == "array" and "enum" in items)


def _is_form(schema: JsonObject) -> bool:
    fields = as_object(schema.get("properties"))
    return bool(fields) and all(map(_is_field, fields.values()))


def _fields(call: PendingCall) -> JsonObject:
    if call.kind == "approval":
        return _NO_FIELDS
    schema = call.parameters
    if _is_form(schema):
        return {"type": "object", "properties": schema["properties"], "required": schema.get("required", [])}
    if not _is_field(schema):
        schema = {"type": "string", **({"description": f"JSON that fits {to_json_text(schema)}"} if schema else {})}
    return {"type": "object", "properties": {ANSWER: schema}, "required": [ANSWER]}


def _decision(call: PendingCall, result: JsonObject) -> Decision:
    """Only an accepted form approves. One that was dismissed, or that the client could not show, denies."""
    if result.get("action") != "accept":
        return Decision(tool_call_id=call.tool_call_id, action="deny")
    if call.kind == "approval":
        return Decision(tool_call_id=call.tool_call_id, action="approve")
    content = as_object(result.get("content"))
    output = content if _is_form(call.parameters) else content.get(ANSWER)
    if call.parameters and isinstance(output, str) and not _is_field(call.parameters):
        with suppress(ValueError):
            output = from_json(output)
    return Decision(tool_call_id=call.tool_call_id, action="result", output=output)


async def apply(me: Caller, stored: StoredRun, results: Mapping[str, JsonObject]) -> None:
    """Answers that nothing waits for any more are passed over, so a request may be sent again."""
    runs, run = me.runtime.runs, stored.run
    position, _ = await me.runtime.feed.head(run.id)
    answered = forms_for(stored, position).keys() & results.keys()
    decisions = [_decision(c, results[c.tool_call_id]) for c in stored.undecided if c.tool_call_id in answered]
    with suppress(Conflict):  # another request came first
        if decisions or any(results[name].get("action") == "accept" for name in answered):
            await runs.resume(me.principal, run.id, Continuation(decisions))
        elif answered:
            await runs.cancel(me.owner, run.id)


def request_id(run_id: str, form: str) -> str:
    return f"{run_id}/{form}"


async def apply_response(me: Caller, request_id: str, result: JsonObject) -> None:
    """An older client's answer, which comes as a request of its own."""
    run_id, _, form = request_id.partition("/")
    if not is_name(run_id):
        return
    with suppress(NotFound):
        stored = await me.runtime.runs.get(me.owner, run_id)
        try:
            await apply(me, stored, {form: result})
        except InvalidRequest as error:  # the call that waits elsewhere could not learn of this, and would wait on
            denial = Decision(tool_call_id=form, action="deny", reason=error.detail)
            await me.runtime.runs.resume(me.principal, run_id, Continuation([denial]))
