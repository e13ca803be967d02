"""Adding passages to the index, and taking them out. A collection's row is the lock for both."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ClauseElement, bindparam, func, select

from ...core.fairness import in_slices
from ...core.records import new_id
from ...ranking import Passage, terms
from ...store.database import Database, Session
from ...store.sql import one_of, upsert
from . import postings
from .collection import Collection, in_block, in_collection
from .postings import BLOCK, BUCKETS
from .tables import blocks, buckets, collections, passages, vectors

FEW_PASSAGES = 64  # a block with no more left is quicker to read as it is
MAX_CONTEXT_CHARS = 1000

_RESERVE = upsert(collections, add=["next_number"])
_STATE = select(collections.c.next_number, collections.c.uid).where(in_collection(collections))
_LOCK = _STATE.with_for_update()
_ADD_PASSAGE, _ADD_BUCKET = passages.insert(), buckets.insert()
_ADD_TO_BLOCK = upsert(blocks, add=["passages", "length"], replace=["needs_buckets"])
_OF_SOURCE = passages.c.source == bindparam("of_source")
_SIZES = select(passages.c.number, passages.c.length).where(_OF_SOURCE)
_DELETE = passages.delete().where(_OF_SOURCE)
_DUE = select(blocks.c.owner, blocks.c.collection, blocks.c.block).where(blocks.c.needs_buckets == bindparam("due"))
_NEXT_DUE = _DUE.limit(bindparam("limit"))
POSTINGS = select(passages.c.postings).where(in_block(passages))
_COUNT = select(func.count()).where(in_block(passages))
_FILLED_TO = select(buckets.c.filled_to).where(
    in_collection(buckets), buckets.c.bucket == 0, buckets.c.block == bindparam("of_block")
)
_UPDATE_BLOCK = blocks.update().where(in_collection(blocks), blocks.c.block == bindparam("of_block"))


def _next_numbers(dialect: str) -> ClauseElement:
    of_owners = one_of(dialect, collections.c.owner, "owners"), collections.c.collection == bindparam("name")
    return select(collections.c.owner, collections.c.next_number).where(*of_owners)


def _delete_buckets(dialect: str) -> ClauseElement:
    each = one_of(dialect, buckets.c.bucket, "buckets")  # naming them all lets the key be used
    return buckets.delete().where(in_collection(buckets), each, buckets.c.block == bindparam("of_block"))


def _delete_vectors(dialect: str) -> ClauseElement:
    return vectors.delete().where(in_collection(vectors), one_of(dialect, vectors.c.number, "numbers"))


class Origin(NamedTuple):
    """Where a passage is from. The table `passages` explains the fields."""

    source: str
    label: str
    position: int
    written_at: int


class Entry:
    """A passage with its terms counted, which takes too long to do inside a transaction."""

    def __init__(self, origin: Origin, passage: Passage, context: str = "") -> None:
        """The passage is found by the words of its `context` too, such as its document's title."""
        counts = Counter(terms(passage.text))
        if context:
            counts.update(terms(context[:MAX_CONTEXT_CHARS]))
        self.origin, self.passage = origin, passage
        self.terms, self.counts = array("Q", counts), array("H", counts.values())  # a tenth of the Counter's memory


async def add(db: Session, name: str, by_owner: Mapping[str, Sequence[Entry]]) -> dict[str, int]:
    """To each owner's collection of that name. Returns the number that the first of each owner's entries got."""
    if not (owners := sorted(by_owner)):
        return {}
    new = {"collection": name, "uid": new_id("c"), "embedded_by": "", "embedded_to": 0, "embed_after": 0}
    await db.run_each(_RESERVE, [{"owner": owner, "next_number": len(by_owner[owner]), **new} for owner in owners])
    ends: dict[str, int] = dict(await db.all(_next_numbers, owners=owners, name=name))
    firsts = {owner: ends[owner] - len(by_owner[owner]) for owner in owners}
    rows, changes = list[dict[str, Any]](), list[dict[str, Any]]()
    for owner in owners:
        collection = Collection(owner, name)
        own = await in_slices(_row(collection, *each) for each in enumerate(by_owner[owner], firsts[owner]))
        changes += _block_changes(collection, _by_block([(row["number"], row["length"]) for row in own]), ends[owner])
        rows += own
    await db.run_each(_ADD_PASSAGE, rows)
    await db.run_each(_ADD_TO_BLOCK, changes)
    return firsts


