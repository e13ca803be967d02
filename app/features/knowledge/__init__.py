"""Knowledge bases: documents that agents search and cite."""

import asyncio
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from ...agent.execution import AgentExecution
from ...agent.knowledge import KnowledgeSpec
from ...agent.middleware import Middleware
from ...agent.spec import AgentSpec
from ...core.errors import ConfigurationError
from ...core.identity import Principal
from ...durable.periodic import PeriodicTask
from ...service.feature import Feature
from ...service.runtime import Runtime
from ...store.database import Session
from ..search import Search
from .base import Base, collection_of
from .citing import Citing
from .folder import Folder
from .indexing import index_documents, start_over
from .records import Content, Document, PassageMatch

__all__ = ["Base", "Content", "Document", "KnowledgeBases", "PassageMatch"]

SYNC_SECONDS = 10


class KnowledgeBases(Feature):
    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self._folders: dict[tuple[str, Path], Folder] = {}
        self._served: dict[str, KnowledgeSpec] = {}
        for spec in (spec for each in runtime.agents.values() for agent in each.team() for spec in agent.knowledge):
            if self._served.setdefault(spec.name, spec) != spec:
                raise ConfigurationError(f"Two different knowledge bases are named {spec.name!r}. Rename one.")
            self._folder(spec)
        if self._folders:
            self.periodic = [PeriodicTask(self._sync_folders, retry_seconds=SYNC_SECONDS)]

    async def start(self) -> None:
        if self._served:
            self.runtime.feature(Search).engine.watch(partial(index_documents, self.runtime.database))

    async def stop(self) -> None:
        for folder in self._folders.values():
            await folder.stop()

    async def on_move(self, db: Session, old: str, new: str) -> None:
        await start_over(db, new)

    def base(self, spec: KnowledgeSpec, principal: Principal) -> Base:
        return Base(self.runtime, spec, principal, self._folder(spec))

    async def visible_to(self, principal: Principal, is_operator: bool) -> dict[str, KnowledgeSpec]:
        """The bases of the agents and members that a caller may use. An operator of the whole service has them all."""
        if is_operator and not principal.tenant:
            return self._served
        found: dict[str, KnowledgeSpec] = {}
        leads = [each for each in self.runtime.agents.values() if any(agent.knowledge for agent in each.team())]
        waiting = [each for each in leads if await self.runtime.audience.admits(each, principal)]
        while waiting:
            each = waiting.pop()
            if not (any(agent.knowledge for agent in each.team()) and await each.allows(principal)):
                continue
            if isinstance(each, AgentSpec):
                found |= {spec.name: spec for spec in each.knowledge}
            waiting += each.members.values() if isinstance(each, AgentSpec) else each.team()
        return found

    def outer_middleware(self, execution: AgentExecution) -> Sequence[Middleware]:
        if not (specs := execution.agent.knowledge):
            return ()
        return [Citing(execution, [self.base(spec, execution.state.principal) for spec in specs])]

    def _folder(self, spec: KnowledgeSpec) -> Folder | None:
        if spec.path is None:
            return None
        if (key := (spec.name, Path(spec.path))) not in self._folders:
            self._folders[key] = Folder(self.runtime, spec.name, collection_of(spec, Principal(None)), key[1])
        return self._folders[key]

    async def _sync_folders(self) -> float:
        await asyncio.gather(*(folder.sync() for folder in self._folders.values()))
        return SYNC_SECONDS
