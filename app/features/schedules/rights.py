"""Keeping schedules' roles and claims up with their users'. Treadle learns of a change only from a request."""

import time
from itertools import islice
from typing import NamedTuple

from ...core.identity import Principal
from ...store.database import Database
from . import store
from .model import StoredSchedule

ROUND_SECONDS, BATCH = 2, 500
RECHECK_SECONDS = 60  # for a user who shows the same again, since another replica may have seen something else


class _Shown(NamedTuple):
    principal: Principal
    tells_roles: bool

    def applied_to(self, stored: StoredSchedule) -> StoredSchedule:
        """A service key has no claims, and so says nothing of them."""
        roles = list(self.principal.roles) if self.tells_roles else stored.roles
        return stored.model_copy(update={"roles": roles, "claims": dict(self.principal.claims) or stored.claims})


class Rights:
    """A request only leaves a note. The schedules of all who were seen are then looked at together."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._seen: dict[str, _Shown] = {}  # by owner, and still to be checked
        self._checked: dict[str, _Shown] = {}
        self._recheck_at = 0.0

    def note(self, principal: Principal, tells_roles: bool) -> None:
        owner, shown = principal.owner, _Shown(principal, tells_roles)
        if (tells_roles or principal.claims) and shown != self._checked.get(owner):
            self._checked.pop(owner, None)
            self._seen[owner] = shown

    async def update(self) -> float:
        if time.monotonic() > self._recheck_at:
            self._checked, self._recheck_at = {}, time.monotonic() + RECHECK_SECONDS
        if batch := dict(islice(self._seen.items(), BATCH)):
            await self._apply(batch)
        for owner, shown in batch.items():
            if self._seen[owner] == shown:
                self._checked[owner] = self._seen.pop(owner)
        return 0 if len(batch) == BATCH else ROUND_SECONDS

    async def _apply(self, batch: dict[str, _Shown]) -> None:
        async with self._database.read() as db:
            found = await store.unfinished_of(db, list(batch))
        for each in found:
            if (shown := batch[owner := each.principal.owner]).applied_to(each) != each:
                async with self._database.transaction() as db:
                    if locked := await store.find(db, owner, each.schedule.id, lock=True):
                        await store.put(db, shown.applied_to(locked))
