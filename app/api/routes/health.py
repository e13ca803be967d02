"""Probes, which need no credentials."""

import asyncio
from contextlib import suppress
from typing import Literal

from fastapi import APIRouter, Request

from ...core.errors import Forbidden, Unavailable
from ...core.records import Record
from ..deps import service_of
from ..problems import documented

router = APIRouter(tags=["health"], responses=documented(Forbidden))

PROBE_SECONDS = 2


class Health(Record):
    status: Literal["ok"] = "ok"


@router.get("/health")
async def health() -> Health:
    """The process is alive."""
    return Health()


@router.get("/ready", responses=documented(Unavailable))
async def ready(request: Request) -> Health:
    """The process can take runs."""
    runtime = service_of(request).runtime
    if runtime.worker.stopping:
        raise Unavailable("This replica is stopping.", code="shutting_down")
    with suppress(TimeoutError):
        if await asyncio.wait_for(runtime.database.is_reachable(), PROBE_SECONDS):
            return Health()
    raise Unavailable("The database does not answer.", code="database_unavailable")
