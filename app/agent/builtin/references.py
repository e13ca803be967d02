"""`strict_dependency_mode`: an argument such as `{"$ref": 0, "path": "/id"}` stands for an earlier call's result."""

from collections.abc import Iterator, Sequence
from typing import Any

from ...core.errors import ToolError
from ...core.messages import ToolCall, last_exchange
from ...core.models import ModelRequest, Reply
from ...core.records import JsonObject
from ...tools import RunContext, ToolContext
from .. import wording
from ..execution import AgentExecution
from ..middleware import CallModel
from ..pipeline import Builtin
from ..tool_calls import NotYet


class References(Builtin):
    async def wrap_model(self, ctx: RunContext, request: ModelRequest, call_next: CallModel) -> Reply:
        return await call_next(request.instructed(wording.REFERENCES))

    async def check_call(self, ctx: ToolContext, call: ToolCall) -> ToolCall:
        execution = self.execution
        reply, _ = last_exchange(execution.messages)
        calls = reply.tool_calls if reply else []
        if fault := _fault_in_plan(calls):
            raise ToolError(fault)
        if isinstance(call.arguments, str) or call not in calls:  # an approver's own arguments are taken as they are
            return call
        if any(calls[reference["$ref"]] in execution.open_calls() for reference in _references(call.arguments)):
            raise NotYet
        try:
            return call.model_copy(update={"arguments": _resolve(execution, call.arguments)})
        except LookupError as error:
            raise ToolError(f"Not run: {error.args[0]}") from None


def _is_reference(value: Any) -> bool:
    return isinstance(value, dict) and "$ref" in value and value.keys() <= {"$ref", "path"}


def _references(arguments: Any) -> Iterator[JsonObject]:
    values = arguments.values() if isinstance(arguments, dict) else arguments if isinstance(arguments, list) else ()
    for value in values:
        yield from [value] if _is_reference(value) else _references(value)


def _fault_in_plan(calls: Sequence[ToolCall]) -> str | None:
    for number, call in enumerate(calls):
        for reference in _references(call.arguments):
            if type(reference["$ref"]) is not int or not 0 <= reference["$ref"] < number:
                return (
                    f"No call of this reply was run: in call {number}, $ref {reference['$ref']!r:.80} is not "
                    "the number of an earlier call. Plan again."
                )
    return None


def _resolve(execution: AgentExecution, arguments: JsonObject) -> JsonObject:
    """Raises `LookupError` if a call that it depends on failed, or its result has no such path."""
    reply, results = last_exchange(execution.messages)
    calls = reply.tool_calls if reply else []

    def filled(value: Any) -> Any:
        if _is_reference(value):
            result = results[calls[value["$ref"]].id]
            if result.is_error:
                raise LookupError(f"it depends on call {value['$ref']}, which failed.")
            if result.backstage and result.backstage.is_partial:
                raise LookupError(f"it depends on call {value['$ref']}, whose result could not be kept whole.")
            return _follow(result.result, str(value.get("path") or ""))
        if isinstance(value, dict):
            return {key: filled(item) for key, item in value.items()}
        return [filled(item) for item in value] if isinstance(value, list) else value

    return {name: filled(value) for name, value in arguments.items()}


def _follow(value: Any, pointer: str) -> Any:
    for part in pointer.removeprefix("/").split("/") if pointer else ():
        key = part.replace("~1", "/").replace("~0", "~")
        members = {str(index): item for index, item in enumerate(value)} if isinstance(value, list) else value
        if not isinstance(members, dict) or key not in members:
            raise LookupError(f"the result that it refers to has nothing at {pointer[:200]!r}.")
        value = members[key]
    return value
