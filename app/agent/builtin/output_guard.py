"""`on_output` for a finished reply. `guarded_stream` is its counterpart while the reply arrives."""

from dataclasses import replace

from ...core.encoding import clean_text
from ...core.models import ModelRequest, Reply
from ...tools import RunContext
from .. import tool_names
from ..execution import AgentExecution
from ..hooks import guard_strings
from ..middleware import CallModel
from ..pipeline import Builtin


class OutputGuard(Builtin):
    """It stands outside the users' middleware, so it also sees text that they have written or changed."""

    wraps_any_request = True

    def __init__(self, execution: AgentExecution) -> None:
        super().__init__(execution)
        self._guarded: set[str] = {""}  # what the guards have returned, which is not passed through them twice

    async def wrap_model(self, ctx: RunContext, request: ModelRequest, call_next: CallModel) -> Reply:
        self._guarded = {""}
        # Users' middleware gets copies, since these messages are the run's transcript.
        if any(not isinstance(each, Builtin) for each in self.execution.pipeline.having("wrap_model")):
            request = replace(
                request, messages=[each.model_copy() for each in request.messages], tools=[*request.tools]
            )
        return await self.on_answer(ctx, await call_next(request))

    async def on_answer(self, ctx: RunContext, answer: Reply) -> Reply:
        if answer.text == self.progress.final_answer:  # the arguments that it came from were guarded
            return answer
        guarded = replace(answer, text=await self._text(answer.text), reasoning=await self._text(answer.reasoning))
        guarded.tool_calls = [
            call.model_copy(update={"arguments": await guard_strings(call.arguments, self._text)})
            if call.name in (tool_names.ANSWER, tool_names.TERMINATE)  # their arguments become the answer
            else call
            for call in answer.tool_calls
        ]
        guarded.sources = [
            source.model_copy(update={"quote": await self._text(source.quote)}) if source.quote else source
            for source in answer.sources
        ]
        # The provider's own record of a reply holds the text as it was.
        return guarded if guarded == answer else replace(guarded, replay=None)

    async def _text(self, text: str) -> str:
        if text not in self._guarded:
            text = clean_text(await self.execution.pipeline.outward("on_output", self.execution.ctx, text))
            self._guarded.add(text)
        return text
