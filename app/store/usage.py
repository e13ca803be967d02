"""Tokens and runs by user, day, agent and model."""

from datetime import date
from typing import Any

from pydantic import Field
from sqlalchemy import bindparam, func, select

from ..core.messages import Usage
from ..core.records import Record
from .database import Session
from .owned import Scope, Total
from .schema import owners, usage
from .sql import upsert


class DailyUsage(Record):
    day: date
    agent: str
    model: str
    runs: int = Field(description="Those whose first tokens were spent on this day and model.")
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int
    cached_tokens: int
    cache_write_tokens: int = 0
    reasoning_tokens: int


_TOKENS = [name for name in DailyUsage.model_fields if name.endswith("_tokens")]
_GROUPS = usage.c.day, usage.c.agent, usage.c.model
_SINCE = usage.c.owner == bindparam("owner"), usage.c.day >= bindparam("since")

ADD = upsert(usage, add=["runs", *_TOKENS])
_TOTAL = Total(select(func.sum(usage.c.total_tokens)).where(usage.c.day >= bindparam("since")), usage.c.owner)
_REPORT = (
    select(*_GROUPS, *(func.sum(usage.c[name]).label(name) for name in ["runs", *_TOKENS]))
    .where(*_SINCE)
    .group_by(*_GROUPS)
    .order_by(*_GROUPS)
)
_ADD_OWNER = upsert(owners)
_LOCK_OWNER = select(owners).where(owners.c.owner == bindparam("owner")).with_for_update()


def columns(owner: str, worker: str, day: date, agent: str, model: str, spent: Usage, runs: int) -> dict[str, Any]:
    key = {"owner": owner, "day": day.isoformat(), "agent": agent, "model": model[:255], "worker": worker}
    return key | {"runs": runs} | {name: spent[name] for name in _TOKENS}


async def tokens_since(db: Session, owner: str, since: date, scope: Scope) -> int:
    return await _TOTAL.of(db, owner, scope, since=since.isoformat())


async def report(db: Session, owner: str, since: date) -> list[DailyUsage]:
    return [DailyUsage(**row._asdict()) for row in await db.all(_REPORT, owner=owner, since=since.isoformat())]


async def lock_owner(db: Session, owner: str) -> None:
    """Make a user's requests take turns, on every replica, until this transaction ends."""
    if not await db.first(_LOCK_OWNER, owner=owner):
        await db.run(_ADD_OWNER, owner=owner)
        await db.first(_LOCK_OWNER, owner=owner)
