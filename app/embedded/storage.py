"""What a `ThreadStore` and the runs that use it share: the way to its database, and what it cannot hold."""

import weakref
from collections import deque
from typing import Any, NamedTuple

from ..agent.runnable import Runnable
from ..core.conversation import Thread
from ..core.errors import NotFound, Unavailable
from ..core.files import Attachment
from ..core.runs import FINISHED, Run
from ..settings import Settings
from ..store.threads import StoredThread
from .host import Host, host_for
from .mirror import Mirror

KEPT_BY_ID = 100  # runs from `start` whose callers have let go of the `Run`, and may yet ask by its id


class Begun(NamedTuple):
    """What a run began with, so that its caller need not give it again after a pause."""

    owner: str
    agent: Runnable
    deps: Any


class Storage:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.unfinished: dict[str, Begun] = {}  # by run
        self._let_go: deque[str] = deque()  # oldest first

    def __deepcopy__(self, _memo: object) -> "Storage":
        return self  # the attachments of a copied thread refer to it

    async def host(self) -> Host:
        return await host_for(self.settings)

    def mirror(self, host: Host, owner: str, thread: Thread) -> Mirror:
        return Mirror(host.runtime, owner, thread, self._read)

    async def open_thread(
        self, host: Host, owner: str, thread: Thread, *, is_session: bool
    ) -> tuple[Mirror, StoredThread | None]:
        """Ready a thread for a new run."""
        mirror = self.mirror(host, owner, thread)
        while (stored := await mirror.find()) and stored.thread.active_run_id:
            await self.make_way(host, owner, stored.thread.active_run_id)
        return mirror, stored

    def reopen_thread(self, host: Host, owner: str, thread_id: str, thread: Thread | None) -> Mirror:
        """Ready the thread of a run that goes on."""
        return self.mirror(host, owner, thread or Thread(id=thread_id))

    async def note_started(self, host: Host, run: Run, begun: Begun) -> None:
        """Nobody may ever wait for it. So each start forgets up to two earlier runs that have ended unheeded."""
        self.unfinished[run.id] = begun
        weakref.finalize(run, self._let_go.append, run.id)
        for _ in range(2):
            if len(self._let_go) <= KEPT_BY_ID:
                return
            if await self._goes_on(host, run_id := self._let_go.popleft()):
                self._let_go.append(run_id)
            else:
                self.unfinished.pop(run_id, None)

    async def _goes_on(self, host: Host, run_id: str) -> bool:
        try:
            begun = self.unfinished[run_id]
            return (await host.runtime.runs.get(begun.owner, run_id)).run.status not in FINISHED
        except (KeyError, NotFound):
            return False
        except Unavailable:
            return True

    async def make_way(self, host: Host, owner: str, run_id: str) -> None:
        await host.make_way(owner, run_id)
        self.unfinished.pop(run_id, None)

    async def _read(self, attachment: Attachment, part: str) -> bytes:
        return await (await self.host()).runtime.files.read(attachment, part)
