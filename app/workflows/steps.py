"""`ctx.step`: calling a function at most once, and keeping what it gave."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from ..core.backoff import Backoff
from ..core.clock import clock
from ..core.errors import OutcomeUnknown, StepError
from ..durable.journal import Journal
from . import values
from .ledger import Ledger, in_step
from .scheduler import Scheduler

BACKOFF = Backoff(first=0.2, longest=30)


@dataclass
class Step:
    name: str
    call: Callable[[], Awaitable[Any]]
    returns: Any  # its annotated type, if it has one
    idempotent: bool
    retries: int
    timeout: float | None

    def __post_init__(self) -> None:
        if not (isinstance(self.retries, int) and self.retries >= 0 and (self.timeout is None or self.timeout > 0)):
            raise StepError(f"Step {self.name!r}: retries is at least 0, and timeout above 0.", code="step_invalid")

    async def run(self, ledger: Ledger, scheduler: Scheduler, journal: Journal) -> Any:
        record, what = await ledger.open(self.name, "step"), f"Step {self.name!r}"
        if "order" not in record:
            if record:
                await scheduler.catch_up()
            if record.get("is_started") and not self.idempotent:
                detail = f"{what} was cut short by a crash, and is not run again. It may have taken effect."
                raise ledger.fail(self.name, "step", OutcomeUnknown(detail))
            with scheduler.working():
                record = await self._attempts(ledger, journal, record.get("failures", 0))
        if "error" in record:
            raise values.load_error(record)
        return values.load(record, self.returns, what)

    async def _attempts(self, ledger: Ledger, journal: Journal, failures: int) -> dict[str, Any]:
        announce = ledger.note if failures else ledger.begin
        while True:
            async with nullcontext() if self.idempotent else journal.side_effect():
                announce(self.name, "step", failures=failures, is_started=True)
                await journal.commit()
                deadline = asyncio.timeout(self.timeout)
                try:
                    async with deadline:
                        result = await self._call()
                except Exception as error:
                    # A call that timed out may yet take effect, so only an idempotent one is made again.
                    if failures >= self.retries or (deadline.expired() and not self.idempotent):
                        late = TimeoutError(f"Step {self.name!r} timed out after {self.timeout} seconds.")
                        raise ledger.fail(self.name, "step", late if deadline.expired() else error) from error
                else:
                    try:
                        stored = values.dump(result, self.returns, f"Step {self.name!r}")
                    except StepError as error:
                        raise ledger.fail(self.name, "step", error) from None
                    return ledger.end(self.name, "step", **stored)
                failures, announce = failures + 1, ledger.note
                ledger.note(self.name, "step", failures=failures)
            await asyncio.sleep(0 if clock.skips_sleeps else BACKOFF.after(failures))

    async def _call(self) -> Any:
        token = in_step.set(True)
        try:
            return await self.call()
        finally:
            in_step.reset(token)
