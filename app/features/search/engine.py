"""Searching a collection, and keeping every collection up to date."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from collections.abc import Collection as Many
from dataclasses import dataclass
from weakref import WeakValueDictionary

from sqlalchemy import ClauseElement, bindparam, select

from ...core.errors import InvalidRequest, Unavailable
from ...durable.periodic import PeriodicTask
from ...ranking import query_terms
from ...service.runtime import Runtime
from ...store.database import Row, Session
from ...store.sql import for_each, in_parts
from . import index
from .billing import Billing
from .collection import Collection, in_collection
from .embeddings import resolve_embedder
from .meanings import Meanings
from .postings import BLOCK, BUCKETS
from .tables import blocks, buckets, collections, passages
from .vector_stores import open_vector_store

log = logging.getLogger("treadle.search")

MAX_QUERY_CHARS = 2000
QUERY_SCHEMA = {"type": "string", "maxLength": MAX_QUERY_CHARS, "description": "The words to look for."}  # in tools
ROUND_SECONDS = 2  # what arrives in that time is indexed together, which costs far less than one by one
CATCH_UP_SECONDS = 5  # how long a search on a server waits for what is not indexed yet
FUSED_DEPTH = 100
LONG_TAIL = 200  # passages outside the buckets, at which a search has those filled again

Backlog = Callable[[Collection | None], Awaitable[bool]]
"""Indexes one batch of what is waiting, in a collection or in any. Returns whether there may be more."""

_BLOCKS = (
    select(blocks.c.block, blocks.c.passages, blocks.c.length)
    .add_columns(*collections.c["uid", "next_number", "embedded_by", "embedded_to"])
    .join_from(blocks, collections, in_collection(collections))
    .where(in_collection(blocks), blocks.c.passages > 0)
)
_OF_SOURCE = select(passages.c.number).where(
    passages.c.source == bindparam("source"), passages.c.position <= bindparam("last")
)


def _buckets(dialect: str) -> ClauseElement:
    query = select(*buckets.c["block", "filled_to", "postings"]).where(in_collection(buckets))
    return for_each(dialect, query, buckets.c.bucket, "buckets")


def _places(dialect: str) -> ClauseElement:
    query = select(*passages.c["number", "source", "label", "position", "page", "written_at"])
    return for_each(dialect, query.where(in_collection(passages)), passages.c.number, "numbers")


def _texts(dialect: str) -> ClauseElement:
    query = select(passages.c.number, passages.c.text).where(in_collection(passages))
    return for_each(dialect, query, passages.c.number, "numbers")


@dataclass
class Hit:
    number: int
    source: str
    label: str
    position: int
    page: int | None
    written_at: int
    score: float


class Engine:
    """A server indexes in the background. A program that serves nothing indexes when it searches."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._database, self._is_server = runtime, runtime.database, runtime.is_server
        self._embedding_model = runtime.settings.embedding_model
        self._meanings: Meanings | None = None
        self._backlogs: list[Backlog] = []
        self._slow_blocks: set[tuple[Collection, int]] = set()
        self._catching_up = WeakValueDictionary[Collection, asyncio.Lock]()  # two searches would do the same work
        self._indexing = PeriodicTask(self._index, retry_seconds=ROUND_SECONDS)
        self._embedding = PeriodicTask(self._embed, retry_seconds=ROUND_SECONDS)  # apart, since a model can be slow
        self.periodic = (
            [self._indexing, *([self._embedding] if self._embedding_model else [])] if self._is_server else []
        )

    async def start(self) -> None:
        if self._embedding_model:
            embedder = resolve_embedder(self._embedding_model)
            store = await open_vector_store(self._database)
            self._meanings = Meanings(self._database, embedder, store, Billing(self._runtime, embedder))

    # Indexing

    def watch(self, backlog: Backlog) -> None:
        self._backlogs.append(backlog)

    def wake(self) -> None:
        """Index now, and not in the next round."""
        self._indexing.wake()

    async def _index(self) -> float:
        more = [await backlog(None) for backlog in self._backlogs]
        self._embedding.wake()
        if await self._fill_buckets() or any(more):
            return 0
        return ROUND_SECONDS

    async def _fill_buckets(self) -> bool:
        """Fill the buckets of one block. Returns false if no block needs that."""
        due = self._slow_blocks.pop() if self._slow_blocks else await index.block_without_buckets(self._database)
        if due:
            await index.fill_buckets(self._database, *due)
        return bool(due)

    async def _embed(self) -> float | None:
        return 0 if self._meanings and await self._meanings.embed_next() else None

    async def catch_up(self, collection: Collection, backlog: Backlog) -> None:
        """Index what is waiting, so that a search finds what was stored just before it."""
        deadline = time.monotonic() + CATCH_UP_SECONDS
        try:
            async with self._catching_up.setdefault(collection, asyncio.Lock()):
                while (not self._is_server or time.monotonic() < deadline) and await backlog(collection):
                    pass
            self._embedding.wake()
            while not self._is_server and await self._fill_buckets():
                pass
            while not self._is_server and self._meanings and await self._meanings.embed_next(collection):
                pass
        except (Unavailable, InvalidRequest) as error:  # the database may be read-only, or the model down
            log.warning("A search went ahead with what is indexed so far: %s", error)

    async def complete_to(self, db: Session, collection: Collection) -> int:
        """The passages below this number need nothing more. The others wait for their vectors."""
        return await self._meanings.embedded_to(db, collection) if self._meanings else 2**31 - 1

    # Searching

    async def search(
        self, collection: Collection, query: str, limit: int, within: Mapping[str, int] | None = None, *, asker: str
    ) -> list[Hit]:
        """The best passages. `within` narrows it to some sources, each up to a position. `asker` pays."""
        if not query.strip() or len(query) > MAX_QUERY_CHARS:
            raise InvalidRequest(f"A search needs a query of 1 to {MAX_QUERY_CHARS} characters.")
        async with self._database.read() as db:
            sizes = await db.all(_BLOCKS, **collection.values)
            among = None if within is None else await _numbers(db, within)
            if not sizes or among == []:
                return []
            terms = query_terms(query)
            postings = await self._postings(db, collection, terms, sizes) if terms else []
        depth = max(limit, FUSED_DEPTH) if self._meanings else limit
        scores = await asyncio.to_thread(_by_words, postings, terms, sizes, among, depth)
        if self._meanings:
            scores = await self._meanings.fused(scores, collection, sizes, query, among, depth, asker)
        return await self._hits(collection, dict(list(scores.items())[:limit]))

    async def _postings(
        self, db: Session, collection: Collection, terms: Many[int], sizes: Sequence[Row]
    ) -> list[bytes]:
        """A block has all of its buckets or none. For what they do not cover, the passages' own rows are read."""
        rows = await db.all(_buckets, **collection.values, buckets=sorted({term % BUCKETS for term in terms}))
        filled_to = {row.block: row.filled_to for row in rows}
        for each in sizes:
            first = filled_to.get(each.block, each.block * BLOCK)
            if first < min((each.block + 1) * BLOCK, each.next_number):
                tail = await db.all(index.POSTINGS, **collection.values_of_block(each.block) | {"first": first})
                rows += tail
                if len(tail) >= LONG_TAIL:
                    self._slow_blocks.add((collection, each.block))
                    self.wake()
        return [row.postings for row in rows]

    async def _hits(self, collection: Collection, scores: dict[int, float]) -> list[Hit]:
        places: dict[int, Row] = {}
        async with self._database.read() as db:
            for numbers in in_parts(scores):
                places |= {row.number: row for row in await db.all(_places, **collection.values, numbers=numbers)}
        return [Hit(**places[number]._asdict(), score=score) for number, score in scores.items() if number in places]

    async def texts(self, db: Session, collection: Collection, hits: Many[Hit]) -> dict[int, str]:
        """Each hit's text, by its number. A passage that has just been removed has none."""
        return dict(await db.all(_texts, **collection.values, numbers=[hit.number for hit in hits])) if hits else {}


def _by_words(
    postings: Sequence[bytes], terms: Many[int], sizes: Sequence[Row], among: Many[int] | None, limit: int
) -> dict[int, float]:
    from . import scoring

    count, length = sum(block.passages for block in sizes), sum(block.length for block in sizes)
    return scoring.by_words(postings, terms, count, length, among, limit)


async def _numbers(db: Session, within: Mapping[str, int]) -> list[int]:
    return [row.number for source, last in within.items() for row in await db.all(_OF_SOURCE, source=source, last=last)]
