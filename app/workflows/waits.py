"""A workflow's waits: for a time, for a signal, and for a person's answer."""

from datetime import datetime, timedelta
from typing import Any

from pydantic import TypeAdapter

from ..agent.decisions import expire, suspension_for
from ..core.clock import clock
from ..core.encoding import to_json
from ..core.errors import Denied, StepError
from ..core.records import JsonObject, new_id
from ..core.runs import PendingCall, Signal, Wait
from ..core.schemas import Schema
from ..durable.execution import Execution
from ..durable.program import Suspend
from . import values
from .ledger import Ledger
from .scheduler import Scheduler

Moment = float | timedelta | datetime


class Waits:
    def __init__(self, execution: Execution, ledger: Ledger, scheduler: Scheduler) -> None:
        self._execution, self._ledger, self._scheduler = execution, ledger, scheduler
        self._signals: dict[str, Signal] = {}
        self._inbox_read = 0

    async def sleep(self, name: str, until: Moment) -> None:
        record = await self._ledger.open(name, "sleep")
        if "order" not in record:
            record = record or self._ledger.begin(name, "sleep", wake_at=_as_time(name, until))
            await self._scheduler.block(Suspend(wait=Wait(reason="sleep", name=name, wake_at=record["wake_at"])))
            self._ledger.end(name, "sleep")

    async def signal(self, name: str, timeout: Moment | None) -> Any:
        """A signal stays in the inbox, and none is accepted once its wait is closed. So no result need be stored."""
        ledger, record = self._ledger, await self._ledger.open(name, "signal")
        if "order" not in record:
            record = record or ledger.begin(name, "signal", wake_at=_as_time(name, timeout))
            wait = Wait(reason="signal", name=name, wake_at=record["wake_at"])
            await self._scheduler.block(Suspend(wait=wait), lambda: self._signal(name))
            if not self._signal(name):
                with self._scheduler.working():  # this commit brings any signal that was accepted before it
                    ledger.note(name, "signal", wake_at=record["wake_at"], is_closed=True)
                    await self._execution.journal.commit()
            if not self._signal(name):
                raise ledger.fail(name, "signal", TimeoutError(f"No signal {name!r} came in time."))
            ledger.end(name, "signal")
        if not (signal := self._signal(name)):
            raise values.load_error(record)
        return signal.model_copy(deep=True).data

    def _signal(self, name: str) -> Signal | None:
        inbox = self._execution.journal.inbox
        for item in inbox[self._inbox_read :]:
            if isinstance(item, Signal) and item.run_id == self._execution.run.id:
                self._signals[item.signal] = item
        self._inbox_read = len(inbox)
        return self._signals.get(name)

    async def ask(self, name: str, question: Any, schema: Any, by: str | None, expires: Moment | None) -> Any:
        execution, ledger = self._execution, self._ledger
        adapter = None if isinstance(schema, dict) else TypeAdapter[Any](Any if schema is None else schema)
        json_schema: JsonObject = (
            adapter.json_schema() if adapter else Schema(schema, what=f"The schema of {name!r}").json
        )
        record = await ledger.open(name, "ask")
        record = record or ledger.begin(name, "ask", call_id=new_id("call"), expires_at=_as_time(name, expires))
        call_id = record["call_id"]
        if "order" not in record:
            pending = PendingCall(
                tool_call_id=call_id,
                tool_name=name,
                arguments={"question": values.load(values.dump(question, None, name), None, name)},
                kind="question",
                run_id=execution.visible_run_id,
                parameters=json_schema,
                by=by,
                expires_at=record["expires_at"],
            )
            await self._scheduler.block(suspension_for(pending), lambda: execution.decision(call_id))
            if not execution.decision(call_id):
                with self._scheduler.working():
                    await expire(execution, call_id)
            ledger.end(name, "ask", call_id=call_id)

        decision = execution.decision(call_id)
        if decision and decision.action == "result":
            return adapter.validate_json(to_json(decision.output)) if adapter else decision.output
        if decision and decision.action == "approve":
            return True
        if json_schema.get("type") == "boolean":
            return False
        raise Denied(
            f"The question {name!r} {'was denied' if decision else 'expired'}.", reason=decision and decision.reason
        )


def _as_time(name: str, moment: Moment | None) -> datetime | None:
    try:
        if isinstance(moment, datetime):
            if moment.utcoffset() is None:
                raise ValueError("a datetime needs a time zone")
            return moment
        if moment is None:
            return None
        return clock.now() + (moment if isinstance(moment, timedelta) else timedelta(seconds=moment))
    except (TypeError, ValueError, OverflowError) as error:
        detail = f"Step {name!r} takes seconds, a timedelta or a datetime, not {moment!r:.80}: {error}."
        raise StepError(detail, code="step_invalid") from None
