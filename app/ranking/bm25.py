"""BM25: a text's score is the sum, over the query's terms, of `rarity` times `saturation`."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

from .terms import query_terms, terms

K1, B = 1.2, 0.75  # the usual values


def rarity(texts_with_term: int, texts: int) -> float:
    return math.log(1 + (max(0, texts - texts_with_term) + 0.5) / (texts_with_term + 0.5))


def saturation(count: Any, length: Any, mean_length: float) -> Any:
    """Of a term that a text of `length` terms holds `count` times. It takes numbers, or arrays of them."""
    return count / (count + K1 * (1 - B + B * length / mean_length))


def rank(texts: Iterable[str], query: str) -> list[tuple[int, float]]:
    """The index and score of each text that has a term of the query, best first.

    It needs no index and reads every text, so call it in a thread.
    """
    wanted, lengths, matches = query_terms(query), list[int](), dict[int, Counter[int]]()
    for index, found in enumerate(map(terms, texts)):
        lengths.append(len(found))
        if not wanted.isdisjoint(found):
            matches[index] = Counter(filter(wanted.__contains__, found))
    holders = Counter(term for counts in matches.values() for term in counts)
    weights = {term: rarity(count, len(lengths)) for term, count in holders.items()}
    mean_length = sum(lengths) / max(1, len(lengths))
    scores = {
        index: sum(weights[term] * saturation(count, lengths[index], mean_length) for term, count in counts.items())
        for index, counts in matches.items()
    }
    return sorted(scores.items(), key=lambda each: -each[1])
