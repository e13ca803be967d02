"""What a user has spent."""

from datetime import timedelta
from typing import Annotated

from fastapi import Query

from ...core.pages import Page
from ...core.records import now
from ...store import usage
from ...store.usage import DailyUsage
from ..deps import Me, guarded_router

router = guarded_router("usage")


@router.get("/usage")
async def get_usage(me: Me, days: Annotated[int, Query(ge=1, le=1000)] = 30) -> Page[DailyUsage]:
    """Your tokens and runs by day (UTC), agent and model, oldest first. Members' runs count under their own agent."""
    async with me.runtime.database.read() as db:
        return Page[DailyUsage](data=await usage.report(db, me.owner, now().date() - timedelta(days=days - 1)))
