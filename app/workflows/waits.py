"""A workflow's waits: for a time, for a signal, and for a person's answer."""

import asyncio
from datetime import datetime, timedelta
from functools import partial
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
from ..store import inbox
from . import values
from .ledger import Ledger
from .scheduler import Scheduler

Moment = float | timedelta | datetime


class Waits:
    def __init__(self, execution: Execution, ledger: Ledger, scheduler: Scheduler) -> None:
        self._execution, self._ledger, self._scheduler = execution, ledger, scheduler
        self._signals: dict[str, list[tuple[int, Signal]]] = {}  # by name, each with its number in the inbox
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
        if "error" in record:
            raise values.load_error(record)
        if "order" not in record:
            record = record or ledger.begin(name, "signal", wake_at=_as_time(name, timeout))
            wait = Wait(reason="signal", name=name, wake_at=record["wake_at"])
            close = partial(ledger.note, name, "signal", wake_at=record["wake_at"], is_closed=True)
            try:
                await self._scheduler.block(Suspend(wait=wait), lambda: record.get("is_closed") or self._signal(name))
            except asyncio.CancelledError:
                if not self._scheduler.is_stopping:  # the code has given the wait up, so a signal would reach nobody
                    close()
                raise
            if not self._signal(name):
                with self._scheduler.working():  # this commit brings any signal that was accepted before it
                    close()
                    await self._execution.journal.commit()
            if not self._signal(name):
                raise ledger.fail(name, "signal", TimeoutError(f"No signal {name!r} came in time."))
            ledger.end(name, "signal")
        signal = self._signal(name)
        assert signal
        return signal.model_copy(deep=True).data

    def _signal(self, name: str) -> Signal | None:
        journal, own_id = self._execution.journal, self._execution.run.id
        for number, item in enumerate(journal.inbox[self._inbox_read :], journal.inbox_start + self._inbox_read):
            if isinstance(item, Signal):
                self._signals.setdefault(item.signal, []).append((number, item))
        self._inbox_read = len(journal.inbox)
        named = self._signals.get(name, ())
        return next((signal for _, signal in named if signal.run_id == own_id), None) or self._take_early(name)

    def _take_early(self, name: str) -> Signal | None:
        """One that came before any wait is kept with a run above. It becomes this run's, so that no other gets it."""
        execution, root_id = self._execution, self._execution.journal.claim.root.run.id
        for number, signal in self._signals.get(name, ()):
            keeper = next((each for each in execution.lineage() if each.run.id == signal.run_id), None)
            if keeper and keeper.checkpoint.steps.get(name, {}).get("kind") != "signal":
                signal.run_id = execution.run.id
                execution.journal.also_store(partial(inbox.replace, run_id=root_id, number=number, item=signal))
                return signal
        return None

    async def ask(self, name: str, question: Any, schema: Any, by: str | None, expires: Moment | None) -> Any:
        execution, ledger = self._execution, self._ledger
        adapter = None if isinstance(schema, dict) else TypeAdapter[Any](Any if schema is None else schema)
        json_schema: JsonObject = (
            adapter.json_schema() if adapter else Schema(schema, what=f"The schema of {name!r}").json
        )
        record = await ledger.open(name, "ask")
        if expires is not None and not (record or by):  # the user sees the question only once the run pauses
            await self._scheduler.until_idle()
        record = record or ledger.begin(name, "ask", call_id=new_id("call"), expires_at=_as_time(name, expires))
        call_id = record["call_id"]
        if "order" not in record:
            pending = PendingCall(
                tool_call_id=call_id,
                tool_name=name,
                arguments={"question": values.as_data(question, name)},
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
