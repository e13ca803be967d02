"""The arithmetic of a search. It needs numpy, so it is imported by the first search and not before."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...ranking import rarity, saturation
from .postings import FIELDS

Scores = dict[int, float]
"""By the passages' numbers, best first."""

Array = NDArray[Any]


def by_words(
    rows: Sequence[bytes], terms: Collection[int], passages: int, length: int, among: Collection[int] | None, limit: int
) -> Scores:
    """BM25, from rows that hold every posting of these terms, in a collection of so many passages and terms."""
    postings = np.frombuffer(b"".join(rows), FIELDS)
    wanted = np.array(sorted(terms), np.uint64)
    postings = postings[np.isin(np.ascontiguousarray(postings["term"]), wanted)]
    which = np.searchsorted(wanted, postings["term"])
    rarities = np.array([rarity(int(count), passages) for count in np.bincount(which)])
    weights = rarities[which] * saturation(postings["count"], postings["length"], length / passages)
    sums = np.bincount(postings["number"], weights)
    numbers = np.flatnonzero(sums)
    return _best(numbers, sums[numbers], among, limit)


def matrix(rows: Sequence[tuple[int, bytes]]) -> tuple[Array, Array]:
    """Some passages' numbers, and their vectors."""
    numbers, vectors = zip(*rows, strict=True)
    return np.array(numbers), np.frombuffer(b"".join(vectors), "<f4").reshape(len(rows), -1)


def by_vector(
    matrices: Sequence[tuple[Array, Array]], vector: Sequence[float], among: Collection[int] | None, limit: int
) -> Scores:
    query = np.array(vector, np.float32)
    numbers = np.concatenate([numbers for numbers, _ in matrices])
    return _best(numbers, np.concatenate([vectors @ query for _, vectors in matrices]), among, limit)


def _best(numbers: Array, scores: Array, among: Collection[int] | None, limit: int) -> Scores:
    """Of equals, the newer comes first."""
    if among is not None:
        kept = np.isin(numbers, list(among))
        numbers, scores = numbers[kept], scores[kept]
    if len(scores) > limit:
        kept = scores >= np.partition(scores, -limit)[-limit]
        numbers, scores = numbers[kept], scores[kept]
    order = np.lexsort((numbers, scores))[::-1][:limit]
    return dict(zip(numbers[order].tolist(), scores[order].tolist(), strict=True))
