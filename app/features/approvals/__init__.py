"""Approval by someone else: calls and questions that wait for a role."""

from ...core.clock import clock
from ...core.errors import Conflict, Forbidden, NotFound
from ...core.identity import Principal, tenant_of
from ...core.pages import Page, cursor_after, read_cursor
from ...core.runs import Decision, PendingCall, RunState
from ...durable.execution import Execution
from ...durable.journal import Claim, Journal
from ...service import decisions
from ...service.feature import Feature
from ...service.sizes import check_text
from ...store import inbox, runs
from ...store.database import Row, Session
from ...store.writes import Effect
from ..webhooks import add_event
from . import store
from .store import ApprovalRequest, Status

__all__ = ["ApprovalRequest", "Approvals"]


class Approvals(Feature):
    def on_rest(self, execution: Execution, ending: RunState) -> Effect | None:
        if not ending.progress.has_asked_roles:
            return None
        claim, calls = execution.journal.claim, execution.waits_for_roles

        async def record(db: Session) -> None:
            for call in await store.close_others(db, claim.root.run.id, calls):
                await self._open(db, claim, call)

        return record

    def on_asking_role(self, journal: Journal, call: PendingCall) -> None:
        claim, run_id = journal.claim, journal.claim.root.run.id

        async def record(db: Session) -> None:
            if not await store.find(db, run_id, call):  # or it is open already, or has just been decided
                await runs.set_undecided(db, run_id, [*(await runs.get(db, claim.owner, run_id)).undecided, call])
                await self._open(db, claim, call)

        claim.root.progress.has_asked_roles = True
        journal.also_store(record, starts_runs=True)

    async def _open(self, db: Session, claim: Claim, call: PendingCall) -> None:
        data = {"approval": await store.open_(db, claim, call)}
        await add_event(self.runtime, db, "approval.requested", data, owner=claim.owner, thread=claim.thread_uid)

    async def waiting_for(
        self, decider: Principal, status: Status, limit: int, cursor: str | None
    ) -> Page[ApprovalRequest]:
        seen = read_cursor(cursor, r"([0-9]{1,18})\.([\w-]{1,255})")
        if not (decider.id and decider.roles):
            return Page(data=[])
        async with self.runtime.database.read() as db:
            rows = await store.page(db, decider, status, (int(seen[1]), seen[2]) if seen else (0, ""), limit + 1)
        next_cursor = cursor_after(rows, limit, lambda row: f"{row.created_at}.{row.tool_call_id}")
        return Page(data=list(map(store.load, rows[:limit])), next_cursor=next_cursor)

    async def decide(self, decider: Principal, decision: Decision, *, is_trusted: bool) -> ApprovalRequest:
        """The run's row is locked, so of two deciders at once only one is heard."""
        check_text(self.runtime.settings, "The decision", decision)
        if decision.reason:
            decision = await self._guarded(decider, decision)
        async with self.runtime.database.transaction() as db:
            row = await _theirs(db, decider, decision.tool_call_id)
            stored = await runs.get(db, row.owner, row.run_id, lock=True)
            call = next((c for c in stored.undecided if (c.tool_call_id, c.by) == (row.tool_call_id, row.role)), None)
            if not call or (call.expires_at and call.expires_at <= clock.now()):
                raise _closed(store.load(await _theirs(db, decider, row.tool_call_id)))
            (accepted,), undecided = await decisions.accept(
                db, stored, [decision], decider.id, is_trusted=is_trusted, role=row.role
            )
            accepted.is_guarded = stored.run.agent in self.runtime.agents
            await inbox.post(db, stored.root_id, stored.inbox_count, [accepted])
            await runs.set_undecided(db, stored.root_id, undecided)
            await runs.wake(db, stored)
            await store.close(db, row, "denied" if decision.action == "deny" else "approved", accepted)
            decided = store.load(await _theirs(db, decider, row.tool_call_id))
        self.runtime.worker.look_for_runs()
        return decided

    async def _guarded(self, decider: Principal, decision: Decision) -> Decision:
        """Its reason reaches the asker's thread and model, so it passes the guards of the asker's agent."""
        async with self.runtime.database.read() as db:
            row = await _theirs(db, decider, decision.tool_call_id)
            stored = await runs.get(db, row.owner, row.run_id)
        agent = self.runtime.agents.get(stored.run.agent)
        return (await self.runtime.runs.inputs.reasons(agent, stored.state, [decision]))[0]


async def _theirs(db: Session, decider: Principal, call_id: str) -> Row:
    rows = await store.of_call(db, call_id)
    if any(row.owner == decider.owner for row in rows):
        raise Forbidden("You asked for this call, so someone else must decide on it.", code="own_approval")
    for row in rows:
        if decider.id and row.role in decider.roles and tenant_of(row.owner) == decider.tenant:
            return row
    raise NotFound.of("approval", call_id)


def _closed(request: ApprovalRequest) -> Conflict:
    if request.decision:
        return Conflict(f"Call {request.tool_call_id} is already decided.", code="already_decided")
    return Conflict(f"Call {request.tool_call_id} has expired, or its run was cancelled.", code="approval_closed")
