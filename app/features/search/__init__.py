"""One search engine, and the search over a user's messages. Knowledge and memory are built on it."""

from ...service.feature import Feature
from ...service.runtime import Runtime
from ...store import unindexed
from ...store.database import Session
from .collection import Collection
from .embeddings import resolve_embedder
from .engine import MAX_QUERY_CHARS, QUERY_SCHEMA, Engine, Hit
from .guarding import guarded
from .index import Entry, Origin, add, remove
from .message_indexing import searchable
from .message_search import FoundMessage, MessageSearch

__all__ = [
    "MAX_QUERY_CHARS",
    "QUERY_SCHEMA",
    "Collection",
    "Engine",
    "Entry",
    "FoundMessage",
    "Hit",
    "MessageSearch",
    "Origin",
    "Search",
    "add",
    "guarded",
    "remove",
    "resolve_embedder",
    "searchable",
]


class Search(Feature):
    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self.engine = Engine(runtime)
        self.messages = MessageSearch(runtime.database, self.engine)
        self.periodic = self.engine.periodic

    async def start(self) -> None:
        await self.engine.start()

    async def on_move(self, db: Session, old: str, new: str) -> None:
        await unindexed.start_over(db, new)
