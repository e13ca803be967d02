"""A posting says how often a term stands in a passage. A passage's row and a bucket hold them in the same form.

A collection's passages are numbered, and each `BLOCK` of numbers is a block. A new passage costs one row. Once its
block is full, or has grown long enough to slow a search, the block's postings are copied into `BUCKETS` rows, of which
a search reads one for each of its terms.
"""

import struct
from collections.abc import Iterable, Mapping

BLOCK, BUCKETS = 2048, 1024

FIELDS = [("term", "<u8"), ("number", "<u4"), ("count", "<u2"), ("length", "<u2")]  # as numpy reads them
_POSTING = struct.Struct("<QIHH")


def pack(counts: Mapping[int, int], number: int, length: int) -> bytes:
    return b"".join([_POSTING.pack(term, number, count, length) for term, count in counts.items()])


def into_buckets(passages: Iterable[bytes]) -> list[bytes]:
    buckets = [list[bytes]() for _ in range(BUCKETS)]
    for postings in passages:
        for posting in _POSTING.iter_unpack(postings):
            buckets[posting[0] % BUCKETS].append(_POSTING.pack(*posting))
    return [b"".join(bucket) for bucket in buckets]
