"""Erasing a user or a tenant, and removing idle threads."""

from datetime import timedelta

from ...core.errors import InvalidRequest, Unavailable
from ...core.identity import OPERATOR, Principal
from ...durable.periodic import PeriodicTask
from ...service.feature import Feature
from ...service.runtime import Runtime
from ...store import runs
from ...store.exchanges import KEPT_FOR_RETRIES
from .job import Erase
from .retention import IDLE, UNSTORED, Retention

RETRY_SECONDS = 60


class Erasure(Feature):
    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self._job = Erase(runtime)
        self.programs = [self._job]
        rules = [Retention(runtime, UNSTORED, KEPT_FOR_RETRIES, round_seconds=300)]
        if days := runtime.settings.thread_retention_days:
            rules.append(Retention(runtime, IDLE, timedelta(days=days), round_seconds=3600))
        self.periodic = [PeriodicTask(each.sweep, retry_seconds=RETRY_SECONDS) for each in rules]

    async def begin(self, user_id: str | None, tenant: str | None) -> str:
        """Erase a user, or with no `user_id` a whole tenant. Once this returns, it will be done, whatever crashes."""
        if (owner := Principal(user_id, tenant).owner) == OPERATOR:
            raise InvalidRequest("Name the user or the tenant to erase.")
        return await self._job.request(owner, is_whole_tenant=user_id is None)

    async def wait(self, erasure_id: str) -> None:
        await self.runtime.runs.wait(erasure_id)
        async with self.runtime.database.read() as db:
            error = (await runs.get(db, OPERATOR, erasure_id)).run.error
        if error:
            raise Unavailable(f"The erasure is not complete, so ask for it again. {error.message}")