def _row(collection: Collection, number: int, entry: Entry) -> dict[str, Any]:
    length = sum(entry.counts)
    return {
        **collection.columns,
        "number": number,
        **entry.origin._asdict(),
        "page": entry.passage.page,
        "length": length,
        "postings": postings.pack(entry.terms, entry.counts, number, length),
        "text": entry.passage.text.replace("\0", " "),  # PostgreSQL refuses it
    }


def _by_block(sizes: Sequence[tuple[int, int]]) -> dict[int, dict[int, int]]:
    """Passages' lengths by their numbers, for each block."""
    lengths = defaultdict[int, dict[int, int]](dict)
    for number, length in sizes:
        lengths[number // BLOCK][number] = length
    return lengths


def _block_changes(
    collection: Collection, changed: Mapping[int, Mapping[int, int]], next_number: int, sign: int = 1
) -> Iterator[dict[str, Any]]:
    for block, lengths in changed.items():
        sums = {"passages": sign * len(lengths), "length": sign * sum(lengths.values())}
        yield {**collection.columns, "block": block, **sums, "needs_buckets": block < next_number // BLOCK}


async def remove(db: Session, collection: Collection, source: str) -> None:
    """Nothing of the source stays behind: the buckets that it was in go, and are made again without it."""
    next_number = await db.number(_LOCK, **collection.values)
    if not (next_number and (changed := _by_block(await db.all(_SIZES, of_source=source)))):
        return
    await db.run_each(_ADD_TO_BLOCK, list(_block_changes(collection, changed, next_number, -1)))
    await db.run(_DELETE, of_source=source)
    for block, lengths in changed.items():
        await db.run(_delete_vectors, **collection.values, numbers=list(lengths))
        await _empty_buckets(db, collection, block)


async def _empty_buckets(db: Session, collection: Collection, block: int) -> None:
    if await db.number(_FILLED_TO, **collection.values, of_block=block):
        await db.run(_delete_buckets, **collection.values, of_block=block, buckets=list(range(BUCKETS)))


async def block_without_buckets(database: Database) -> tuple[Collection, int] | None:
    """A full one."""
    async with database.read() as db:
        due = await db.first(_NEXT_DUE, due=True, limit=1)
    return (Collection(due.owner, due.collection), due.block) if due else None


async def fill_buckets(database: Database, collection: Collection, block: int) -> None:
    block_end = (block + 1) * BLOCK
    async with database.read() as db:
        state = await db.first(_STATE, **collection.values)
        end = min(block_end, state.next_number if state else 0)
        covered = collection.values_of_block(block) | {"last": end - 1}
        found = [row.postings for row in await db.all(POSTINGS, **covered)]
    filled = await postings.into_buckets(found) if len(found) > FEW_PASSAGES else []
    async with database.transaction() as db:
        now = await db.first(_LOCK, **collection.values)
        # Those passages can only become fewer, so the same count shows that they have not changed.
        if not (state and now and now.uid == state.uid and await db.number(_COUNT, **covered) == len(found)):
            return
        if end > await db.number(_FILLED_TO, **collection.values, of_block=block):  # or another replica was quicker
            await _empty_buckets(db, collection, block)
            where = {**collection.columns, "block": block, "filled_to": end}
            await db.run_each(_ADD_BUCKET, [{**where, "bucket": n, "postings": each} for n, each in enumerate(filled)])
        if end == block_end:
            await db.run(_UPDATE_BLOCK, **collection.values, of_block=block, needs_buckets=False)
