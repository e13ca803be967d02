"""What a user has spent."""

from datetime import timedelta
from typing import Annotated

from fastapi import Query

from ...core.pages import Page, page_by_offset
from ...core.records import now
from ...store import usage
from ...store.usage import DailyUsage
from ..deps import Cursor, Me, guarded_router

router = guarded_router("usage")


@router.get("/usage")
async def get_usage(
    me: Me,
    days: Annotated[int, Query(ge=1, le=1000, description="Today, and the days before it.")] = 30,
    limit: Annotated[int | None, Query(ge=1, le=1000, description="By default all, so that sums are whole.")] = None,
    cursor: Cursor = None,
) -> Page[DailyUsage]:
    """Your tokens, cost and runs by day (UTC), agent and model, oldest first. Members count under their own agent."""
    async with me.runtime.database.read() as db:
        rows = await usage.report(db, me.owner, now().date() - timedelta(days=days - 1))
    shown, next_cursor = page_by_offset(rows, limit or len(rows), cursor)
    return Page[DailyUsage](data=shown, next_cursor=next_cursor)
