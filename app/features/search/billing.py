"""What a provider charges for embeddings is part of its users' usage, and is held to their budgets."""

from ...core.messages import Usage
from ...core.records import now
from ...providers.pricing import Pricing
from ...service.runtime import Runtime
from ...store import usage
from ...store.database import Session
from .embeddings import Embedder


class Billing:
    def __init__(self, runtime: Runtime, embedder: Embedder) -> None:
        self._runtime, self._embedder = runtime, embedder

    async def check(self, owner: str) -> None:
        """Raises `TooMany` if one of the owner's budgets is spent."""
        for check in self._runtime.quotas.budgets if self._embedder.is_paid else ():
            async with self._runtime.database.read() as db:
                await check(db, owner)

    async def priced(self, tokens: int) -> Usage | None:
        if not tokens:
            return None
        await (pricing := Pricing(self._embedder, self._runtime.services.prices)).ready()
        return pricing.priced(Usage(prompt_tokens=tokens, total_tokens=tokens))

    async def add(self, db: Session, owner: str, spent: Usage) -> None:
        where = owner, self._runtime.worker.id, now().date(), usage.EMBEDDINGS, self._embedder.name
        await db.run(usage.ADD, **usage.columns(*where, spent, runs=0))
