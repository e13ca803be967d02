"""Removing all that is a user's or a tenant's. Every step can be repeated, so after a crash it simply starts again."""

import logging
from datetime import timedelta

from sqlalchemy import bindparam, select

from ...core.clock import clock
from ...core.errors import Unavailable
from ...core.identity import OPERATOR, tenant_of, user_of
from ...durable.execution import Execution
from ...durable.jobs import Job
from ...durable.program import Suspend
from ...service.runtime import Runtime
from ...store import idempotency, owners
from ...store.database import Row
from . import mentions
from .removal import nobody, remove_all_of
from .tables import erasures

log = logging.getLogger("treadle.erasure")

RETRY = timedelta(seconds=15)
MAX_PASSES = 5  # a later pass finds what arrived during an earlier one; a user who never stops cannot be waited for

_ADD = erasures.insert()
_GET = select(erasures).where(erasures.c.run_id == bindparam("run_id"))
_DONE = erasures.delete().where(  # an earlier request for the same is met too
    erasures.c.subject == bindparam("subject"),
    erasures.c.is_whole_tenant == bindparam("is_whole_tenant"),
    erasures.c.run_id <= bindparam("run_id"),
)


class Erase(Job):
    name = "treadle.erasure"

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    async def request(self, owner: str, *, is_whole_tenant: bool) -> str:
        """Returns the id of the run that does it."""
        async with self._runtime.database.transaction() as db:
            run_id = await self.enqueue(db, OPERATOR, None)
            await db.run(_ADD, run_id=run_id, subject=owner, is_whole_tenant=is_whole_tenant)
        self._runtime.worker.look_for_runs()
        return run_id

    async def run(self, execution: Execution) -> None:
        database = self._runtime.database
        try:
            async with database.read() as db:
                erasure = await db.first(_GET, run_id=execution.run.id)
            if erasure:
                await self._erase(erasure)
            await database.driver.scrub()
        except Exception as error:  # an erasure is never given up
            trace = None if isinstance(error, Unavailable) else error
            log.warning("Erasure %s failed, and will be tried again: %s", execution.run.id, error, exc_info=trace)
            raise Suspend(wake_at=clock.now() + RETRY) from None

    async def _erase(self, erasure: Row) -> None:
        database, tenant = self._runtime.database, tenant_of(erasure.subject) if erasure.is_whole_tenant else None
        for _ in range(MAX_PASSES):
            async with database.read() as db:
                everyone = {erasure.subject, *(await owners.of_tenant(db, tenant) if tenant else ())}
            found = [await remove_all_of(self._runtime, owner, keeps_tenant=not tenant) for owner in sorted(everyone)]
            if not any(found):
                break
        for _ in range(0 if tenant else MAX_PASSES):  # a tenant's users have written only in its own threads
            if not await mentions.rename(database, erasure.subject, nobody()):
                break
        async with database.transaction() as db:
            await idempotency.forget_responses_naming(db, tenant or user_of(erasure.subject) or "")
            await db.run(_DONE, **erasure._asdict() | {"is_whole_tenant": bool(erasure.is_whole_tenant)})
