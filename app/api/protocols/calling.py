"""What MCP and A2A share. Their callers send one message at a time, and want a run's outcome more than its events."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from ...agent.runnable import Runnable
from ...agent.spec import AgentSpec
from ...core import events
from ...core.encoding import shorten, to_json_text
from ...core.errors import Conflict, NotFound
from ...core.files import Attachment
from ...core.messages import Message, Source
from ...core.records import JsonObject, Record, is_name
from ...core.runs import SUSPENDED, Run
from ...service.admission import RunRequest
from ...store.runs import StoredRun
from ..deps import Caller
from ..large_bodies import release_body
from .replicas import dead_among
from .tasks import started_task

PAUSE_POLL_SECONDS = 0.3
MESSAGES_PER_READ = 1000
NEWS = {
    "tool_executing",
    "tool_progress",
    "llm_retry",
    "custom",
    "step_started",
    "execution_waiting",
}
"""The events that `news_in` has words for."""


async def start(me: Caller, request: RunRequest, *, joins_same: bool = False) -> Run:
    """On a busy thread the run takes its place in line. A paused run gives way, since its caller has moved on.

    With `joins_same`, a request for just what the thread's run is doing gets that run, if it has lost its first caller.
    """
    runs = me.runtime.runs
    try:
        run = await runs.start(me.principal, request)
    except Conflict as conflict:
        if not (active_id := conflict.extra.get("active_run_id")):
            raise
        stored = await runs.get(me.owner, active_id)
        run = active = stored.run
        if not (joins_same and _asks_for(request, active) and await _has_lost_its_caller(me, stored)):
            run = await runs.start(me.principal, replace(request, on_conflict="enqueue"))
            if active.status == "paused":
                await runs.cancel(me.owner, active.id)
    await release_body(me.request.scope)  # the response may not start until the run has ended
    return run


def _asks_for(request: RunRequest, run: Run) -> bool:
    if message := request.message:
        is_same = run.input == message.content and not (message.attachments or message.pending_files)
    else:
        is_same = run.input == request.input
    return is_same and run.agent == request.agent.name


async def _has_lost_its_caller(me: Caller, stored: StoredRun) -> bool:
    """A caller is told to come back when a run waits or moves, and is cut off when its replica dies."""
    if stored.run.status in SUSPENDED or stored.epoch > 1:
        return True
    return stored.run.status == "running" and (not stored.worker or bool(await dead_among(me, [stored.worker])))


async def turn_of(me: Caller, agent: str, run_id: str) -> StoredRun:
    """The caller's run, if it is a turn of that agent's."""
    if is_name(run_id):
        stored = await me.runtime.runs.get(me.owner, run_id)
        if (stored.run.agent, stored.run.kind, stored.root_id) == (agent, "turn", run_id):
            return stored
    raise NotFound.of("run", run_id[:80])


async def until_continued(me: Caller, run_id: str, position: int) -> None:
    """Until a run has left the pause at that position, through any replica; or until this one stops."""
    feed = me.runtime.feed
    while not feed.closed and await feed.head(run_id) == (position, True):
        await asyncio.sleep(PAUSE_POLL_SECONDS)


def description_of(agent: Runnable) -> str:
    return agent.description or (isinstance(agent, AgentSpec) and agent.purpose) or f"Ask {agent.name}."


def news_in(data: Record) -> str:
    """A line for someone who waits for the run."""
    match data:
        case events.ToolProgress():
            count = f"{data.progress:g}" + (f" of {data.total:g}" if data.total else "")
            return f"{data.tool_name}: {data.message or count}"
        case events.ToolActivity():
            return f"Calling {data.tool_name}"
        case events.StepStarted():
            return f"Step {data.name}"
        case events.ExecutionWaiting():
            return waiting_for(data.run)
        case events.Custom():
            return shorten(f"{data.name}: {to_json_text(data.data)}", 1000)
    return "Trying the model again"


def waiting_for(run: Run) -> str:
    if not run.wait:
        return "Waiting for its turn"
    until = f" until {run.wait.wake_at:%Y-%m-%d %H:%M:%S %Z}" if run.wait.wake_at else ""
    return f"Waiting for the {run.wait.reason} {run.wait.name!r}{until}"


@dataclass
class Outcome:
    """What a run has to show so far, less what its agent hides."""

    run: Run
    messages: list[Message]
    text: str
    data: Any

    @classmethod
    async def of(cls, me: Caller, stored: StoredRun) -> "Outcome":
        progress, own, cursor = stored.state.progress, list[Message](), None
        with suppress(NotFound):  # its thread was deleted just now
            while (page := await me.runtime.runs.messages(me.owner, stored.run.id, MESSAGES_PER_READ, cursor)).data:
                own += page.data
                if not (cursor := page.next_cursor):
                    break
        text = next((each.content for each in own if each.sequence == progress.content_sequence), progress.content)
        shown = [visible for each in own if (visible := each.for_clients())]
        return cls(stored.run, shown, text or "", progress.structured_data)

    @property
    def files(self) -> list[Attachment]:
        return [file for message in self.messages if message.role != "user" for file in message.attachments]

    @property
    def sources(self) -> list[Source]:
        replies = [message for message in self.messages if message.role == "assistant"]
        return replies[-1].sources if replies else []

    @property
    def tasks(self) -> list[JsonObject]:
        """The background tasks that it has started."""
        return [task for message in self.messages if (task := started_task(message))]
