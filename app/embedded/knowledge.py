"""The knowledge base that users define, and the ways to use it in process."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..agent.knowledge import KnowledgeSpec
from ..core.errors import InvalidRequest
from ..core.files import File
from ..core.identity import Principal
from ..features.knowledge import Base, Content, Document, KnowledgeBases, PassageMatch
from . import values
from .store import ThreadStore, storage_of


@dataclass
class Knowledge(KnowledgeSpec):
    """Documents that an agent can search: the files in the folder `path`, and those that are added.

    With a `scope` of "tenant" or "user", each of those has documents of their own. `description` tells the model what
    they are about. In the methods, `store` is the agent's `session_store`, if it has one.
    """

    async def add(
        self,
        content: str | Path | File,
        *,
        title: str | None = None,
        id: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        principal: Principal | None = None,
        store: ThreadStore | None = None,
    ) -> Document:
        """Add a text or a file. It replaces a document that has the same `id`."""
        base = await self._base(principal, store)
        if isinstance(content, Path | File):
            read = await base.read_file(File.from_path(content) if isinstance(content, Path) else content)
        elif isinstance(content, str) and title:
            read = Content(title, content)
        else:
            raise InvalidRequest("Add a Path, a File, or a string with its title=.")
        document_id = None if id is None else values.as_name("id", id)
        return await base.put(document_id, read.titled(title), values.as_metadata(base.settings, metadata))

    async def delete(self, id: str, *, principal: Principal | None = None, store: ThreadStore | None = None) -> None:
        await (await self._base(principal, store)).delete(values.as_name("id", id))

    async def search(
        self, query: str, limit: int = 10, *, principal: Principal | None = None, store: ThreadStore | None = None
    ) -> list[PassageMatch]:
        if limit < 1:
            raise InvalidRequest("limit is at least 1.")
        return await (await self._base(principal, store)).search(query, limit)

    async def _base(self, principal: Principal | None, store: ThreadStore | None) -> Base:
        host = await storage_of(store).host()
        return host.runtime.feature(KnowledgeBases).base(self, principal or Principal(None))
