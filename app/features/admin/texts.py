"""Texts that are stored once and referred to: by "#" and a digest, or if they are short by "=" and the text itself."""

import hashlib
from base64 import urlsafe_b64encode
from collections.abc import Collection
from functools import partial

from sqlalchemy import ClauseElement, bindparam, select

from ...core.encoding import clean_text, from_json, to_json_text
from ...durable.journal import Journal
from ...store.database import Session
from ...store.sql import in_parts, one_of, upsert
from .tables import agent_texts, thread_texts

SHORT_CHARS = 64
PIECE_CHARS = 1_000_000  # MariaDB takes no statement over 16 MiB

_ADD_AGENTS, _ADD_THREADS = upsert(agent_texts), upsert(thread_texts)


def _agents(dialect: str) -> ClauseElement:
    return select(agent_texts).where(one_of(dialect, agent_texts.c.digest, "digests"))


def _threads(dialect: str) -> ClauseElement:
    found = select(thread_texts.c.digest, thread_texts.c.body).where(thread_texts.c.thread_uid == bindparam("uid"))
    return found.where(one_of(dialect, thread_texts.c.digest, "digests"))


class Texts:
    """One run's. New ones are stored with its next commit."""

    def __init__(self, journal: Journal, stored_for_all: set[str]) -> None:
        self._journal, self._stored_for_all = journal, stored_for_all
        self._stored: set[str] = set()
        self._new: dict[str, tuple[str, bool]] = {}

    def refer_to(self, text: str, *, is_agents: bool = False) -> list[str]:
        """One reference for each piece. A text that is not the agent's own is deleted with its thread."""
        return [self._piece(text[start : start + PIECE_CHARS], is_agents) for start in range(0, len(text), PIECE_CHARS)]

    def _piece(self, text: str, is_agents: bool) -> str:
        if len(text := clean_text(text)) <= SHORT_CHARS:
            return f"={text}"
        digest = urlsafe_b64encode(hashlib.sha256(text.encode()).digest()[:12]).decode()
        if digest not in self._stored and digest not in self._stored_for_all:
            # A Python program may make an agent for each user, with that user's data in its instructions.
            self._new[digest] = text, is_agents and not self._journal.claim.in_process
        return f"#{digest}"

    def save(self) -> None:
        if self._new:
            self._journal.also_store(partial(self._store, self._new))
            self._stored.update(self._new)
            self._new = {}

    async def _store(self, new: dict[str, tuple[str, bool]], db: Session) -> None:
        for digest, (text, is_agents) in sorted(new.items()):
            row = {"digest": digest, "body": to_json_text(text)}
            if not is_agents:
                await db.run(_ADD_THREADS, thread_uid=self._journal.claim.thread_uid, **row)
            elif not await db.run(_ADD_AGENTS, **row):  # a row that we add may yet be rolled back
                self._stored_for_all.add(digest)


async def resolve(db: Session, thread_uid: str, references: Collection[str]) -> dict[str, str]:
    texts = {each: each[1:] for each in references if each.startswith("=")}
    for digests in in_parts(each[1:] for each in references if each.startswith("#")):
        for query in _agents, _threads:
            rows = await db.all(query, uid=thread_uid, digests=digests)
            texts |= {f"#{digest}": from_json(body) for digest, body in rows}
    return texts
