"""The programs that this process has, and which runs it may carry on with them."""

import time
from collections.abc import Callable, Collection, Mapping
from contextvars import Context, copy_context
from typing import NamedTuple

from ..core.runs import SUSPENDED
from ..store.database import Row
from .program import Program

UNSERVED_LEASES = 6  # after which a run whose program no replica has is taken up all the same, to say so


class Adoption(NamedTuple):
    """A Python caller's own program for a run, and the context variables that its code is to see."""

    program: Program
    context: Context


class Programs:
    """A run goes to a replica with the very program that started it. If none lives, as after a deploy, another
    version of that name carries it on; but never for a run that a Python program started with an agent of its own."""

    def __init__(self, served: Callable[[], Mapping[str, Program]], stand_in: Program, lease_seconds: float) -> None:
        self._served, self._lease_seconds = served, lease_seconds
        self.stand_in = stand_in  # for a run that is only to be cancelled, failed or set aside
        self.adopted: dict[str, Adoption] = {}  # by run: those that Python callers in this process started or continued
        self._since: dict[str, float] = {}

    def adopt(self, run_id: str, program: Program) -> None:
        self.adopted[run_id] = Adoption(program, copy_context())

    def pass_on(self, run_id: str, new_run_id: str) -> None:
        """A run that an adopted one starts is adopted too."""
        if run_id in self.adopted:
            self.adopted[new_run_id] = self.adopted[run_id]

    def advertised(self) -> list[str]:
        return [each for name, program in self._served().items() for each in (name, program.definition) if each]

    def names(self) -> Collection[str]:
        return {*self._served(), *(each.program.name for each in self.adopted.values())}

    def find(self, row: Row) -> Program | None:
        program = self._served().get(row.agent)
        if program and row.in_process and program.definition != row.definition:
            program = None
        return self.adopted[row.id].program if row.id in self.adopted else program

    def is_exact(self, row: Row) -> bool:
        program = self.find(row)
        return program is not None and row.definition in ("", program.definition)

    def may_take(self, row: Row, served_anywhere: Collection[str]) -> bool:
        """For a run whose exact program is not here."""
        if row.definition in served_anywhere:
            return False
        if self.find(row) or row.status in SUSPENDED:
            return self.find(row) is not None
        is_served = row.agent in served_anywhere and not row.in_process
        if is_served:
            self._since.pop(row.id, None)
        return not is_served and self.has_waited(row.id, UNSERVED_LEASES)

    def has_waited(self, run_id: str, leases: int) -> bool:
        """Whether it is that long since this was first asked of the run. A replica that has more may be starting."""
        return time.monotonic() - self._since.setdefault(run_id, time.monotonic()) > leases * self._lease_seconds

    def forget_all_but(self, run_ids: Collection[str]) -> None:
        self._since = {run_id: since for run_id, since in self._since.items() if run_id in run_ids}
