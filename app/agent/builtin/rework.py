"""`output_model` and `parser_model`: other models rework the answer, and the user sees only the last one's text."""

from dataclasses import replace
from functools import partial

from ...core.encoding import to_json_text
from ...core.models import Model, ModelRequest, Reply
from ...core.schemas import describe
from ...providers import resolve_model
from ...tools import RunContext
from .. import wording
from ..middleware import CallModel
from ..model_call import call_model
from ..pipeline import Builtin
from ..spec import AgentSpec
from .limits import spent_limit
from .pairing import synthetic_message


def stages(agent: AgentSpec) -> list[tuple[Model, str]]:
    """The models that rework an answer, each with its prompt."""
    pairs = [
        (agent.output_model, agent.output_model_prompt or wording.REFINE),
        (agent.parser_model, agent.parser_model_prompt or wording.PARSE),
    ]
    return [(resolve_model(model), prompt) for model, prompt in pairs if model]


class Rework(Builtin):
    async def wrap_model(self, ctx: RunContext, request: ModelRequest, call_next: CallModel) -> Reply:
        reply = await call_next(replace(request, stream=False))
        return replace(reply, text="") if reply.tool_calls and request.allow_tool_calls else reply

    async def on_answer(self, ctx: RunContext, answer: Reply) -> Reply:
        execution, all_stages = self.execution, stages(self.agent)
        # These requests are whole as they are, so they skip the middleware that builds a step's request.
        call = execution.pipeline.wrapped("wrap_model", ctx, partial(call_model, execution), any_request=True)
        for number, (model, prompt) in enumerate(all_stages, 1):
            if limit := spent_limit(execution):
                execution.cut_short = limit
                break
            answer = replace(await call(self._request(answer, model, prompt, number == len(all_stages))), replay=None)
        return answer

    def _request(self, draft: Reply, model: Model, prompt: str, is_last: bool) -> ModelRequest:
        output, history = self.execution.output, self.progress.retry_history
        if is_last and output:
            prompt += "\n\n" + wording.ANSWER_IN_JSON.format(schema=to_json_text(output.json))
            if history:
                prompt += f"\n\nAn earlier try did not: {describe(history[-1]['errors'])}"
        asked = "\n\n".join(question.content for question in self.execution.questions)
        message = synthetic_message(f"<request>\n{asked}\n</request>\n\n<draft>\n{draft.text}\n</draft>")
        return ModelRequest(prompt, [message], model=model, stream=is_last)
