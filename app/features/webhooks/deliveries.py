"""Reading and writing the log of deliveries."""

from datetime import datetime
from functools import cache
from typing import Any, Literal

from pydantic import Field
from sqlalchemy import bindparam, select

from ...core.encoding import from_json
from ...core.errors import NotFound
from ...core.identity import tenant_of, user_of
from ...core.records import JsonObject, Record
from ...store.database import Row, Session
from ...store.sql import Statement, in_tenant, moment, tenant_range
from .endpoint import WebhookAttempt
from .tables import deliveries

DeliveryStatus = Literal["pending", "delivered", "failed"]


class WebhookDelivery(Record):
    """One event, on its way to one webhook."""

    id: str = Field(description="The `webhook-id` of every attempt.")
    webhook: str = Field(description="The webhook's name.")
    type: str
    run_id: str | None
    user_id: str | None
    tenant: str | None
    status: DeliveryStatus
    attempts: list[WebhookAttempt] = Field(description="Oldest first.")
    next_attempt_at: datetime | None
    created_at: datetime
    event: JsonObject | None = Field(default=None, description="What is sent. Null in a list.")


_BY_ID = deliveries.c.id == bindparam("delivery_id")
INSERT = deliveries.insert()
UPDATE = deliveries.update().where(_BY_ID)
_GET = select(deliveries).where(_BY_ID)
_WITHOUT_BODY = select(*(column for column in deliveries.c if column.name != "body"))
_LOCK = _WITHOUT_BODY.where(_BY_ID).with_for_update()
_DELETE = deliveries.delete().where(_BY_ID)
_EXPIRED = select(deliveries.c.id).where(deliveries.c.ended_at < bindparam("before"))
_EXPIRED = _EXPIRED.limit(bindparam("limit")).with_for_update(skip_locked=True)


def load(row: Row) -> WebhookDelivery:
    return WebhookDelivery(
        id=row.id,
        webhook=row.webhook,
        type=row.type,
        run_id=row.run_id,
        user_id=user_of(row.owner),
        tenant=tenant_of(row.owner),
        status=row.status,
        attempts=from_json(row.attempts),
        next_attempt_at=moment(row.next_attempt_at) if row.next_attempt_at else None,
        created_at=moment(row.created_at),
        event=from_json(row.body) if hasattr(row, "body") else None,
    )


async def find(db: Session, delivery_id: str, *, lock: bool = False) -> Row | None:
    """With `lock`, the body is left out."""
    return await db.first(_LOCK if lock else _GET, delivery_id=delivery_id)


async def get(db: Session, delivery_id: str, *, lock: bool = False) -> Row:
    if row := await find(db, delivery_id, lock=lock):
        return row
    raise NotFound.of("delivery", delivery_id)


@cache
def _newest(of_tenant: bool, *filters: str) -> Statement:
    query = _WITHOUT_BODY.where(deliveries.c.id < bindparam("before"))
    query = query.where(*(deliveries.c[name] == bindparam(name) for name in filters))
    query = query.order_by(deliveries.c.id.desc()).limit(bindparam("limit"))
    return (lambda dialect: query.where(in_tenant(dialect, deliveries.c.owner))) if of_tenant else query


async def newest(db: Session, limit: int, before: str, tenant: str | None, **filters: Any) -> list[WebhookDelivery]:
    given = {name: value for name, value in filters.items() if value is not None}
    query, owners = _newest(bool(tenant), *given), tenant_range(tenant) if tenant else {}
    return list(map(load, await db.all(query, before=before, limit=limit, **given, **owners)))


async def expire(db: Session, before: int, limit: int) -> int:
    found = await db.all(_EXPIRED, before=before, limit=limit)
    await db.run_each(_DELETE, [{"delivery_id": row.id} for row in found])
    return len(found)
