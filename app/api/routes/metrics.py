"""Prometheus's view of this process, or of all the workers of its server."""

import asyncio
import math

from fastapi import Request
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from ...core.errors import Forbidden, Unavailable
from ...service.runtime import PROBE_SECONDS, Runtime
from ...telemetry import metrics as measures
from ...telemetry.shared_metrics import registry_to_scrape
from ..deps import Me, guarded_router, service_of

router = guarded_router("health")


def measure_load(*runtimes: Runtime) -> None:
    """Set the gauges that describe this process."""
    measures.active_runs.set(sum(len(runtime.worker.journals) for runtime in runtimes))
    measures.tasks.set(len(asyncio.all_tasks()))


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(request: Request, me: Me) -> PlainTextResponse:
    """With authentication on, this takes a service key."""
    access = service_of(request).access
    if access.is_on and not access.has_service_key(request):
        raise Forbidden("Metrics take a service key (TREADLE_API_KEYS).", code="service_key_required")
    measure_load(me.runtime)
    try:
        measures.queued_runs.set(await asyncio.wait_for(me.runtime.runs.count_queued(), PROBE_SECONDS))
    except (Unavailable, TimeoutError):  # the other figures matter most just then
        measures.queued_runs.set(math.nan)
    return PlainTextResponse(generate_latest(registry_to_scrape()), media_type=CONTENT_TYPE_LATEST)
