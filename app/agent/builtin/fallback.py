"""`fallback_models`: the next one takes over when a model fails or refuses."""

import logging
from dataclasses import replace

from ...core.errors import ModelError
from ...core.models import ModelRequest, Reply
from ...providers import resolve_model
from ...tools import RunContext
from ..middleware import CallModel
from ..pipeline import Builtin

log = logging.getLogger("treadle.agent")


class Fallback(Builtin):
    async def wrap_model(self, ctx: RunContext, request: ModelRequest, call_next: CallModel) -> Reply:
        *models, last = self.execution.model, *map(resolve_model, self.agent.fallback_models)
        for model in models:
            try:
                reply = await call_next(replace(request, model=model))
                if reply.finish != "refusal":
                    return reply
                log.warning("Model %s refused, so the next one takes over.", model.name)
            except ModelError as error:
                log.warning("Model %s failed with %s, so the next one takes over.", model.name, error.code)
        return await call_next(replace(request, model=last))
