"""An approver's inbox."""

from typing import Any, Literal

from pydantic import Field

from ...api.bodies import Body
from ...api.deps import Cursor, Limit, Me, guarded_router
from ...api.problems import documented
from ...core.errors import Conflict
from ...core.pages import Page
from ...core.records import JsonObject
from ...core.runs import Decision
from . import ApprovalRequest, Approvals
from .store import Status

router = guarded_router("approvals")


class ApprovalDecision(Body):
    action: Literal["approve", "deny", "result"]
    arguments: JsonObject | None = Field(default=None, description="With `approve`: run with these instead.")
    reason: str | None = None
    output: Any = Field(default=None, description="With `result`: the answer to a workflow's question.")


@router.get("/approvals")
async def list_approvals(
    me: Me, status: Status = "pending", limit: Limit = 50, cursor: Cursor = None
) -> Page[ApprovalRequest]:
    """The calls that others in your tenant have asked one of your roles to decide, oldest first."""
    return await me.runtime.feature(Approvals).waiting_for(me.principal, status, limit, cursor)


@router.post("/approvals/{tool_call_id}", responses=documented(Conflict))
async def decide_approval(tool_call_id: str, body: ApprovalDecision, me: Me) -> ApprovalRequest:
    """The outcome arrives in the thread of the user who asked."""
    decision = Decision(tool_call_id=tool_call_id, **dict(body))
    return await me.runtime.feature(Approvals).decide(me.principal, decision, is_trusted=me.is_trusted)
