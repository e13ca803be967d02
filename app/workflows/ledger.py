"""A workflow's steps by name: what is stored of each, and the rule that each name is used once."""

from collections.abc import Callable
from contextvars import ContextVar
from itertools import count
from typing import Any, Literal

from ..core import events
from ..core.encoding import from_json, to_json_text
from ..core.errors import StepError
from ..core.records import JsonObject, is_name
from ..durable.execution import Execution
from . import values
from .scheduler import Scheduler

Kind = Literal["step", "sleep", "signal", "run", "ask"]

in_step = ContextVar("treadle_in_step", default=False)


class Ledger:
    """A record has its `kind`, what the step needs to go on, and once it has ended its `order` and its outcome."""

    def __init__(self, execution: Execution, scheduler: Scheduler) -> None:
        self._execution, self._scheduler = execution, scheduler
        self._stored = execution.checkpoint.steps
        self._used: set[str] = set()
        self._next_order = 1 + max((record.get("order", -1) for record in self._stored.values()), default=-1)
        self._has_caught_up = False

    async def open(self, name: str, kind: Kind) -> JsonObject:
        """The step's record so far, which is empty for a new one. For one that has ended, this waits for its turn."""
        self._scheduler.check_open()
        if in_step.get():
            raise StepError(
                f"Step {name!r:.80} is inside another, so it could not be replayed. Call it from the workflow."
            )
        if not (isinstance(name, str) and is_name(name)):
            raise StepError(f"A step's name is 1 to 255 printable characters, not {name!r:.80}.", code="step_invalid")
        if name in self._used:
            detail = f"The step name {name!r} is used twice. In a loop, put the item's number or id in the name."
            raise StepError(detail, code="step_name_reused")
        self._used.add(name)
        record = self._stored.get(name, {})
        if record and record["kind"] != kind:
            detail = f"The step {name!r} was stored as a {record['kind']}, and is now a {kind}. Give it a new name."
            raise StepError(detail, code="step_changed")
        # What the code did to the state on its way here, or while it waited here, was stored the first time.
        if record:
            self._execution.scope.thread_state.undo()
        if "order" in record and await self._scheduler.replay(record["order"]):
            self._execution.scope.thread_state.undo()
        return record

    def settle_state(self) -> None:
        """Store what the code has done to the state since the last step, unless that was a replay."""
        execution, state = self._execution, self._execution.scope.thread_state
        if not self._has_caught_up and execution.progress.state_stored_at == self._next_order:
            state.undo()
        self._has_caught_up, before = True, state.stored
        execution.store_state()
        if state.stored != before:
            execution.progress.state_stored_at = self._next_order
            execution.save()

    def once(self, emit: Callable[[str, Any], None]) -> Callable[[str, Any], None]:
        """`emit`, less the events that the workflow's own code has sent before. A step's code is not replayed."""
        progress, numbers = self._execution.progress, count(1)

        def emit_if_new(name: str, data: Any) -> None:
            if not in_step.get():
                # A `finally` block runs when the workflow is set aside too, and again when its time has come.
                if self._scheduler.is_closed or (number := next(numbers)) <= progress.events_emitted:
                    return
                progress.events_emitted = number
            emit(name, data)

        return emit_if_new

    def begin(self, name: str, kind: Kind, **record: Any) -> JsonObject:
        self.note(name, kind, **record)
        self._execution.store_state()
        self._execution.emit(events.StepStarted(name=name, kind=kind))
        return record

    def note(self, name: str, kind: Kind, **record: Any) -> None:
        body = to_json_text({"kind": kind, **record})
        self._stored[name] = from_json(body)  # the code may run again before the checkpoint is next read
        self._execution.save()
        self._execution.journal.save_step(self._execution.state, name, body)

    def end(self, name: str, kind: Kind, **outcome: Any) -> JsonObject:
        """Store the outcome, along with what has changed in the thread's state."""
        self.note(name, kind, order=self._next_order, **outcome)
        self._next_order += 1
        error = outcome["error"]["classes"][0].rpartition(":")[2].rpartition(".")[2] if "error" in outcome else None
        self._execution.emit(events.StepCompleted(name=name, kind=kind, error=error))
        self._execution.store_state()
        return outcome

    def fail(self, name: str, kind: Kind, error: Exception) -> Exception:
        """Store the exception, and return it as it will come back."""
        rebuilt = values.load_error(self.end(name, kind, **values.dump_error(error)), type(error))
        rebuilt.__cause__ = error
        return rebuilt
