"""Sending a signal."""

from typing import Any

from ...api.deps import CHECKS_OWN_LINK, Key, Me, guarded_router
from ...api.links import SIGNATURE
from ...api.problems import documented
from ...core.errors import Conflict, Forbidden, NotFound, TooMany, Unauthorized
from ...core.identity import tenant_of, user_of
from ...core.records import Record
from ...store import runs
from . import Signals

router = guarded_router("runs")

_ANY_JSON: dict[str, Any] = {"requestBody": {"content": {"application/json": {"schema": {}}}}}


class SignalReceipt(Record):
    run_id: str
    name: str


@router.post(
    "/runs/{run_id}/signals/{name:path}",
    status_code=202,
    responses=documented(Conflict, TooMany),
    openapi_extra=CHECKS_OWN_LINK | _ANY_JSON,
)
async def send_signal(run_id: str, name: str, me: Me, key: Key = None) -> SignalReceipt:
    """Gives any JSON to a workflow's `wait_for`. It takes a service key, or the link from `ctx.signal_url`.

    It is safe to repeat. A key is needed only where one child after another waits under the same name.
    """
    signals, asker = me.runtime.feature(Signals), me.principal
    if (signature := me.request.query_params.get(SIGNATURE)) is not None:
        if not me.runtime.signal_links.is_genuine(signature, run_id, name):
            raise Unauthorized("This link's signature is wrong.", code="link_invalid")
    elif not me.is_trusted:
        raise Forbidden(
            "A signal takes a service key or its signed link, and no user's token.", code="signal_forbidden"
        )
    async with me.runtime.database.read() as db:
        owner = await runs.owner_of(db, run_id)
    # A key that acts for a user or a tenant reaches only theirs.
    is_theirs = owner is not None and asker.id in (None, user_of(owner))
    if owner is None or not (signature or (is_theirs and (asker.owner == "" or asker.tenant == tenant_of(owner)))):
        raise NotFound.of("run", run_id)
    await signals.send(owner, run_id, name, await me.request.json() if await me.request.body() else None, key)
    return SignalReceipt(run_id=run_id, name=name)
