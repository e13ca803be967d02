"""Searching a user's conversations."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from ...core.records import now
from ...store import messages, sharing, threads
from ...store.database import Database, Session
from ...store.sql import moment
from ...store.threads import SUPERSEDED_BY, StoredThread
from . import dates
from .collection import Collection
from .engine import Engine, Hit
from .message_indexing import index_messages
from .tables import MESSAGES

DEPTHS = 200, 2000, 20_000  # passages that are ranked again; more only where too few of them can be shown
NEIGHBOUR_SHARE, DATE_BONUS = 0.3, 0.5
RECENCY_BONUS, RECENCY_HALF_LIFE_DAYS = 0.05, 90


@dataclass
class FoundMessage:
    thread: StoredThread
    message_id: str
    sequence: int
    text: str  # its best passage
    score: float


class MessageSearch:
    def __init__(self, database: Database, engine: Engine) -> None:
        self._database, self._engine, self._backlog = database, engine, partial(index_messages, database)
        engine.watch(self._backlog)

    async def search(
        self, owner: str, query: str, limit: int, *, thread_id: str | None = None, outside: str | None = None
    ) -> list[FoundMessage]:
        """In one thread, or in all but the one whose uid is `outside`. A message that forks share is found once."""
        collection = Collection(owner, MESSAGES)
        await self._engine.catch_up(collection, self._backlog)
        async with self._database.read() as db:
            only = None if thread_id is None else await threads.get(db, owner, thread_id)
            within = await messages.holders(db, only.uid) if only else None
            left_out = await messages.holders(db, outside) if outside else {}
        for depth in DEPTHS:
            hits = await self._engine.search(collection, query, depth, within, asker=owner)
            ranked = [hit for hit in _in_conversation(hits, query) if hit.position > left_out.get(hit.source, 0)]
            async with self._database.read() as db:
                shown = [(hit, only) for hit in ranked[:limit]] if only else await _shown(db, ranked, limit)
                texts = await self._engine.texts(db, collection, [hit for hit, _ in shown])
            if len(shown) == limit or len(hits) < depth:
                break
        return [
            FoundMessage(thread, hit.label, hit.position, texts[hit.number], hit.score)
            for hit, thread in shown
            if hit.number in texts
        ]


def _in_conversation(hits: Sequence[Hit], query: str) -> list[Hit]:
    """Each message's best passage. It gains from a neighbour that matches too, from a named date and for being new."""
    best = {(hit.source, hit.position): hit for hit in reversed(hits)}
    today = now().date()
    fit = dates.named_in(query, today)

    def score(hit: Hit) -> float:
        beside = [best.get((hit.source, hit.position + step)) for step in (-1, 1)]
        neighbour = max((each.score for each in beside if each), default=0)
        day = moment(hit.written_at).date()
        recency: float = 0.5 ** (max(0, (today - day).days) / RECENCY_HALF_LIFE_DAYS)
        return (hit.score + NEIGHBOUR_SHARE * neighbour) * (1 + DATE_BONUS * fit(day) + RECENCY_BONUS * recency)

    scored = (replace(hit, score=score(hit)) for hit in best.values())
    return sorted(scored, key=lambda hit: (hit.score, hit.number), reverse=True)


async def _shown(db: Session, hits: Sequence[Hit], limit: int) -> list[tuple[Hit, StoredThread]]:
    """The first that a listed thread has, each with that thread. What only an earlier version has stays hidden."""
    shown: list[tuple[Hit, StoredThread]] = []
    for start in range(0, len(hits), limit):
        some = hits[start : start + limit]
        holders = await threads.by_uids(db, {hit.source for hit in some})
        for hit in some:
            if thread := await _listed_thread(db, hit, holders):
                shown.append((hit, thread))
            if len(shown) == limit:
                return shown
    return shown


async def _listed_thread(db: Session, hit: Hit, holders: Mapping[str, StoredThread]) -> StoredThread | None:
    candidates: Iterable[StoredThread] = [holders[hit.source]] if hit.source in holders else []
    while candidates:
        if listed := next((each for each in candidates if SUPERSEDED_BY not in each.thread.metadata), None):
            return listed
        uids = [uid for each in candidates for uid in await sharing.sharers(db, each.uid, hit.position)]
        candidates = list((await threads.by_uids(db, uids)).values())
    return None
