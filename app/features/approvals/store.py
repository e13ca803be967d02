"""The approvals' rows."""

from collections.abc import Sequence
from datetime import datetime
from functools import cache
from typing import Literal

from pydantic import Field
from sqlalchemy import bindparam, select, tuple_

from ...core.clock import clock
from ...core.encoding import from_json, to_json_text
from ...core.identity import TENANT_SEPARATOR, Principal, tenant_of, user_of
from ...core.messages import Verdict
from ...core.records import JsonObject, Record
from ...core.runs import PendingCall, StoredDecision
from ...durable.journal import Claim
from ...store.database import Row, Session
from ...store.sql import Statement, in_tenant, micros, moment, one_of, tenant_range, upsert
from .tables import approvals

Status = Literal["pending", "approved", "denied", "expired", "cancelled"]


class ApprovalRequest(Record):
    """A call that waits for someone with a role. It shows the call, and nothing of its thread."""

    tool_call_id: str
    tool_name: str
    arguments: JsonObject
    kind: Literal["approval", "question"]
    parameters: JsonObject = Field(description="The JSON Schema of edited arguments, or of a question's answer.")
    editable: bool
    role: str
    agent: str
    user_id: str | None = Field(description="Who asked.")
    tenant: str | None
    status: Status
    decision: Verdict | None
    created_at: datetime
    expires_at: datetime | None


_row = approvals.c
_PUT = upsert(approvals, replace=["status", "created_at", "body", "decision"])
_OF_RUN = _row.run_id == bindparam("of_run")
_OPEN_OF_RUN = select(approvals).where(_OF_RUN, _row.status == "pending")
_BY_KEY = _OF_RUN, _row.tool_call_id == bindparam("of_call"), _row.role == bindparam("of_role")
_GET, _UPDATE = select(approvals).where(*_BY_KEY), approvals.update().where(*_BY_KEY)
_OF_CALL = select(approvals).where(_row.tool_call_id == bindparam("of_call")).order_by(_row.created_at.desc())


def load(row: Row) -> ApprovalRequest:
    body = from_json(row.body)
    call = PendingCall.model_validate(body["call"])
    return ApprovalRequest(
        **{name: call[name] for name in ("tool_call_id", "tool_name", "arguments", "kind", "parameters", "editable")},
        role=row.role,
        agent=body["agent"],
        user_id=user_of(row.owner),
        tenant=tenant_of(row.owner),
        status=row.status,
        decision=Verdict.model_validate_json(row.decision) if row.decision else None,
        created_at=moment(row.created_at),
        expires_at=call.expires_at,
    )


async def find(db: Session, run_id: str, call: PendingCall) -> Row | None:
    return await db.first(_GET, of_run=run_id, of_call=call.tool_call_id, of_role=call.by)


async def open_(db: Session, claim: Claim, call: PendingCall) -> ApprovalRequest:
    run = claim.root.run
    which = {"run_id": run.id, "tool_call_id": call.tool_call_id, "role": call.by}
    whose = {"owner": claim.owner, "thread_uid": claim.thread_uid}
    body = to_json_text({"agent": run.agent, "call": call})
    await db.run(_PUT, **which, **whose, status="pending", created_at=micros(), body=body, decision=None)
    return load(await find(db, run.id, call))


async def close_others(db: Session, run_id: str, calls: Sequence[PendingCall]) -> list[PendingCall]:
    """Close the run's open approvals but for these. Returns those of them that are not open yet."""
    wanted = {(call.tool_call_id, call.by): call for call in calls}
    for row in await db.all(_OPEN_OF_RUN, of_run=run_id):
        if not wanted.pop((row.tool_call_id, row.role), None):
            expires_at = load(row).expires_at
            await close(db, row, "expired" if expires_at and expires_at <= clock.now() else "cancelled")
    return list(wanted.values())


async def close(db: Session, row: Row, status: Status, decision: StoredDecision | None = None) -> None:
    verdict = decision.model_dump_json(include=set(Verdict.model_fields)) if decision else None
    await db.run(
        _UPDATE, of_run=row.run_id, of_call=row.tool_call_id, of_role=row.role, status=status, decision=verdict
    )


async def of_call(db: Session, tool_call_id: str) -> list[Row]:
    """Newest first."""
    return await db.all(_OF_CALL, of_call=tool_call_id)


@cache
def _page(has_tenant: bool) -> Statement:
    after = tuple_(_row.created_at, _row.tool_call_id) > tuple_(
        bindparam("after_at", type_=_row.created_at.type), bindparam("after_call", type_=_row.tool_call_id.type)
    )
    found = select(approvals).where(_row.status == bindparam("of_status"), _row.owner != bindparam("own"), after)
    found = found.order_by(_row.created_at, _row.tool_call_id).limit(bindparam("limit"))
    return lambda dialect: found.where(
        one_of(dialect, _row.role, "roles"),
        in_tenant(dialect, _row.owner) if has_tenant else _row.owner.not_like(bindparam("any_tenant")),
    )


async def page(db: Session, decider: Principal, status: Status, after: tuple[int, str], limit: int) -> list[Row]:
    """For the decider's roles, in their tenant, and asked by others. Oldest first."""
    tenant = tenant_range(decider.tenant) if decider.tenant else {"any_tenant": f"%{TENANT_SEPARATOR}%"}
    whose = {"roles": list(decider.roles), "own": decider.owner, **tenant}
    return await db.all(
        _page(bool(decider.tenant)), **whose, of_status=status, after_at=after[0], after_call=after[1], limit=limit
    )
