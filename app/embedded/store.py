"""The service's database, for a program that has no server."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from pydantic import SecretStr

from ..core.conversation import Thread
from ..core.errors import InvalidRequest, NotFound
from ..core.identity import Principal
from ..core.runs import Decision
from ..features.approvals import ApprovalRequest, Approvals
from ..features.erasure import Erasure
from ..service.runtime import Runtime
from ..settings import Settings
from . import values
from .host import close_host
from .storage import Storage
from .temporary import temporary_storage


class ThreadStore:
    """Threads in a database, which a server may share. With no `url`, it is the one that the settings name."""

    def __init__(self, url: str | None = None, *, settings: Settings | None = None) -> None:
        settings = settings or Settings()
        where = {"data_dir": settings.data_dir.absolute(), **({"database_url": SecretStr(url)} if url else {})}
        self.storage = Storage(settings.model_copy(update=where))

    async def save(self, thread: Thread) -> Thread:
        """Store what is new in the thread, and process its pending attachments. Its user and tenant own it."""
        host = await self.storage.host()
        principal = values.as_principal(thread.user_id, thread.tenant)
        mirror = self.storage.mirror(host, principal.owner, thread)
        stored = await mirror.find()
        new = await mirror.unsaved(stored)
        if new and stored and stored.thread.active_run_id:
            await self.storage.make_way(host, mirror.owner, stored.thread.active_run_id)
        await mirror.push(stored, new, principal)
        await mirror.pull()
        return thread

    async def get(self, thread_id: str, *, user_id: str | None = None, tenant: str | None = None) -> Thread | None:
        mirror = self.storage.mirror(await self.storage.host(), values.as_owner(user_id, tenant), Thread(id=thread_id))
        return mirror.thread if await mirror.pull() else None

    async def list(
        self,
        limit: int = 100,
        offset: int = 0,
        *,
        user_id: str | None = None,
        tenant: str | None = None,
        title: str = "",
        metadata: Mapping[str, Any] | None = None,
    ) -> list[Thread]:
        """One user's threads with their messages, most recently active first."""
        if limit < 1 or offset < 0:
            raise InvalidRequest("limit is at least 1, and offset at least 0.")
        threads, owner = (await self._runtime()).threads, values.as_owner(user_id, tenant)
        settings = self.storage.settings
        wanted = values.as_json(settings, "title", title), values.as_metadata(settings, metadata)
        page = await threads.recent(owner, offset + limit, None, *wanted)
        return [
            thread for each in page.data[offset:] if (thread := await self.get(each.id, user_id=user_id, tenant=tenant))
        ]

    async def update_metadata(
        self, thread_id: str, metadata: Mapping[str, Any], *, user_id: str | None = None, tenant: str | None = None
    ) -> None:
        """Merge into the stored metadata, where `None` removes a key."""
        changes = {"metadata": values.as_metadata(self.storage.settings, metadata)}
        threads = (await self._runtime()).threads
        await threads.update(values.as_owner(user_id, tenant), values.as_name("thread_id", thread_id), changes)

    async def delete(self, thread_id: str, *, user_id: str | None = None, tenant: str | None = None) -> bool:
        """Cancel its run and remove it, with its files. False if there was no such thread."""
        runs = (await self._runtime()).runs
        with suppress(NotFound):
            await runs.delete_thread(values.as_owner(user_id, tenant), values.as_name("thread_id", thread_id))
            return True
        return False

    async def erase_user(self, user_id: str, *, tenant: str | None = None) -> None:
        """Remove all that is the user's, for good. Totals of usage stay, with no name."""
        await self._erase(values.as_name("user_id", user_id), tenant)

    async def erase_tenant(self, tenant: str) -> None:
        """The same, for a tenant and all its users."""
        await self._erase(None, values.as_name("tenant", tenant))

    async def _erase(self, user_id: str | None, tenant: str | None) -> None:
        erasure = (await self._runtime()).feature(Erasure)
        await erasure.wait(await erasure.begin(user_id, tenant))

    async def approvals(self, decider: Principal, *, limit: int = 100) -> Sequence[ApprovalRequest]:
        """The calls that others in the decider's tenant have asked one of their roles to decide, oldest first."""
        approvals = (await self._runtime()).feature(Approvals)
        return (await approvals.waiting_for(decider, "pending", limit, None)).data

    async def decide(self, decider: Principal, decision: Decision) -> ApprovalRequest:
        """The outcome arrives in the thread of the user who asked."""
        return await (await self._runtime()).feature(Approvals).decide(decider, decision, is_trusted=True)

    async def aclose(self) -> None:
        """Close this loop's connections now, and not when the loop ends. The store may be used again."""
        await close_host(self.storage.settings)

    async def _runtime(self) -> Runtime:
        return (await self.storage.host()).runtime


def storage_of(store: ThreadStore | None) -> Storage:
    return store.storage if store else temporary_storage()
