"""The index. All of it is made from other tables, so none of it is exported."""

from dataclasses import replace
from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Index, Integer

from ...store.tables import Belongs, key, required, table
from ...store.types import Bytes, Document, Name

MESSAGES = "messages"
"""The name of the collection that holds a user's messages."""

_OWNED = Belongs(owner="owner", is_derived=True)


def _collection() -> tuple[Column[str], Column[str]]:
    return key("owner", Name(255)), key("collection", Name(80))


async def _forget_thread(db: Any, thread: Any) -> None:
    from .collection import Collection
    from .index import remove

    await remove(db, Collection(thread.owner, MESSAGES), thread.uid)


# The postings of a block, sorted into buckets by their terms.
buckets = table(
    "search_buckets",
    _OWNED,
    *_collection(),
    key("bucket", Integer),
    key("block", Integer),
    required("filled_to", Integer),  # the block's passages from this number on came later
    required("postings", Bytes),
)

vectors = table(
    "search_vectors",
    _OWNED,
    *_collection(),
    key("number", Integer),
    Column("vector", Bytes),  # with pgvector it stays null, and a column `embedding` is added
)

passages = table(
    "search_passages",
    replace(_OWNED, thread="source", sequence="position", deleting=_forget_thread),
    *_collection(),
    key("number", Integer),  # in the order of arrival, and never used again
    required("source", Name(40)),  # the uid of a document, or of the thread that holds a message
    required("label", Name(255)),  # the id that callers know that document or message by
    required("position", Integer),  # a message's sequence, or the passage's place in its document
    Column("page", Integer),
    required("written_at", BigInteger),
    required("length", Integer),  # in terms
    required("postings", Bytes),
    required("text", Document),
    Index("treadle_search_passages_source", "source", "position"),
)

blocks = table(
    "search_blocks",
    _OWNED,
    *_collection(),
    key("block", Integer),
    required("passages", Integer),
    required("length", Integer),  # of them all
    required("needs_buckets", Boolean),
    Index("treadle_search_blocks_due", "needs_buckets"),
)

# What one search looks through, and ranks by: a user's messages, or a knowledge base.
collections = table(
    "search_collections",
    _OWNED,
    *_collection(),
    required("uid", Name(40)),  # tells it from an earlier one that was erased
    required("next_number", Integer),
    required("embedded_by", Name(255)),
    required("embedded_to", Integer),  # the passages below this number have their vectors
    required("embed_after", BigInteger),  # until then a process is at it, or is pausing after a failure
)
