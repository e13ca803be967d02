"""Who is signed in, so that the console can say so, offer only what they may use, and notice a change of user."""

from ...core.records import Record
from ..deps import Me, guarded_router, service_of

router = guarded_router("console")


class SignedIn(Record):
    user_id: str | None
    tenant: str | None
    roles: list[str]
    is_local: bool  # authentication is off
    is_trusted: bool
    is_operator: bool


@router.get("/console/me")
async def get_me(me: Me) -> SignedIn:
    return SignedIn(
        user_id=me.principal.id,
        tenant=me.principal.tenant,
        roles=list(me.principal.roles),
        is_local=not service_of(me.request).access.is_on,
        is_trusted=me.is_trusted,
        is_operator=me.is_operator,
    )
