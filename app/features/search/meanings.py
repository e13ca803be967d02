"""Search by meaning: giving passages their vectors, and finding those nearest to a query's."""

import asyncio
import logging
from collections.abc import Collection as Many
from collections.abc import Sequence
from contextlib import suppress

from sqlalchemy import bindparam, or_, select

from ...core.errors import InvalidRequest, TooMany, Unavailable
from ...store.database import Database, Row, Session
from ...store.sql import SECOND, micros
from .billing import Billing
from .collection import Collection, in_block, in_collection
from .embeddings import Embedder, Vector
from .tables import collections, passages, vectors
from .vector_stores import VectorStore

log = logging.getLogger("treadle.search")

BATCH, COLLECTIONS_AT_ONCE = 32, 8
CLAIM_SECONDS, RETRY_SECONDS, QUERY_SECONDS = 60, 5, 5

_own = collections.c
_STATE = select(collections).where(in_collection(collections))
_LOCK = _STATE.with_for_update()
_BEHIND = (
    select(collections)
    .where(or_(_own.embedded_to < _own.next_number, _own.embedded_by != bindparam("by")))
    .where(_own.embed_after <= bindparam("now"))
    .order_by(_own.embed_after)
    .limit(bindparam("limit"))
)
_UPDATE = collections.update().where(in_collection(collections))
_CLAIM = _UPDATE.where(_own.embed_after == bindparam("seen"), _own.embed_after <= bindparam("now"))
_TEXTS = select(passages.c.number, passages.c.text).where(in_block(passages))
_TEXTS = _TEXTS.order_by(passages.c.number).limit(bindparam("limit"))
_NUMBERS = select(passages.c.number).where(in_block(passages))
_FORGET = vectors.delete().where(in_collection(vectors))


def _scaled(scores: dict[int, float]) -> dict[int, float]:
    """Up to 1, from just above the 0 of a passage that is not among them."""
    low, high = min(scores.values(), default=0), max(scores.values(), default=0)
    return {n: 0.01 + 0.99 * (score - low) / (high - low) if high > low else 1 for n, score in scores.items()}


class Meanings:
    def __init__(self, database: Database, embedder: Embedder, store: VectorStore, billing: Billing) -> None:
        self._database, self._embedder, self._store, self._billing = database, embedder, store, billing
        self._name = f"{embedder.name} {store.name}"  # vectors that were made in another way are made again

    async def embedded_to(self, db: Session, collection: Collection) -> int:
        """The passages below this number have their vectors."""
        return self._progress(await db.first(_STATE, **collection.values))

    def _progress(self, state: Row | None) -> int:
        return state.embedded_to if state and state.embedded_by == self._name else 0

    async def fused(
        self,
        by_words: dict[int, float],
        collection: Collection,
        blocks: Sequence[Row],
        query: str,
        among: Many[int] | None,
        limit: int,
        asker: str,
    ) -> dict[int, float]:
        """The mean of the scores by words and by meaning. Unlike a fusion of ranks, it keeps how clear a lead is."""
        if not (embedded_to := self._progress(blocks[0])):
            return by_words
        try:
            vector = await self._vector_of_query(query, asker)
        except (Unavailable, InvalidRequest, TooMany, TimeoutError) as error:
            log.warning("A search went by words alone: %s", str(error) or "the embedding model is slow to answer.")
            return by_words
        words, meanings = (
            _scaled(by_words),
            _scaled(await self._store.nearest(collection, blocks, vector, among, limit)),
        )
        meanings |= {number: score for number, score in words.items() if number >= embedded_to}  # no vector yet
        means = {number: (words.get(number, 0) + meanings.get(number, 0)) / 2 for number in words | meanings}
        return dict(sorted(means.items(), key=lambda each: -each[1]))

    async def _vector_of_query(self, query: str, asker: str) -> Vector:
        await self._billing.check(asker)
        async with asyncio.timeout(QUERY_SECONDS):
            (vector,), tokens = await self._embedder.embed([query], is_query=True)
        if spent := await self._billing.priced(tokens):
            async with self._database.transaction() as db:
                await self._billing.add(db, asker, spent)
        return vector

    async def embed_next(self, only: Collection | None = None) -> bool:
        """A batch for each of a few collections, which take turns. False if there was nothing to do."""
        async with self._database.read() as db:
            if only:
                behind = [row for row in await db.all(_STATE, **only.values) if self._progress(row) < row.next_number]
            else:
                behind = await db.all(_BEHIND, by=self._name, now=micros(), limit=COLLECTIONS_AT_ONCE)
        outcomes = await asyncio.gather(*map(self._claim_and_embed, behind), return_exceptions=True)
        for outcome in outcomes:
            if isinstance(outcome, BaseException):
                raise outcome
        return any(outcomes)

    async def _claim_and_embed(self, state: Row) -> bool:
        """The claim keeps replicas from paying for the same vectors. After a crash it runs out."""
        collection, until = Collection(state.owner, state.collection), micros() + CLAIM_SECONDS * SECOND
        async with self._database.transaction() as db:
            if not await db.run(_CLAIM, **collection.values, seen=state.embed_after, now=micros(), embed_after=until):
                return False
        try:
            await self._billing.check(collection.owner)
            await self._embed_batch(collection, state, until)
        except TooMany:  # the budget is looked at again when the claim runs out
            return False
        except BaseException as error:
            pause = RETRY_SECONDS * SECOND if isinstance(error, Exception) else 0
            with suppress(Unavailable):
                async with self._database.transaction() as db:
                    await db.run(_CLAIM, **collection.values, seen=until, now=until, embed_after=micros() + pause)
            raise
        return True

    async def _embed_batch(self, collection: Collection, state: Row, claim: int) -> None:
        first = self._progress(state)
        async with self._database.read() as db:
            rows = await db.all(_TEXTS, **collection.values, first=first, last=state.next_number - 1, limit=BATCH)
        end = rows[-1].number + 1 if len(rows) == BATCH else state.next_number
        made, tokens = await self._vectors(rows) if rows else ({}, 0)
        spent = await self._billing.priced(tokens)
        async with self._database.transaction() as db:
            now = await db.first(_LOCK, **collection.values)
            if now and spent:  # with no row its owner was erased, and must not be named again
                await self._billing.add(db, collection.owner, spent)
            if not now or now.embed_after != claim:
                return
            if not first:
                await db.run(_FORGET, **collection.values)
            left = {row.number for row in await db.all(_NUMBERS, **collection.values, first=first, last=end - 1)}
            await self._store.add(db, collection, {number: made[number] for number in left & made.keys()})
            await db.run(_UPDATE, **collection.values, embedded_by=self._name, embedded_to=end, embed_after=micros())

    async def _vectors(self, rows: Sequence[Row]) -> tuple[dict[int, Vector], int]:
        """With their tokens. A passage that the model refuses is found by its words, and holds up no other."""
        try:
            made, tokens = await self._embedder.embed([row.text for row in rows])
        except InvalidRequest as error:
            if len(rows) > 1:
                first, first_tokens = await self._vectors(rows[: len(rows) // 2])
                rest, rest_tokens = await self._vectors(rows[len(rows) // 2 :])
                return first | rest, first_tokens + rest_tokens
            _, tokens = await self._embedder.embed(["Hello."])  # raises if it refuses every text, as under a wrong name
            log.warning("A passage gets no vector: %s", error)
            return {}, tokens
        return {row.number: vector for row, vector in zip(rows, made, strict=True)}, tokens
