"""Who must approve a call."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import timedelta

from ..core.errors import ConfigurationError
from ..core.records import JsonObject, is_name
from .context import ToolContext


@dataclass(frozen=True)
class Approval:
    """A call waits for a decision: that of the thread's user, or with `by` of someone else who has that role.

    Args:
        by: A role. The call then waits as a background task, and its thread stays usable.
        expires: After this long, or this many seconds, the call is denied.
    """

    by: str | None = None
    expires: timedelta | float | None = None

    def __post_init__(self) -> None:
        if not (self.by is None or (isinstance(self.by, str) and is_name(self.by))):
            raise ConfigurationError(f"Approval: by is the name of one role, not {self.by!r}.")
        if not (
            self.expires is None or (isinstance(self.expires, timedelta | int | float) and self.wait > timedelta())
        ):
            raise ConfigurationError(f"Approval: expires is a timedelta or seconds above zero, not {self.expires!r}.")

    @property
    def wait(self) -> timedelta:
        return self.expires if isinstance(self.expires, timedelta) else timedelta(seconds=self.expires or 0)


ApprovalPolicy = Approval | Callable[[ToolContext, JsonObject], Approval | Awaitable[Approval | None] | None]
"""An `Approval`, or a function of the context and the arguments that gives one, or `None` to run the call unasked."""
