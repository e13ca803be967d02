"""Holding the answer to the output schema: by the provider where it can, and otherwise through a tool."""

import re
from dataclasses import replace
from typing import Any, Literal

from ...core.encoding import from_json, nests_deeper, to_json_text
from ...core.errors import RetryAgentRun, StructuredOutputError
from ...core.messages import ToolCall
from ...core.models import ModelRequest, Reply, ToolSpec
from ...core.records import JsonObject
from ...core.runs import Progress, Retry
from ...core.schemas import Schema, describe
from ...providers import resolve_model
from ...tools import RunContext, ToolContext, ToolOutcome
from ...tools.outcome import MAX_NESTING
from .. import tool_names, wording
from ..execution import AgentExecution
from ..middleware import CallModel
from ..own_tools import OwnTool
from ..pipeline import Builtin
from .pairing import synthetic_message
from .rework import stages

PREVIEW_CHARS = 500
_FENCE = re.compile(r"```[a-zA-Z]*+(.*)```", re.DOTALL)


class StructuredOutput(Builtin):
    def __init__(self, execution: AgentExecution) -> None:
        super().__init__(execution)
        assert execution.output
        self._schema = execution.output
        self.tools = [] if stages(self.agent) else [Answer(execution, self._schema)]  # or the last stage gives it

    async def wrap_model(self, ctx: RunContext, request: ModelRequest, call_next: CallModel) -> Reply:
        history = self.progress.retry_history
        if len(history) > self.agent.retry_config.max_retries:
            errors = history[-1]["errors"]
            summary = f"The answer did not match the output schema in {len(history)} attempts: {describe(errors)}"
            raise StructuredOutputError(summary, errors, self.progress.rejected_answer)
        return await call_next(self._asking_for_it(request) if self.tools else request)

    def _asking_for_it(self, request: ModelRequest) -> ModelRequest:
        model, schema = resolve_model(request.model or self.execution.model), self._schema.json
        others = [spec for spec in request.tools if spec.name != tool_names.ANSWER]
        if model.enforces(schema, with_tools=bool(others)) and not self.agent.autoresearch:
            return replace(request, tools=others, output_schema=schema)
        in_text = wording.ANSWER_IN_JSON.format(schema=to_json_text(schema))
        if not request.allow_tool_calls:
            *earlier, closing = request.messages
            request = replace(request, messages=[*earlier, synthetic_message(f"{closing.content} {in_text}")])
        return request.instructed(wording.USE_ANSWER_TOOL if self.agent.offers_tools_to(model) else in_text)

    async def on_answer(self, ctx: RunContext, answer: Reply) -> Reply:
        fenced = _FENCE.search(answer.text)
        for candidate in [answer.text, fenced[1]] if fenced else [answer.text]:
            try:
                if nests_deeper(value := from_json(candidate), MAX_NESTING):
                    raise ValueError(f"it nests more than {MAX_NESTING} levels")
            except ValueError as error:
                problem = {"path": "", "message": f"It is not JSON: {error}"}
            else:
                if problems := self._schema.problems(value):
                    raise RetryAgentRun(_reject(self.progress, "validation_error", problems, answer.text))
                self.progress.structured_data, self.progress.content = value, candidate.strip()
                return answer
        raise RetryAgentRun(_reject(self.progress, "invalid_json", [problem], answer.text))


def _reject(
    progress: Progress, kind: Literal["invalid_json", "validation_error"], problems: list[Any], text: str
) -> str:
    history = progress.retry_history
    history.append(
        Retry(attempt=len(history) + 1, error_type=kind, errors=problems, response_preview=text[:PREVIEW_CHARS])
    )
    progress.rejected_answer = text
    return wording.WRONG_ANSWER.format(problems=describe(problems))


class Answer(OwnTool):
    """The tool that takes the final answer. Its use is never forced, since new models refuse a forced choice."""

    is_internal, counts = True, False

    def __init__(self, execution: AgentExecution, schema: Schema) -> None:
        parameters, self._is_wrapped = schema.as_tool_parameters()
        super().__init__(
            execution, ToolSpec(tool_names.ANSWER, "Give your final answer. This ends your turn.", parameters)
        )
        self._schema = schema

    def malformed(self, text: str) -> str:
        problem = {"path": "", "message": "It is not a JSON object."}
        return _reject(self.execution.progress, "invalid_json", [problem], text)

    def check(self, arguments: JsonObject) -> str | None:
        value = self._value(arguments)
        problems = self._schema.problems(value)
        return _reject(self.execution.progress, "validation_error", problems, to_json_text(value)) if problems else None

    def _value(self, arguments: JsonObject) -> Any:
        return arguments.get("value") if self._is_wrapped else arguments

    async def run(self, ctx: ToolContext, call: ToolCall, arguments: JsonObject) -> ToolOutcome:
        self.execution.progress.final_answer = to_json_text(self._value(arguments))
        return ToolOutcome("Accepted.")
