"""Tokens, cost and runs by user, day, agent and model."""

from datetime import date
from operator import attrgetter
from typing import Any

from pydantic import Field
from sqlalchemy import BigInteger, bindparam, cast, func, literal_column, select

from ..core.identity import tenant_of
from ..core.messages import USD_DIGITS, Usage
from ..core.records import Record
from .database import Row, Session
from .owned import Scope, Total
from .schema import owners, usage
from .sql import upsert

EMBEDDINGS = "treadle.embeddings"
"""In place of an agent's name. These tokens cost far less than a chat's, so the daily limit leaves them out."""


class Totals(Record):
    runs: int = Field(description="Those whose first tokens were spent on this day and model.")
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int
    cached_tokens: int
    cache_write_tokens: int = 0
    reasoning_tokens: int
    cost_usd: float | None = Field(default=None, description="Of the calls whose price is known. Null if none's is.")
    unpriced_tokens: int = Field(default=0, description="Those of `total_tokens` that `cost_usd` leaves out.")


class DailyUsage(Totals):
    day: date
    agent: str
    model: str


_TOKENS = [name for name in Totals.model_fields if name.endswith("_tokens") and name in usage.c]
_COUNTERS = ["runs", *_TOKENS, "priced_tokens", "cost_usd"]
SUMS = [
    *(cast(func.sum(usage.c[name]), BigInteger).label(name) for name in _COUNTERS[:-1]),
    func.sum(usage.c.cost_usd).label("cost_usd"),
]
"""The columns that `totals` takes."""

_counters_of = attrgetter(*_COUNTERS)
_GROUPS = usage.c.day, usage.c.agent, usage.c.model
_SINCE = usage.c.owner == bindparam("owner"), usage.c.day >= bindparam("since")

ADD = upsert(usage, add=_COUNTERS)
_TOKENS_SINCE = select(func.sum(usage.c.total_tokens)).where(usage.c.day >= bindparam("since"))
_TOTAL = Total(
    _TOKENS_SINCE.where(usage.c.agent != literal_column(f"'{EMBEDDINGS}'")), usage.c.owner, tenant=usage.c.tenant
)
_REPORT = select(*_GROUPS, *SUMS).where(*_SINCE).group_by(*_GROUPS).order_by(*_GROUPS)
_ADD_OWNER = upsert(owners)
_LOCK_OWNER = select(owners).where(owners.c.owner == bindparam("owner")).with_for_update()


def columns(
    owner: str, worker: str, day: date, agent: str, model: str, spent: Usage | Totals, runs: int
) -> dict[str, Any]:
    key = {"owner": owner, "day": day.isoformat(), "agent": agent, "model": model[:255], "worker": worker}
    priced = 0 if spent.cost_usd is None else spent.total_tokens - spent.unpriced_tokens
    cost = {"priced_tokens": priced, "cost_usd": spent.cost_usd or 0.0, "tenant": tenant_of(owner) or ""}
    return key | cost | {"runs": runs} | {name: spent[name] for name in _TOKENS}


def totals(row: Row) -> dict[str, Any]:
    """The fields of `Totals`."""
    *counts, priced_tokens, cost_usd = _counters_of(row)
    fields = dict(zip(_COUNTERS, counts, strict=False))
    fields["cost_usd"] = round(cost_usd, USD_DIGITS) if priced_tokens or cost_usd else None
    fields["unpriced_tokens"] = fields["total_tokens"] - priced_tokens
    return fields


def daily(row: Row) -> DailyUsage:
    return DailyUsage(day=row.day, agent=row.agent, model=row.model, **totals(row))


async def tokens_since(db: Session, owner: str, since: date, scope: Scope) -> int:
    return await _TOTAL.of(db, owner, scope, since=since.isoformat())


async def report(db: Session, owner: str, since: date) -> list[DailyUsage]:
    return [daily(row) for row in await db.all(_REPORT, owner=owner, since=since.isoformat())]


async def lock_owner(db: Session, owner: str) -> None:
    """Make a user's requests take turns, on every replica, until this transaction ends."""
    if not await db.first(_LOCK_OWNER, owner=owner):
        await db.run(_ADD_OWNER, owner=owner)
        await db.first(_LOCK_OWNER, owner=owner)
