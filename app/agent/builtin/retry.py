"""Calling a model again after a failure that may pass."""

import asyncio
import logging
import random
import time
from datetime import timedelta

from ...core import events
from ...core.backoff import Backoff
from ...core.errors import ModelError
from ...core.models import Model, ModelRequest, Reply
from ...core.records import now
from ...providers import resolve_model
from ...tools import RunContext
from ..middleware import CallModel
from ..pipeline import Builtin

log = logging.getLogger("treadle.agent")

BACKOFF = Backoff(first=0.5, longest=30, jitter=0.5)
LONGEST_WAIT_BEFORE_FALLBACK = 60
RATE_LIMITED = "provider_rate_limited"

_closed_until: dict[object, float] = {}
"""When each endpoint that has limited our rate may be called again, by any run."""


class ModelRetry(Builtin):
    """A rate limit is waited out for up to `max_retry_seconds`. Any other failure gets `model_retries` more tries."""

    wraps_any_request = True

    async def wrap_model(self, ctx: RunContext, request: ModelRequest, call_next: CallModel) -> Reply:
        model = resolve_model(request.model or self.execution.model)
        attempts = failures = 0
        give_up_at = time.monotonic() + self.agent.max_retry_seconds
        if _closed_until or self.progress.retry_at:
            await self._wait_for_earlier_limit(model)
        while True:
            try:
                return await call_next(request)
            except ModelError as error:
                attempts += 1
                is_limit = error.code == RATE_LIMITED
                failures += not is_limit or self._has_fallback(model)
                wait = error.wait or BACKOFF.after(attempts)
                is_too_long = time.monotonic() + wait > give_up_at or (
                    wait > LONGEST_WAIT_BEFORE_FALLBACK and self._has_fallback(model)
                )
                if (
                    not error.retryable
                    or max(failures, 1) > self.agent.model_retries
                    or (is_too_long and (is_limit or error.wait))
                ):
                    raise
                if is_limit:
                    wait = _close(model, error.wait or BACKOFF.first, wait)
                log.info("Model %s failed with %s, and is tried again.", model.name, error.code)
                await self._wait(attempts + 1, error.code, wait)

    def _has_fallback(self, model: Model) -> bool:
        fallbacks = self.agent.fallback_models
        return bool(fallbacks) and model is not resolve_model(fallbacks[-1])

    async def _wait_for_earlier_limit(self, model: Model) -> None:
        """Wait out a rate limit that another run has met, or that this run met before it moved to this process."""
        for endpoint in [endpoint for endpoint, until in _closed_until.items() if until < time.monotonic()]:
            _closed_until.pop(endpoint, None)
        own = (self.progress.retry_at - now()).total_seconds() if self.progress.retry_at else 0
        self.progress.retry_at = None
        if (wait := max(own, _closed_until.get(model.endpoint, 0) - time.monotonic())) > 0:
            await self._wait(1, RATE_LIMITED, _spread(wait))

    async def _wait(self, attempt: int, reason: str, seconds: float) -> None:
        self.progress.retry_at = now() + timedelta(seconds=seconds)
        self.execution.save()
        self.execution.emit(events.LLMRetry(attempt=attempt, reason=reason, wait_seconds=round(seconds, 3)))
        await asyncio.sleep(seconds)
        self.progress.retry_at = None


def _close(model: Model, seconds: float, own_wait: float) -> float:
    """Keep every run off the model's endpoint for that long. Returns how long this one should wait."""
    until = _closed_until[model.endpoint] = max(_closed_until.get(model.endpoint, 0), time.monotonic() + seconds)
    return _spread(max(own_wait, until - time.monotonic()))


def _spread(seconds: float) -> float:
    """So that runs do not all come back in the same instant."""
    return seconds + random.uniform(0, min(seconds / 2, 1))
