"""Prometheus's view of this process."""

import asyncio
import math

from fastapi import Request
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from ...core.errors import Forbidden, Unavailable
from ...telemetry import metrics as measures
from ..deps import Me, guarded_router, service_of
from .health import PROBE_SECONDS

router = guarded_router("health")


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(request: Request, me: Me) -> PlainTextResponse:
    """With authentication on, this takes a service key."""
    access = service_of(request).access
    if access.is_on and not access.has_service_key(request):
        raise Forbidden("Metrics take a service key (TREADLE_API_KEYS).", code="service_key_required")
    measures.active_runs.set(len(me.runtime.worker.journals))
    measures.tasks.set(len(asyncio.all_tasks()))
    try:
        measures.queued_runs.set(await asyncio.wait_for(me.runtime.runs.count_queued(), PROBE_SECONDS))
    except (Unavailable, TimeoutError):  # the other figures matter most just then
        measures.queued_runs.set(math.nan)
    return PlainTextResponse(generate_latest(measures.registry), media_type=CONTENT_TYPE_LATEST)
