"""Running a workflow's code until every branch of it is blocked."""

import asyncio
import heapq
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from ..agent.decisions import withdraw
from ..agent.services import Extension
from ..core.clock import clock
from ..durable.journal import Journal
from ..durable.program import Suspend

QUIET_TURNS = 16  # of the event loop, which is more than nested gathers and task groups take to pass a result on


@dataclass(eq=False)
class _Blocked:
    until: Suspend
    is_ready: Callable[[], object]
    released: asyncio.Future[None] = field(default_factory=lambda: asyncio.get_running_loop().create_future())


class Scheduler:
    """Lets blocked branches go on one at a time, each after the last has had its effect.

    Stored outcomes go first, in the order that they first came. So a race between branches is won by the same one on
    every replay, and no new wait can end before the code has caught up with what already happened.
    """

    def __init__(self, journal: Journal, extensions: Sequence[Extension]) -> None:
        self._journal, self._extensions = journal, extensions
        self._asked = {(call.tool_call_id, call.by) for call in journal.claim.undecided}  # others can decide these
        self._blocked: dict[_Blocked, None] = {}
        self._replays: list[tuple[int, int, asyncio.Future[None]]] = []
        self._working: dict[object, asyncio.Task[Any]] = {}
        self._changed = asyncio.Event()
        self._activity, self._ties = 0, count()
        self._last: tuple[int, object] = -1, None  # the outcome that was last replayed, and the task that got it
        self.is_closed = False

    # What a workflow's branches call

    @property
    def is_stopping(self) -> bool:
        """Whether a branch that is cancelled now goes with the whole run, and was not given up by the code."""
        return self.is_closed or self._journal.halted.done()

    def check_open(self) -> None:
        """A `finally` block runs when the workflow is set aside too, and must then start no step."""
        self._activity += 1
        if self.is_closed:
            raise asyncio.CancelledError

    async def replay(self, order: int) -> bool:
        """Wait for the turn of the stored outcome with this number. False for straight-line code, which need not."""
        task = asyncio.current_task()
        if must_wait := bool(self._replays) or self._last != (order - 1, task):
            released = asyncio.get_running_loop().create_future()
            heapq.heappush(self._replays, (order, next(self._ties), released))
            self._changed.set()
            await released
        self._last = order, task
        return must_wait

    async def catch_up(self) -> None:
        """Wait until all is replayed. If the code gave this branch up before, it does so again meanwhile."""
        await self.block(Suspend(), lambda: True)

    async def until_idle(self) -> None:
        """Wait until no other branch is working."""
        await self.block(Suspend(), lambda: not self._working)

    async def block(self, until: Suspend, is_ready: Callable[[], object] = lambda: False) -> None:
        """Wait until `is_ready`, or until `until.wake_at`. If no other branch can go on, the run is suspended."""
        self._blocked[blocked := _Blocked(until, is_ready)] = None
        self._changed.set()
        try:
            await blocked.released
        except asyncio.CancelledError:
            for call in () if self.is_stopping else until.undecided:  # the code has given it up
                if (call.tool_call_id, call.by) in self._asked:
                    withdraw(self._journal, call.tool_call_id)
            raise
        finally:
            self._blocked.pop(blocked, None)
            self._activity += 1

    @contextmanager
    def working(self) -> Iterator[None]:
        """The run is not suspended, and does not end, while a branch is in this block."""
        task = asyncio.current_task()
        assert task
        self._working[token := object()] = task
        try:
            yield
        finally:
            del self._working[token]
            self._activity += 1
            if self._blocked or self._replays or self.is_closed:
                self._changed.set()

    # What its execution calls

    async def run(self, code: Coroutine[Any, Any, Any], on_blocked: Callable[[], None]) -> Any:
        """The code's result. Raises `Suspend` if it can only wait.

        `on_blocked` is called whenever a branch waits and nothing is left to replay.
        """
        main = asyncio.create_task(code)
        main.add_done_callback(lambda _: self._changed.set())
        try:
            while not main.done():
                await self._until_quiet(main)
                if self._blocked and not self._replays:
                    on_blocked()
                if main.done() or self._release_one():
                    continue
                if self._blocked and not self._working:
                    suspension = Suspend.of_all([each.until for each in self._blocked])
                    if not self._skip_sleep(suspension):
                        raise suspension
                else:
                    self._ask_roles()
                    await self._until_changed()
            self.is_closed = True
            while self._working:  # a branch that nobody waited for: its step's outcome is still stored
                self._changed.clear()
                await self._changed.wait()
            return main.result()
        finally:
            self.is_closed = True
            futures = [*(each.released for each in self._blocked), *(released for *_, released in self._replays)]
            for each in (main, *futures, *self._working.values()):
                each.cancel()
            await asyncio.gather(main, return_exceptions=True)

    async def _until_quiet(self, main: asyncio.Task[Any]) -> None:
        quiet = 0
        while quiet < QUIET_TURNS and (self._blocked or self._replays) and not main.done():
            before = self._activity
            await asyncio.sleep(0)
            quiet = quiet + 1 if self._activity == before else 0

    def _release_one(self) -> bool:
        while self._replays:
            if not (released := heapq.heappop(self._replays)[2]).done():
                released.set_result(None)
                return True
        now, live = clock.now(), [each for each in self._blocked if not each.released.done()]
        due = (each for each in live if each.until.wake_at and each.until.wake_at <= now)
        ready = next((each for each in live if each.is_ready()), None)
        if not (first := ready or min(due, key=lambda each: each.until.wake_at or now, default=None)):
            return False
        first.released.set_result(None)
        return True

    def _ask_roles(self) -> None:
        """They need not wait for the other branches, as the run's own caller must."""
        for call in (call for each in self._blocked for call in each.until.for_roles):
            if (call.tool_call_id, call.by) not in self._asked:
                self._asked.add((call.tool_call_id, call.by))
                for extension in self._extensions:
                    extension.on_asking_role(self._journal, call)

    def _skip_sleep(self, suspension: Suspend) -> bool:
        """In a test that skips time, move the clock on if what comes next is the end of a sleep."""
        first = next((each.until for each in self._blocked if each.until.wake_at == suspension.wake_at), None)
        if not (clock.skips_sleeps and first and first.wake_at and first.wait and first.wait.reason == "sleep"):
            return False
        clock.advance(first.wake_at - clock.now())
        return True

    async def _until_changed(self) -> None:
        """Or until the inbox grows, or a timer is due."""
        times = [(each.until.wake_at - clock.now()).total_seconds() for each in self._blocked if each.until.wake_at]
        self._changed.clear()
        self._journal.inbox_listeners.add(self._changed)
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(min(*times, 1) if times else None):  # a test may move the clock
                    await self._changed.wait()
        finally:
            self._journal.inbox_listeners.discard(self._changed)
