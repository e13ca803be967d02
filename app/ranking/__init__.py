"""Ranking text by its words. Every search in Treadle, with an index or without one, is built on this."""

from .bm25 import Ranking, rank, rarity, saturation
from .passages import Passage, snippet, split
from .terms import fold, query_terms, terms

__all__ = ["Passage", "Ranking", "fold", "query_terms", "rank", "rarity", "saturation", "snippet", "split", "terms"]
