"""Where vectors are kept and compared. Both ways compare all of a collection's, so neither misses a passage."""

import asyncio
import struct
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Collection as Many
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import bindparam, column, func, select, table, text

from ...core.encoding import to_json_text
from ...store.database import Database, Row, Session
from ...store.sql import one_of
from .collection import Collection, in_block, in_collection
from .embeddings import Vector
from .postings import BLOCK
from .tables import vectors

CACHE_BYTES = 2**29


class VectorStore(ABC):
    name: str

    def __init__(self, database: Database) -> None:
        self._database = database

    @abstractmethod
    async def add(self, db: Session, collection: Collection, new: Mapping[int, Vector]) -> None: ...

    @abstractmethod
    async def nearest(
        self, collection: Collection, blocks: Sequence[Row], vector: Vector, among: Many[int] | None, limit: int
    ) -> dict[int, float]:
        """Similarities by the passages' numbers, best first."""


class PlainVectors(VectorStore):
    """Stored as bytes, and compared in this process, which keeps the blocks that were searched last."""

    name = "plain"
    _ADD = vectors.insert()
    _OF_BLOCK = select(vectors.c.number, vectors.c.vector).where(in_block(vectors), vectors.c.vector.is_not(None))

    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self._cache = OrderedDict[object, tuple[object, Any]]()  # each block's version, and its matrix

    async def add(self, db: Session, collection: Collection, new: Mapping[int, Vector]) -> None:
        packed = {number: struct.pack(f"<{len(vector)}f", *vector) for number, vector in new.items()}
        await db.run_each(self._ADD, [{**collection.columns, "number": n, "vector": v} for n, v in packed.items()])

    async def nearest(
        self, collection: Collection, blocks: Sequence[Row], vector: Vector, among: Many[int] | None, limit: int
    ) -> dict[int, float]:
        from . import scoring

        matrices = [matrix for block in blocks if (matrix := await self._matrix(collection, block))]
        held = sum(matrix[1].nbytes for _, matrix in self._cache.values() if matrix)
        while held > CACHE_BYTES:
            _, (_, matrix) = self._cache.popitem(last=False)
            held -= matrix[1].nbytes if matrix else 0
        return await asyncio.to_thread(scoring.by_vector, matrices, vector, among, limit) if matrices else {}

    async def _matrix(self, collection: Collection, block: Row) -> Any:
        from . import scoring

        embedded_to = min(block.embedded_to, (block.block + 1) * BLOCK)
        key, version = (collection, block.block), (block.uid, block.passages, embedded_to)
        if (kept := self._cache.pop(key, None)) is None or kept[0] != version:
            async with self._database.read() as db:
                rows = await db.all(self._OF_BLOCK, **collection.values_of_block(block.block))
            kept = version, scoring.matrix(rows) if rows else None
        self._cache[key] = kept
        return kept[1]


class PgVectors(VectorStore):
    """Compared by PostgreSQL, so that no replica needs the memory for them."""

    name = "pgvector"
    _AS_VECTOR = "CAST(CAST(:vector AS text) AS vector)"
    _ADD = text(
        "INSERT INTO treadle_search_vectors (owner, collection, number, embedding) "
        f"VALUES (:owner, :collection, :number, {_AS_VECTOR})"
    )
    _DISTANCE = column("embedding").op("<#>")(text(f"(SELECT {_AS_VECTOR})")).label("distance")
    _NEAREST = (
        select(vectors.c.number, _DISTANCE)
        .where(in_collection(vectors), column("embedding").is_not(None))
        .order_by(_DISTANCE)
        .limit(bindparam("limit"))
    )
    _NEAREST_AMONG = _NEAREST.where(one_of("postgresql", vectors.c.number, "among"))

    async def add(self, db: Session, collection: Collection, new: Mapping[int, Vector]) -> None:
        rows = [{**collection.columns, "number": n, "vector": to_json_text(vector)} for n, vector in new.items()]
        await db.run_each(self._ADD, rows)

    async def nearest(
        self, collection: Collection, blocks: Sequence[Row], vector: Vector, among: Many[int] | None, limit: int
    ) -> dict[int, float]:
        asked = {"vector": to_json_text(vector), "among": among and list(among), "limit": limit}
        statement = self._NEAREST if among is None else self._NEAREST_AMONG
        async with self._database.read() as db:
            return {number: -distance for number, distance in await db.all(statement, **collection.values, **asked)}


_HAS_COLUMN = select(func.count()).select_from(table("pg_attribute"))
_HAS_COLUMN = _HAS_COLUMN.where(text("attrelid = to_regclass('treadle_search_vectors') AND attname = 'embedding'"))
# A server may lack the extension, or this role the right to install it.
_ADD_COLUMN = text("""DO $$ BEGIN
    LOCK TABLE treadle_search_vectors;
    CREATE EXTENSION IF NOT EXISTS vector;
    ALTER TABLE treadle_search_vectors ADD COLUMN IF NOT EXISTS embedding vector;
EXCEPTION WHEN feature_not_supported OR undefined_file OR undefined_object OR insufficient_privilege THEN NULL;
END $$""")


async def open_vector_store(database: Database) -> VectorStore:
    if database.driver.dialect.name == "postgresql":
        async with database.transaction() as db:
            if not await db.number(_HAS_COLUMN):
                await db.all(_ADD_COLUMN)
            if await db.number(_HAS_COLUMN):
                return PgVectors(database)
    return PlainVectors(database)
