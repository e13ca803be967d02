"""A run's answer: reworked by the output and parser models, then held to the output schema."""

import re
from typing import Any, Literal

from ..core.encoding import from_json, nests_deeper, to_json_text
from ..core.errors import StructuredOutputError
from ..core.messages import Message, ToolCall, Usage
from ..core.models import Finish, Model, ModelRequest, ToolSpec
from ..core.records import JsonObject
from ..core.runs import Retry, StopReason
from ..core.schemas import Schema, describe
from ..providers import resolve_model
from ..tools import ToolOutcome
from ..tools.outcome import MAX_NESTING
from . import limits, wording
from .actions import Action
from .execution import Execution
from .history import aside
from .model_call import call_model, show_whole

PREVIEW_CHARS = 500
_FENCE = re.compile(r"```[a-zA-Z]*+(.*)```", re.DOTALL)


def stages(ex: Execution) -> list[tuple[Model, str]]:
    """The models that rework an answer, each with its prompt."""
    agent = ex.agent
    pairs = [
        (agent.output_model, agent.output_model_prompt or wording.REFINE),
        (agent.parser_model, agent.parser_model_prompt or wording.PARSE),
    ]
    return [(resolve_model(model), prompt) for model, prompt in pairs if model]


def offers_answer_tool(ex: Execution) -> bool:
    return ex.output is not None and not stages(ex)


async def give_answer(ex: Execution, message: Message, finish: Finish, *, shown: bool) -> None:
    """Add the run's answer, and end the run unless the model must try again."""
    stop: StopReason | None = ex.progress.closing
    pipeline = stages(ex) if finish != "refusal" else []
    for number, (model, prompt) in enumerate(pipeline, 1):
        if limits.out_of_tokens(ex):
            stop = "token_limit"
            break
        shown = number == len(pipeline)
        message, finish = await _rework(ex, message, model, prompt, last=shown)
    if not shown:
        show_whole(ex, message)
    ex.progress.parting_words, ex.progress.content = None, message.content

    if ex.output and finish != "refusal" and (complaint := _validate_text(ex, ex.output, message.content)):
        message.ensure_backstage().follow_up = complaint
        ex.run.termination_reason = None
        ex.add(message)
        return
    ended: StopReason = "end_turn" if ex.run.termination_reason is None else "terminated"
    ex.run.stop_reason = finish if finish in ("length", "refusal") else stop or ended
    ex.add(message)


async def _rework(ex: Execution, draft: Message, model: Model, prompt: str, last: bool) -> tuple[Message, Finish]:
    if last and ex.output:
        prompt += "\n\n" + wording.ANSWER_IN_JSON.format(schema=to_json_text(ex.output.json))
        if ex.progress.retry_history:
            prompt += f"\n\nAn earlier try did not: {describe(ex.progress.retry_history[-1]['errors'])}"
    asked = "\n\n".join(task.content for task in ex.tasks)
    request = ModelRequest(prompt, [aside(f"<request>\n{asked}\n</request>\n\n<draft>\n{draft.content}\n</draft>")])

    async def compose(_model: Model, _media_floor: int) -> ModelRequest:
        return request

    message, finish = await call_model(ex, [model], compose, shown=last)
    message.tool_calls, message.backstage = [], None
    if message.metrics and draft.metrics:  # the draft is not stored, so its answer carries its cost
        message.metrics.usage = (message.metrics.usage or Usage()) + (draft.metrics.usage or Usage())
    return message, finish


def _validate_text(ex: Execution, schema: Schema, text: str) -> str | None:
    fenced = _FENCE.search(text)
    for candidate in [text, fenced[1]] if fenced else [text]:
        try:
            if nests_deeper(value := from_json(candidate), MAX_NESTING):
                raise ValueError(f"it nests more than {MAX_NESTING} levels")
        except ValueError as error:
            problem = {"path": "", "message": f"It is not JSON: {error}"}
        else:
            if problems := schema.problems(value):
                return _reject(ex, "validation_error", problems, text)
            ex.progress.structured_data, ex.progress.content = value, candidate.strip()
            return None
    return _reject(ex, "invalid_json", [problem], text)


def _reject(ex: Execution, kind: Literal["invalid_json", "validation_error"], problems: list[Any], text: str) -> str:
    history = ex.progress.retry_history
    history.append(
        Retry(attempt=len(history) + 1, error_type=kind, errors=problems, response_preview=text[:PREVIEW_CHARS])
    )
    ex.progress.rejected_answer = text
    return wording.WRONG_ANSWER.format(problems=describe(problems))


def check_retries(ex: Execution) -> None:
    history = ex.progress.retry_history
    if len(history) > ex.agent.retry_config.max_retries:
        errors = history[-1]["errors"]
        summary = f"The answer did not match the output schema in {len(history)} attempts: {describe(errors)}"
        raise StructuredOutputError(summary, errors, ex.progress.rejected_answer)


class Answer(Action):
    """The output tool. It is offered and never forced, since new models refuse a forced choice."""

    counts = False

    def __init__(self, schema: Schema) -> None:
        parameters, self._wrapped = schema.as_tool_parameters()
        self.spec, self._schema = (
            ToolSpec(wording.ANSWER, "Give your final answer. This ends your turn.", parameters),
            schema,
        )

    def malformed(self, ex: Execution, text: str) -> str:
        return _reject(ex, "invalid_json", [{"path": "", "message": "It is not a JSON object."}], text)

    def check(self, ex: Execution, arguments: JsonObject) -> str | None:
        value = self._value(arguments)
        problems = self._schema.problems(value)
        return _reject(ex, "validation_error", problems, to_json_text(value)) if problems else None

    def _value(self, arguments: JsonObject) -> Any:
        return arguments.get("value") if self._wrapped else arguments

    async def run(self, ex: Execution, call: ToolCall, arguments: JsonObject) -> ToolOutcome:
        ex.progress.parting_words = to_json_text(self._value(arguments))
        return ToolOutcome("Accepted.")


class Terminate(Action):
    counts = False
    spec = ToolSpec(
        wording.TERMINATE,
        "End the work, and report.",
        {
            "type": "object",
            "properties": {
                "reason": {"type": "string", "description": "Why the work ends."},
                "summary": {"type": "string", "description": "What was found. The user gets this as the answer."},
            },
            "required": ["reason", "summary"],
        },
    )

    async def run(self, ex: Execution, call: ToolCall, arguments: JsonObject) -> ToolOutcome:
        ex.run.termination_reason, ex.progress.parting_words = arguments["reason"], arguments["summary"]
        return ToolOutcome("Ended.")
