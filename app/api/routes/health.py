"""Probes, which need no credentials."""

from typing import Literal

from fastapi import APIRouter, Request

from ...core.errors import Forbidden, Unavailable
from ...core.records import Record
from ..deps import service_of
from ..problems import documented

router = APIRouter(tags=["health"], responses=documented(Forbidden))


class Health(Record):
    status: Literal["ok"] = "ok"


@router.get("/health")
async def health() -> Health:
    """The process is alive."""
    return Health()


@router.get("/ready", responses=documented(Unavailable))
async def ready(request: Request) -> Health:
    """The process can take runs."""
    await service_of(request).runtime.check_ready()
    return Health()
