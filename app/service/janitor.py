"""Removes what has expired. Every replica does this, and none minds the others."""

from dataclasses import dataclass

from ..settings import Settings
from ..store import events, idempotency, leases
from ..store.database import Database
from ..store.sql import SECOND, micros
from .files import Files

KEY_SECONDS = 86_400
PRUNE_BATCH = 200
ROUND_SECONDS = 60


@dataclass
class Janitor:
    settings: Settings
    database: Database
    files: Files

    async def tidy(self) -> float:
        async with self.database.transaction() as db:
            more_chunks = await events.prune(db, micros(), PRUNE_BATCH) == PRUNE_BATCH
        async with self.database.transaction() as db:
            await idempotency.expire(db, micros() - KEY_SECONDS * SECOND)
            await leases.forget_dead_workers(db)
        if await self.files.sweep() or more_chunks:
            return 0
        return min(ROUND_SECONDS, self.settings.chunk_retention_seconds, self.settings.unused_upload_seconds)
