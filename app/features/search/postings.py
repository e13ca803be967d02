"""A posting says how often a term stands in a passage. A passage's row and a bucket hold them in the same form.

A collection's passages are numbered, and each `BLOCK` of numbers is a block. A new passage costs one row. Once its
block is full, or has grown long enough to slow a search, the block's postings are copied into `BUCKETS` rows, of which
a search reads one for each of its terms.
"""

import struct
from collections.abc import Iterable
from itertools import repeat

from ...core.fairness import in_slices

BLOCK, BUCKETS = 2048, 1024

FIELDS = [("term", "<u8"), ("number", "<u4"), ("count", "<u2"), ("length", "<u2")]  # as numpy reads them
_POSTING = struct.Struct("<QIHH")
_LOW_BITS, _WHOLE = struct.Struct("<H14x"), struct.Struct("16s")  # of its term, which give its bucket; and its bytes


def pack(terms: Iterable[int], counts: Iterable[int], number: int, length: int) -> bytes:
    return b"".join(map(_POSTING.pack, terms, repeat(number), counts, repeat(length)))


async def into_buckets(passages: Iterable[bytes]) -> list[bytes]:
    buckets = [bytearray() for _ in range(BUCKETS)]

    def sort(postings: bytes) -> None:
        for (low_bits,), (posting,) in zip(_LOW_BITS.iter_unpack(postings), _WHOLE.iter_unpack(postings), strict=True):
            buckets[low_bits % BUCKETS] += posting

    await in_slices(map(sort, passages))
    return list(map(bytes, buckets))
