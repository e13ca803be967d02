"""A runtime on the caller's event loop, opened on first use and closed when that loop ends."""

import asyncio
import sys
import time
from collections import Counter

from ..core.runs import ACTIVE, FINISHED
from ..features import FEATURES
from ..service import conflicts
from ..service.runtime import Runtime, Setup, open_runtime
from ..settings import Settings
from ..store import leases
from ..store.migrate import open_database
from .loops import Loop, start_background_task

POLL_SECONDS = 0.05

_hosts: dict[tuple[Loop, str], "Host"] = {}
_migrated: set[str] = set()


def _key(settings: Settings) -> tuple[Loop, str]:
    """Equal stores share a runtime, so making one for each request opens no more connections."""
    url = settings.database_url and settings.database_url.get_secret_value()
    return asyncio.get_running_loop(), f"{url} {settings!r}"


async def host_for(settings: Settings) -> "Host":
    key = _key(settings)
    if key not in _hosts:
        for closed in [other for other in list(_hosts) if other[0].is_closed()]:
            _hosts.pop(closed, None)
        _hosts[key] = Host(settings, key)
    return await _hosts[key].opened()


async def close_host(settings: Settings) -> None:
    if host := _hosts.get(_key(settings)):
        await host.aclose()


async def _migrate(settings: Settings) -> None:
    await (await open_database(settings)).driver.close()


class Host:
    runtime: Runtime

    def __init__(self, settings: Settings, key: tuple[Loop, str]) -> None:
        self._key = key
        self._followers: Counter[str] = Counter()
        self._cancelling: set[str] = set()
        self._settled = asyncio.Event()
        # The caller decides how much runs at once. A queue would also deadlock agents that call agents.
        self._life = start_background_task(self._live(settings.model_copy(update={"max_runs": sys.maxsize})))
        self._life.add_done_callback(lambda _: self._retire())

    async def _live(self, settings: Settings) -> None:
        if self._key[1] not in _migrated:
            # On a loop of its own: it is slow, and holds locks that a caller who blocks this loop may need.
            await asyncio.to_thread(lambda: asyncio.run(_migrate(settings)))
            _migrated.add(self._key[1])
        async with open_runtime(settings, Setup(features=FEATURES)) as self.runtime:
            self._settled.set()
            await asyncio.Future()

    def _retire(self) -> None:
        self._settled.set()
        if _hosts.get(self._key) is self:
            del _hosts[self._key]

    async def opened(self) -> "Host":
        await self._settled.wait()
        if self._life.done():
            self._life.result()
        return self

    async def aclose(self) -> None:
        self._retire()
        self._life.cancel()
        await asyncio.wait([self._life])

    @property
    def is_closing(self) -> bool:
        return self._life.done() or self._life.cancelling() > 0

    def follow(self, run_id: str) -> None:
        """This loop carries the run on until each caller that waits for it has called `unfollow`."""
        self._followers[run_id] += 1

    def unfollow(self, run_id: str, *, keep_going: bool) -> None:
        self._followers[run_id] -= 1
        if not self._followers[run_id]:
            del self._followers[run_id]
            if not keep_going:
                self.runtime.worker.programs.adopted.pop(run_id, None)

    async def cancel(self, owner: str, run_id: str) -> None:
        self._cancelling.add(run_id)
        try:
            await self.runtime.runs.cancel(owner, run_id)
        finally:
            self._cancelling.discard(run_id)

    async def make_way(self, owner: str, run_id: str) -> None:
        """Free a thread of a run whose process died, or that only paused to hand the turn back. Or raise."""
        runtime = self.runtime
        lease_ends = time.monotonic() + runtime.settings.lease_seconds + 1
        while (stored := await runtime.runs.get(owner, run_id)).run.status not in FINISHED:
            is_ending = stored.cancel_requested or run_id in self._cancelling
            async with runtime.database.read() as db:
                is_unclaimed = run_id in [row.id for row in await leases.active(db, runtime.worker.id)]
            gives_way = conflicts.gives_way_to_program(stored, is_unclaimed=is_unclaimed)
            # Another program's run may turn out to be left, once that program's lease has run out.
            may_yet = is_ending or (stored.in_process and stored.run.status in ACTIVE and not stored.undecided)
            if (
                not (gives_way or may_yet)
                or time.monotonic() > lease_ends
                or (run_id in self._followers and not is_ending)
            ):
                state = "waits for a decision" if stored.undecided else "is under way"
                raise conflicts.busy(run_id, f"It {state}. See continue_run and cancel_run.")
            if gives_way and not is_ending:
                await self.cancel(owner, run_id)
            else:
                await asyncio.sleep(POLL_SECONDS)
