"""Finding the run that crashes its process, so that the runs beside it are not given up with it."""

import asyncio
import time
from collections.abc import Sequence

from ..store import runs
from ..store.database import Row, Session
from ..store.runs import StoredRun
from .execution import Execution


class Quarantine:
    """A run's last recovery is a trial: no other recovered run starts beside it, so a crash is then its own doing.

    A run that survives its trial gets that recovery back. Each trial lasts twice as long as the one before, so a run
    that takes long to crash is found too.
    """

    def __init__(self, max_recoveries: int, trial_seconds: float) -> None:
        self._max_recoveries, self._trial_seconds = max_recoveries, trial_seconds
        self._on_trial: Execution | None = None
        self._cleared_until = 0.0

    def admit(self, lost: Sequence[Row]) -> list[Row]:
        """Those of the runs whose worker died that may be claimed now."""
        if self._culprit_was_found:
            return list(lost)
        given_up = [row for row in lost if row.cancel_requested or row.recoveries >= self._max_recoveries]
        if given_up or self._on_trial:
            return given_up
        return [row for row in lost if row.recoveries == self._max_recoveries - 1][:1] or list(lost)

    @property
    def _culprit_was_found(self) -> bool:
        return time.monotonic() < self._cleared_until

    def count_recovery(self, stored: StoredRun) -> None:
        if not (self._culprit_was_found and stored.recoveries == self._max_recoveries - 1):
            stored.recoveries += 1

    def is_given_up(self, stored: StoredRun) -> bool:
        if is_culprit := stored.recoveries > self._max_recoveries:
            self._cleared_until = time.monotonic() + self._trial_seconds
        return is_culprit

    def watch(self, stored: StoredRun, execution: Execution, task: asyncio.Task[None]) -> None:
        """Begin the trial of a run that has just been recovered, if that was its last recovery."""
        if stored.recoveries != self._max_recoveries:
            return

        async def give_back(db: Session) -> None:
            await db.run(runs.UPDATE, run_id=stored.root_id, recoveries=self._max_recoveries - 1)

        def survived() -> None:
            execution.progress.trials_survived += 1
            execution.journal.also_store(give_back)
            end()

        def end(_task: object = None) -> None:
            timer.cancel()
            if self._on_trial is execution:
                self._on_trial = None

        self._on_trial = execution
        seconds = self._trial_seconds * 2**execution.progress.trials_survived
        timer = asyncio.get_running_loop().call_later(seconds, survived)
        task.add_done_callback(end)
