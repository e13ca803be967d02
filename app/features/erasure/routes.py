"""Erasure over HTTP."""

import asyncio
from typing import Annotated, Any

from fastapi import Query, Response

from ...api.deps import Caller, Operator, guarded_router
from ...core.errors import Forbidden
from . import Erasure

router = guarded_router("admin")

WAIT_SECONDS = 25  # less than proxies commonly allow
_ANSWERS: dict[int | str, dict[str, Any]] = {
    202: {"description": "It is not done yet, and goes on by itself. Ask again until the answer is 204."}
}


@router.delete("/admin/users/{user_id:path}", status_code=204, responses=_ANSWERS)
async def erase_user(
    user_id: str, me: Operator, tenant: Annotated[str | None, Query(description="The user's, if they have one.")] = None
) -> Response:
    """Removes all that is the user's, for good. Totals of usage stay, with no name."""
    return await _erase(me, user_id, tenant)


@router.delete("/admin/tenants/{tenant:path}", status_code=204, responses=_ANSWERS)
async def erase_tenant(tenant: str, me: Operator) -> Response:
    """Removes all that is the tenant's or one of its users', for good. Totals of usage stay, with no name."""
    return await _erase(me, None, tenant)


async def _erase(me: Caller, user_id: str | None, tenant: str | None) -> Response:
    if not me.is_trusted or me.principal.id is not None:  # nothing undoes it, so no role is enough
        raise Forbidden("Erasure takes a service key that acts for no user.", code="service_key_required")
    erasure = me.runtime.feature(Erasure)
    erasure_id = await erasure.begin(user_id, me.tenant_filter(tenant))
    try:
        await asyncio.wait_for(erasure.wait(erasure_id), WAIT_SECONDS)
    except TimeoutError:
        return Response(status_code=202)
    return Response(status_code=204)
