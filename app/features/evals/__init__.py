"""Evals: cases that are made from real runs, and running an agent on one with no side effect.

`treadle.evals` runs and scores them.
"""

from collections.abc import Sequence
from weakref import WeakValueDictionary

from ...agent.execution import AgentExecution
from ...agent.middleware import Middleware
from ...service.feature import Feature
from ...service.runtime import Runtime
from .cases import Case, Expect, ExpectedCall, RecordedResult
from .replay import Replay, Trial, current_trial

__all__ = ["Case", "Evals", "Expect", "ExpectedCall", "RecordedResult", "Trial"]


class Evals(Feature):
    """Every runtime has it, so that an agent which a read-only tool starts is part of the trial too."""

    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self._trials = WeakValueDictionary[str, Trial]()  # by thread, for a run that is claimed again after a pause

    def inner_middleware(self, execution: AgentExecution) -> Sequence[Middleware]:
        thread_uid = execution.journal.claim.thread_uid
        trial = current_trial.get() or self._trials.get(thread_uid)
        if not trial:
            return ()
        self._trials[thread_uid] = trial
        return [Replay(execution, trial)]
