"""What users' code knows of its run, and what a tool knows of its call."""

import asyncio
import math
import threading
from collections.abc import Awaitable, Callable, Generator
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any

from ..core.encoding import clean_text
from ..core.files import ORIGINAL, Attachment
from ..core.identity import Principal
from ..core.readable import check_part
from ..core.records import JsonObject

if TYPE_CHECKING:
    from .definition import BaseTool


class RunningCall:
    """The life of one call, in the task that makes it."""

    def __init__(self) -> None:
        task = asyncio.current_task()
        assert task is not None
        self.loop = task.get_loop()
        self.ended = False
        self._task = task
        self._thread = threading.get_ident()
        self._earlier_cancels = task.cancelling()
        self._abandoned = False

    @property
    def on_loop(self) -> bool:
        return threading.get_ident() == self._thread

    @property
    def cancelled(self) -> bool:
        # An async tool runs in this task, and so meets a cancel or a timeout before the runner does.
        return self._abandoned or (not self.ended and self._task.cancelling() > self._earlier_cancels)

    def end(self, *, abandoned: bool) -> None:
        self._abandoned, self.ended = abandoned, True

    def post(self, callback: Callable[..., None], *args: Any) -> None:
        """Call back on the loop, from any thread, unless the call has ended by then."""

        def deliver() -> None:
            if not self.ended:
                callback(*args)

        if self.on_loop:
            deliver()
        elif not self.ended:
            with suppress(RuntimeError):  # a hung tool can outlive the loop
                self.loop.call_soon_threadsafe(deliver)


def _finite(number: float | None) -> float | None:
    return float(number) if number is not None and math.isfinite(number) else None


class Done:
    """May be awaited, and need not be."""

    def __await__(self) -> Generator[None, None, None]:
        yield from ()


def _nowhere(_name: str, _data: Any) -> None:
    """Drops the events of a context that belongs to no run."""


@dataclass
class RunContext:
    """What middleware and the functions given as `instructions`, `model` and `tools` see of a run."""

    user_id: str | None
    thread_id: str
    run_id: str
    metadata: JsonObject
    _: KW_ONLY
    agent: str = ""
    principal: Principal = field(default_factory=lambda: Principal(None))
    deps: Any = None
    state: JsonObject = field(default_factory=dict)  # the thread's; a change is stored with the step that made it
    on_emit: Callable[[str, Any], None] = field(default=_nowhere, repr=False)

    def emit(self, name: str, data: Any = None) -> Done:
        """Send the run's readers a `custom` event, which is stored like any other."""
        self.on_emit(name, data)
        return Done()


@dataclass(kw_only=True)
class ToolContext(RunContext):
    """Annotate a tool's parameter with this class to be handed one. The model never sees that parameter."""

    attachments: list[Attachment]
    idempotency_key: str  # the same each time that this call is attempted
    on_progress: Callable[[float, float | None, str | None], None] = field(repr=False)
    read_file: Callable[[Attachment, str], Awaitable[bytes]] = field(repr=False)
    tool: "BaseTool | None" = None  # the one that is called
    _call: RunningCall | None = field(default=None, init=False, repr=False)

    def begin(self) -> RunningCall:
        """Tie this context to a call that starts now. The runner does this."""
        self._call = RunningCall()
        return self._call

    @property
    def cancelled(self) -> bool:
        """The call was cancelled or timed out. A thread cannot be stopped, so a long sync tool should look."""
        return self._call is not None and self._call.cancelled

    def progress(self, progress: float, total: float | None = None, message: str | None = None) -> Done:
        """Tell the client how far the tool has come."""
        report = _finite(progress) or 0.0, _finite(total), None if message is None else clean_text(str(message))
        if self._call:
            self._call.post(self.on_progress, *report)
        else:
            self.on_progress(*report)
        return Done()

    async def read(self, attachment: Attachment, part: str = ORIGINAL) -> bytes:
        """A file, or one of its `parts`, such as "text"."""
        check_part(attachment, part)
        return await self.read_file(attachment, part)

    def read_sync(self, attachment: Attachment, part: str = ORIGINAL) -> bytes:
        """`read`, for a sync tool."""
        if not self._call:
            return asyncio.run(self.read(attachment, part))
        if self._call.on_loop:
            raise RuntimeError("read_sync would block the event loop. In an async tool, use `await ctx.read(...)`.")
        return asyncio.run_coroutine_threadsafe(self.read(attachment, part), self._call.loop).result()
