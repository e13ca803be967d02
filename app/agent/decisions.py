"""Waiting for a person's decision, for agents and workflows alike."""

from ..core.runs import Pause, PendingCall, Wait
from ..durable.execution import Execution
from ..durable.journal import Journal
from ..durable.program import Suspend
from ..store import runs


def suspension_for(call: PendingCall) -> Suspend:
    """A run is paused for its own caller, and waiting for anyone else."""
    if not call.by:
        return Suspend(Pause(reason=call.kind, pending=[call]), wake_at=call.expires_at)
    wait = Wait(reason="approval", name=call.tool_name, role=call.by, wake_at=call.expires_at)
    return Suspend(wait=wait, for_roles=[call])


def withdraw(journal: Journal, call_id: str) -> None:
    """Take no more decisions on a call, from the next commit on."""
    journal.also_store(lambda db: runs.stop_waiting_for(db, journal.claim.owner, journal.claim.root.run.id, call_id))


async def expire(execution: Execution, call_id: str) -> None:
    """A decision that was accepted before this is in the inbox afterwards."""
    withdraw(execution.journal, call_id)
    await execution.journal.commit()
