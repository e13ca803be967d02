"""The log of deliveries, for operators."""

from typing import Annotated

from fastapi import Query

from ...api.bodies import ObjectId
from ...api.deps import Cursor, Limit, Operator, guarded_router
from ...api.problems import documented
from ...core.errors import Conflict, NotFound
from ...core.identity import owner_of
from ...core.pages import Page, cursor_after, read_id_cursor
from . import deliveries
from .deliveries import DeliveryStatus, WebhookDelivery
from .feature import Webhooks

router = guarded_router("webhooks")

Filter = Annotated[ObjectId | None, Query()]


@router.get("/admin/webhooks/deliveries")
async def list_webhook_deliveries(
    me: Operator,
    limit: Limit = 50,
    cursor: Cursor = None,
    status: DeliveryStatus | None = None,
    webhook: Filter = None,
    type: Filter = None,
    run_id: Filter = None,
    tenant: Filter = None,
) -> Page[WebhookDelivery]:
    """Newest first."""
    before, filters = read_id_cursor(cursor), {"status": status, "webhook": webhook, "type": type}
    async with me.runtime.database.read() as db:
        found = await deliveries.newest(db, limit + 1, before, me.tenant_filter(tenant), run_id=run_id, **filters)
    return Page[WebhookDelivery](data=found[:limit], next_cursor=cursor_after(found, limit, lambda each: each.id))


@router.get("/admin/webhooks/deliveries/{delivery_id}")
async def get_webhook_delivery(delivery_id: str, me: Operator) -> WebhookDelivery:
    async with me.runtime.database.read() as db:
        delivery = deliveries.load(await deliveries.get(db, delivery_id))
    if not me.oversees(owner_of(delivery.user_id, delivery.tenant)):
        raise NotFound.of("delivery", delivery_id)
    return delivery


@router.post("/admin/webhooks/deliveries/{delivery_id}/resend", status_code=202, responses=documented(Conflict))
async def resend_webhook_delivery(delivery_id: str, me: Operator) -> WebhookDelivery:
    """Sends it now, under the same id, with a whole new round of retries."""
    await get_webhook_delivery(delivery_id, me)
    return await me.runtime.feature(Webhooks).resend(delivery_id)
