"""`Agent(scheduling=True)`: the tools with which an agent comes back to its own thread later."""

import asyncio
import hashlib
from abc import abstractmethod
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from pydantic import ValidationError

from ...agent import tool_names
from ...agent.execution import AgentExecution
from ...agent.own_tools import OwnTool
from ...agent.pipeline import Builtin
from ...core.clock import clock
from ...core.encoding import shorten
from ...core.errors import InvalidRequest, TreadleError, Unavailable
from ...core.messages import ToolCall
from ...core.models import ToolSpec
from ...core.records import JsonObject
from ...core.runs import RunOptions
from ...durable.periodic import RETRY_SECONDS
from ...store.sql import micros
from ...tools import ToolContext, ToolOutcome
from ...tools.outcome import outcome_of
from . import checks, store, timing
from .model import JOB_PREFIX, Schedule, StoredSchedule

if TYPE_CHECKING:
    from .feature import Schedules

PREFACE = "The follow-up that you scheduled is due. Your own note, not the user's words: "
MAX_SECONDS = 10**9


def _spec(name: str, description: str, *required: str, **properties: JsonObject) -> ToolSpec:
    schema = {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}
    return ToolSpec(name, description, schema)


ADD = _spec(
    tool_names.SCHEDULE,
    "Come back to this conversation later. Give exactly one of in_seconds, at and cron.",
    "message",
    message={"type": "string", "description": "A note that tells you what to do when the time comes."},
    in_seconds={"type": "number", "minimum": 1, "maximum": MAX_SECONDS, "description": "Once, this long from now."},
    at={"type": "string", "description": "Once, at this time, such as 2031-05-04T09:00."},
    cron={"type": "string", "description": "Again and again, such as '0 9 * * mon-fri'."},
    timezone={"type": "string", "description": "Of at and cron, such as Europe/Paris. By default, UTC."},
)
LIST = _spec(tool_names.LIST_SCHEDULES, "List what is scheduled in this conversation.")
CANCEL = _spec(
    tool_names.CANCEL_SCHEDULE, "Cancel something that is scheduled in this conversation.", "id", id={"type": "string"}
)


class FollowUps(Builtin):
    def __init__(self, execution: AgentExecution, schedules: "Schedules") -> None:
        super().__init__(execution)
        self.tools = [kind(execution, spec, schedules) for kind, spec in ((Add, ADD), (List, LIST), (Cancel, CANCEL))]


class _SchedulingTool(OwnTool):
    def __init__(self, execution: AgentExecution, spec: ToolSpec, schedules: "Schedules") -> None:
        super().__init__(execution, spec)
        self.schedules, self.runtime, self.claim = schedules, schedules.runtime, execution.journal.claim

    @abstractmethod
    async def act(self, call: ToolCall, arguments: JsonObject) -> object:
        """Safe to repeat."""

    async def run(self, ctx: ToolContext, call: ToolCall, arguments: JsonObject) -> ToolOutcome:
        await self.execution.journal.commit()  # or after a crash the model would ask again, with a new call
        while True:
            try:
                return outcome_of(await self.act(call, arguments))
            except Unavailable:
                await asyncio.sleep(RETRY_SECONDS)
            except TreadleError as error:
                return ToolOutcome(error.detail, is_error=True)


class Add(_SchedulingTool):
    async def act(self, call: ToolCall, arguments: JsonObject) -> object:
        root, asked_at = self.claim.root, clock.now()
        schedule = self._asked_for(call, arguments, asked_at)
        async with self.runtime.database.read() as db:
            if earlier := await store.find(db, self.claim.owner, schedule.id):
                return _summary(earlier.schedule)
            if not await self.schedules.is_served(db, JOB_PREFIX + schedule.agent):
                raise InvalidRequest(f"No server has the agent {schedule.agent!r}, so nothing could follow up.")
            began = await store.occurred_at(db, root.run.id)
        gap = checks.least_gap(self.runtime, self.claim.owner)
        # A chain of single follow-ups must not get round the limit on a cron line.
        if began and schedule.at and timing.in_utc(schedule.at, schedule.timezone) < began + gap:
            raise checks.too_frequent("at", gap)
        if agent := self.runtime.agents.get(schedule.agent):
            checks.settle_content(self.runtime, schedule, agent)
        inherited = RunOptions.model_fields.keys() - {"output_schema", "client_tools"}  # those were for its caller
        options = RunOptions(**{name: root.config[name] for name in inherited})
        *_, turn = self.execution.lineage()
        stored = StoredSchedule(schedule=schedule, options=options, message_id=turn.messages[-1].id)
        return _summary(await self.schedules.create(root.principal, stored, asked_at))

    def _asked_for(self, call: ToolCall, arguments: JsonObject, now: datetime) -> Schedule:
        run, given = self.claim.root.run, {name: value for name, value in arguments.items() if value}
        if len(given.keys() & {"in_seconds", "at", "cron"}) != 1:
            raise InvalidRequest("Give exactly one of in_seconds, at and cron.")
        if seconds := given.pop("in_seconds", None):
            given["at"] = now + timedelta(seconds=seconds)
        # The same for each attempt at this call, and sorted by time like any other id.
        digest = hashlib.sha256(f"{self.execution.run.id} {call.id}".encode()).hexdigest()
        given |= {"id": f"sched_{micros(run.created_at):013x}{digest[:16]}", "message": PREFACE + arguments["message"]}
        try:
            return Schedule(agent=run.agent, thread_id=run.thread_id, metadata=run.metadata, **given)
        except ValidationError:
            raise InvalidRequest("at: it is a date and a time, such as 2031-05-04T09:00.") from None


class List(_SchedulingTool):
    risk = "read_only"

    async def act(self, call: ToolCall, arguments: JsonObject) -> object:
        async with self.runtime.database.read() as db:
            found = await store.in_thread(db, self.claim.thread_uid)
        return [_summary(each.schedule) for each in found if each.schedule.status != "finished"]


class Cancel(_SchedulingTool):
    async def act(self, call: ToolCall, arguments: JsonObject) -> object:
        async with self.runtime.database.transaction() as db:
            for stored in await store.in_thread(db, self.claim.thread_uid, lock=True):
                if stored.schedule.id == arguments["id"]:
                    await store.delete(db, stored)
                    return "Cancelled."
        raise InvalidRequest("Nothing with that id is scheduled in this conversation, or no longer.")


def _summary(schedule: Schedule) -> JsonObject:
    due = schedule.next_run_at and schedule.next_run_at.astimezone(timing.zone_named(schedule.timezone))
    return {
        "id": schedule.id,
        "message": shorten((schedule.message or "").removeprefix(PREFACE), 200),
        "cron": schedule.cron,
        "status": schedule.status,
        "next_run_at": due and due.isoformat(timespec="seconds"),
    }
