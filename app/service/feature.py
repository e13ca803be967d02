"""How a feature plugs into the service."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..agent.services import Extension
from ..core.runs import RunState
from ..durable.execution import Execution
from ..durable.periodic import PeriodicTask
from ..durable.program import Program
from ..store.database import Session
from ..store.threads import StoredThread
from ..store.writes import Effect

if TYPE_CHECKING:
    from .runtime import Runtime


class Feature(Extension):
    """One is made for each runtime. Its tables take part in deletes, erasure and exports through `store.tables`."""

    programs: Sequence[Program] = ()
    """Jobs that this process executes for it."""

    periodic: Sequence[PeriodicTask] = ()
    """Run for as long as the runtime does."""

    def __init__(self, runtime: "Runtime") -> None:
        self.runtime = runtime

    async def start(self) -> None:
        """Called before the runtime takes up any run."""

    async def stop(self) -> None:
        """Called after the runtime has let go of its last run."""

    def on_rest(self, execution: Execution, ending: RunState) -> Effect | None:
        """A root run is about to end, pause or wait. What this returns is stored in that transaction."""
        return None

    async def on_fork(self, db: Session, source: StoredThread, fork: StoredThread) -> None:
        """Called in the transaction that makes a thread from the first messages of another."""

    async def on_edit(self, db: Session, stored: StoredThread, count: int) -> None:
        """A user takes back the messages after the first `count`, which are still there. `on_rewind` follows."""

    async def on_rewind(self, db: Session, stored: StoredThread, count: int) -> None:
        """Called in the transaction that takes away a thread's messages after the first `count`.

        New messages will have their sequence numbers.
        """

    async def on_erase(self, owner: str) -> None:
        """Remove what it keeps of an owner outside its tables, whose rows go next. It may be called again."""

    async def on_move(self, db: Session, old: str, new: str) -> None:
        """Its tables' rows have just gone to a new owner. Mend any digest or JSON in them that holds the old one."""
