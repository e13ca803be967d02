"""What becomes of a new message when its thread has a run already. Every way into the service goes by this."""

from collections.abc import Sequence
from typing import Any

from ..core.errors import Conflict, InvalidRequest, TooMany
from ..core.messages import Message
from ..core.runs import InboxItem, RunOptions, RunState
from ..store import inbox, runs, threads
from ..store.database import Session
from ..store.runs import StoredRun
from ..store.threads import StoredThread

MAX_UNREAD = MAX_IN_LINE = 100


def busy(run_id: str, advice: str = "Wait for it, continue or cancel it, or set on_conflict.") -> Conflict:
    return Conflict(f"Run {run_id} has the thread. {advice}", code="thread_busy", active_run_id=run_id)


async def enqueue(
    db: Session, stored: StoredThread, state: RunState, items: Sequence[InboxItem], **columns: Any
) -> None:
    """Add a turn to a locked thread's line. It reads `items` when it starts, at once if the thread is free."""
    thread = stored.thread
    thread.active_run_id = thread.active_run_id or state.run.id
    # Ids would not do for the order, since replicas' clocks differ.
    stored.last_place, stored.run_count = stored.last_place + 1, stored.run_count + 1
    await threads.update(db, stored)
    await runs.insert(db, state, stored.uid, stored.owner, place=stored.last_place, number=stored.run_count, **columns)
    await inbox.post(db, state.run.id, 0, items)
    if thread.active_run_id == state.run.id:
        await db.notify("runs")


async def check_line(db: Session, stored: StoredThread) -> None:
    if stored.last_place >= MAX_IN_LINE and await runs.count_in_line(db, stored.uid) >= MAX_IN_LINE:
        raise TooMany(f"The thread has {MAX_IN_LINE} runs in line.", code="queue_full", retry_after=1)


async def steer(db: Session, active: StoredRun, asked: RunState, items: Sequence[InboxItem]) -> None:
    """Hand a message to the active run. That run keeps its agent and options, so a request for others is refused."""
    run, config = active.run, active.state.config
    if config.is_workflow:
        raise InvalidRequest(
            f"Run {run.id} is a workflow, which reads no messages. Enqueue this one, or send a signal."
        )
    differing = [name for name in RunOptions.model_fields if asked.config[name] not in (None, [], config[name])]
    differing += ["agent"] * (asked.run.agent != run.agent) + ["metadata"] * (
        asked.run.metadata not in ({}, run.metadata)
    )
    if differing:
        detail = f"{differing[0]}: a steering message joins run {run.id}, which was started with another. Enqueue it."
        raise InvalidRequest(detail, code="steer_mismatch")
    if active.inbox_count - active.state.progress.inbox_read >= MAX_UNREAD:
        raise TooMany(f"The run has {MAX_UNREAD} messages still to read.", code="queue_full", retry_after=1)
    await inbox.post(db, active.root_id, active.inbox_count, items)


async def interrupt(db: Session, stored: StoredThread) -> list[InboxItem]:
    """Cancel every turn of the thread. Returns the messages of those in line, which the thread does not have yet."""
    unheard: list[InboxItem] = []
    for earlier in await runs.lock_unfinished(db, stored.uid, "turn"):
        if not earlier.cancel_requested:
            await runs.request_cancel(db, earlier)
            if earlier.root_id != stored.thread.active_run_id:
                unheard += await inbox.read(db, earlier.root_id)
    return unheard


async def pass_on_results(db: Session, stored: StoredThread, cancelled: StoredRun) -> None:
    """A turn that is cancelled in line takes its user's message with it. A task's result goes to the active run."""
    active_id = stored.thread.active_run_id
    if cancelled.cancel_requested or not active_id or active_id == cancelled.root_id:
        return
    items = await inbox.read(db, cancelled.root_id)
    if results := [item for item in items if isinstance(item, Message) and item.role == "task"]:
        active = await runs.get(db, stored.owner, active_id, lock=True)
        await inbox.post(db, active_id, active.inbox_count, results)


def gives_way_to_chat(active: StoredRun) -> bool:
    """In a protocol that has no `on_conflict`, a new message replaces an answer under way, but never a long wait."""
    return active.run.status != "waiting"


def gives_way_to_program(active: StoredRun, *, is_unclaimed: bool) -> bool:
    """A Python program ends only a run that has handed the turn back, or that another such program has left."""
    is_left = is_unclaimed and active.in_process and active.run.status != "waiting"
    return not active.undecided and (active.run.status == "paused" or is_left)
