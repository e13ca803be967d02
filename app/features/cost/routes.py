"""What everyone has spent."""

from datetime import date, timedelta
from typing import Annotated, Literal

from fastapi import Query, Response

from ...api.deps import NameFilter, Operator, guarded_router
from ...core.encoding import to_json
from ...core.errors import InvalidRequest
from ...core.records import now
from .report import Group, UsageReport, as_csv, report

router = guarded_router("admin")

DEFAULT_DAYS = 30


@router.get(
    "/admin/usage",
    response_model=UsageReport,
    responses={200: {"content": {"text/csv": {"schema": {"type": "string"}}}}},
)
async def get_admin_usage(
    me: Operator,
    group_by: Annotated[
        list[Group] | None, Query(description="`day` by default. Repeat it to group by several.")
    ] = None,
    since: Annotated[date | None, Query(description="The first day (UTC). By default, 30 days are included.")] = None,
    until: Annotated[date | None, Query(description="The last day. By default, today.")] = None,
    tenant: NameFilter = None,
    agent: NameFilter = None,
    model: NameFilter = None,
    format: Annotated[Literal["json", "csv"] | None, Query(description="By default, as `Accept` asks.")] = None,
) -> Response:
    """Tokens, cost and runs. Members' runs count under their own agent."""
    groups: list[Group] = list(dict.fromkeys(group_by or ["day"]))
    until = until or now().date()
    since = since or until - min(timedelta(days=DEFAULT_DAYS - 1), until - date.min)
    if since > until:
        raise InvalidRequest(f"since is {since}, which is after until, {until}.")
    filters = {"tenant": me.tenant_filter(tenant), "agent": agent, "model": model}
    async with me.runtime.database.scan() as db:
        found = await report(db, groups, since, until, filters)
    if format == "csv" or (not format and me.request.headers.get("accept", "").startswith("text/csv")):
        download = {"Content-Disposition": f'attachment; filename="usage-{since}-{until}.csv"'}
        return Response(as_csv(found, groups), headers=download, media_type="text/csv")
    return Response(to_json(found), media_type="application/json")
