"""A caller's limit on the length of an answer, such as the `max_tokens` of OpenAI's API."""

from dataclasses import replace

from ...core.errors import ModelError
from ...core.models import ModelRequest, Reply
from ...tools import RunContext
from ..middleware import CallModel
from ..pipeline import Builtin
from .rework import stages


class OutputLimit(Builtin):
    """The caller knows nothing of the agent's model or steps, so the limit may shorten text but must break nothing."""

    async def wrap_model(self, ctx: RunContext, request: ModelRequest, call_next: CallModel) -> Reply:
        if self.execution.output or stages(self.agent):  # half of such an answer is of no use
            return await call_next(request)
        try:
            reply = await call_next(replace(request, max_output_tokens=self.execution.config.max_output_tokens))
            if not (reply.finish == "length" and reply.tool_calls):
                return reply
        except ModelError as error:
            # Reasoning may have used the limit up, or the provider may take none so low or so high.
            if error.code not in ("empty_reply", "provider_rejected", "context_overflow"):
                raise
        return await call_next(request)
