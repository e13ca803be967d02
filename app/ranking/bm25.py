"""BM25: a text's score is the sum, over the query's terms, of `rarity` times `saturation`."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any, Generic, TypeVar

from .terms import query_terms, terms

T = TypeVar("T")

K1, B = 1.2, 0.75  # the usual values


def rarity(texts_with_term: int, texts: int) -> float:
    return math.log(1 + (max(0, texts - texts_with_term) + 0.5) / (texts_with_term + 0.5))


def saturation(count: Any, length: Any, mean_length: float) -> Any:
    """Of a term that a text of `length` terms holds `count` times. It takes numbers, or arrays of them."""
    return count / (count + K1 * (1 - B + B * length / mean_length))


class Ranking(Generic[T]):
    """A search with no index, of texts that come one at a time. It keeps nothing of those that do not match."""

    def __init__(self, query: str) -> None:
        self._wanted = query_terms(query)
        self._matches: list[tuple[T, Counter[int], int]] = []
        self._texts = self._length = 0

    def add(self, item: T, text: str) -> None:
        found = terms(text)
        self._texts, self._length = self._texts + 1, self._length + len(found)
        if not self._wanted.isdisjoint(found):
            self._matches.append((item, Counter(filter(self._wanted.__contains__, found)), len(found)))

    def best(self) -> list[tuple[T, float]]:
        """Each item whose text has a term of the query, with its score. Of equals, the earlier comes first."""
        holders = Counter(term for _, counts, _ in self._matches for term in counts)
        weights = {term: rarity(count, self._texts) for term, count in holders.items()}
        mean_length = self._length / max(1, self._texts)
        scores = [
            (item, sum(weights[term] * saturation(count, length, mean_length) for term, count in counts.items()))
            for item, counts, length in self._matches
        ]
        return sorted(scores, key=lambda each: -each[1])


def rank(texts: Iterable[str], query: str) -> list[tuple[int, float]]:
    """The index and score of each text that matches, best first. It reads every text, so call it in a thread."""
    ranking = Ranking[int](query)
    for index, text in enumerate(texts):
        ranking.add(index, text)
    return ranking.best()
