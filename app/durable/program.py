"""What a run executes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING

from ..core.files import Attachment
from ..core.messages import Message
from ..core.records import JsonObject
from ..core.runs import Pause, PendingCall, RunState, Wait
from ..store.database import Session
from .journal import Claim, Journal
from .thread_state import ThreadState

if TYPE_CHECKING:
    from .execution import Execution


@dataclass
class Checkpoint:
    """What is stored of a run, as far as its program needs it to go on."""

    state: RunState
    messages: list[Message] = field(default_factory=list)
    earlier_files: list[Attachment] = field(default_factory=list)  # of the start that is left out
    steps: dict[str, JsonObject] = field(default_factory=dict)
    extras: dict[str, object] = field(default_factory=dict)  # what features have read, each under its own name
    first_loaded: int = 1  # `messages` has no gaps from this sequence on, and before it only what the run needs


@dataclass
class Scope:
    """What a root run shares with its children."""

    journal: Journal
    thread_state: ThreadState
    stand_in: "Program"  # ends a child that its parent has not come back to
    will_start: Callable[[str], None]  # is told of a run of the same program that this one is about to store
    children: dict[tuple[str | None, str | None], Checkpoint] = field(default_factory=dict)  # by parent and key


class Suspend(BaseException):
    """The run must wait: for its caller's answer, for a time or a signal, or for both.

    It is no `Exception`, so it passes through users' `except Exception` like a cancel.
    """

    def __init__(
        self,
        pause: Pause | None = None,
        wait: Wait | None = None,
        wake_at: datetime | None = None,
        for_roles: Sequence[PendingCall] = (),
    ) -> None:
        self.pause, self.wait, self.for_roles = pause, wait, for_roles
        self.wake_at = wake_at or (wait.wake_at if wait else None)

    @property
    def undecided(self) -> list[PendingCall]:
        return [*(self.pause.pending if self.pause else ()), *self.for_roles]

    @classmethod
    def of_all(cls, all_: list["Suspend"]) -> "Suspend":
        pauses = [each.pause for each in all_ if each.pause]
        pending = [call for pause in pauses for call in pause.pending]
        return cls(
            Pause(reason=pauses[0].reason, pending=pending) if pauses else None,
            min((each.wait for each in all_ if each.wait), key=lambda wait: wait.reason == "sleep", default=None),
            min((each.wake_at for each in all_ if each.wake_at), default=None),
            [call for each in all_ for call in each.for_roles],
        )


class Program(ABC):
    """An agent's loop, a workflow, or a job of Treadle's own, such as a webhook's delivery."""

    name: str

    @property
    def definition(self) -> str:
        """Tells this program from another of its name. A run goes to a replica with the same one, if there is any."""
        return ""

    @property
    def version(self) -> str | None:
        """What its runs record, for operators to tell one release of it from another."""
        return self.definition or None

    async def read(self, db: Session, claim: Claim) -> Checkpoint:
        """Load a root run, in the transaction that claims it."""
        return Checkpoint(claim.root)

    @abstractmethod
    def execution(self, scope: Scope, checkpoint: Checkpoint, parent: "Execution | None" = None) -> "Execution": ...
