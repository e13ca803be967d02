"""Telling a retry from an equal request that is meant as a new one. Few of these clients send an idempotency key."""

from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

from ....agent.runnable import Runnable
from ....agent.spec import AgentSpec
from ....core.errors import NotFound
from ....core.log import EPOCH
from ....core.records import now
from ....core.runs import FOLLOWED
from ....store import exchanges, idempotency
from ....store.exchanges import KEPT_FOR_RETRIES, Exchange
from ....store.idempotency import IdempotencyKey
from ....store.runs import StoredRun
from ....store.sql import micros
from ...deps import Caller
from ..replicas import dead_among
from ..sent import digest
from .answer import Answer, exchange_named
from .history import CANDIDATES, SentHistory

SDK_ATTEMPT = "x-stainless-retry-count"  # the header in which OpenAI's SDKs count their own retries
SDK_WINDOW = timedelta(minutes=1)  # the longest that they wait before one


@dataclass
class Repeats:
    me: Caller
    agent: Runnable
    history: SentHistory
    token: str | None  # the request's idempotency key

    @cached_property
    def request(self) -> str:
        """A digest of all but the history."""
        ask = self.history.ask
        choices = ask.options, ask.must_call, ask.one_call, ask.limit, ask.is_stored
        return digest(self.history.context, choices, ask.metadata, ask.echo)

    @cached_property
    def key(self) -> IdempotencyKey | None:
        return IdempotencyKey(self.token, digest(self.history.whole, self.request)) if self.token else None

    async def earlier_answer(self) -> Answer | None:
        """The answer to the request that this one repeats."""
        equal = await (self._with_same_key() if self.key else self._with_same_content())
        if not equal:
            return None
        for exchange in await self._cut_among(equal):
            async with self.me.runtime.database.transaction() as db:
                if await exchanges.settle(db, exchange.run_id, exchange.position):
                    return Answer.of(exchange._replace(is_owed=False))
        return Answer.of(equal[0]) if self.key or await self._is_sdks_retry_of(equal[0]) else None

    async def _with_same_key(self) -> list[Exchange]:
        async with self.me.runtime.database.read() as db:
            if not (name := await idempotency.recall(db, self.me.owner, self.key)):
                return []
            if exchange := await exchange_named(db, self.me.owner, name):
                return [exchange]
        raise NotFound("The answer to this Idempotency-Key has been deleted.", code="response_not_found")

    async def _with_same_content(self) -> list[Exchange]:
        async with self.me.runtime.database.read() as db:
            found = await exchanges.that_asked(db, self.me.owner, self.history.whole, CANDIDATES)
        return [each for each in found if Answer.of(each).details.request == self.request]

    async def _recent_run(self, exchange: Exchange, window: timedelta) -> StoredRun | None:
        """Its run, if that has given its answer within the window, or may yet."""
        try:
            stored = await self.me.runtime.runs.get(self.me.owner, exchange.run_id)
        except NotFound:  # its thread was deleted just now
            return None
        is_recent = now() - (stored.run.finished_at or now()) < window
        return stored if is_recent and stored.run.status not in ("failed", "cancelled") else None

    # Answers that never arrived

    async def _cut_among(self, equal: list[Exchange]) -> list[Exchange]:
        """A replica that is killed records nothing. Then the sign is an answer that it was still to pass on."""
        owed, elsewhere = [], []
        has_effects = not (isinstance(self.agent, AgentSpec) and self.agent.fixed_tool_names() == [])
        for each in equal:
            if each.is_owed:
                owed += [each] if await self._recent_run(each, KEPT_FOR_RETRIES) else []
            elif each.is_owed is None and has_effects:  # if not, another run repeats nothing and is quicker
                replica = Answer.of(each).details.replica
                if replica and replica != self.me.runtime.worker.id and await self._is_unfinished_or_recovered(each):
                    elsewhere.append((each, replica))
        dead = await dead_among(self.me, [replica for _, replica in elsewhere]) if elsewhere else set()
        return owed + [each for each, replica in elsewhere if replica in dead]

    async def _is_unfinished_or_recovered(self, exchange: Exchange) -> bool:
        if not (stored := await self._recent_run(exchange, KEPT_FOR_RETRIES)):
            return False
        if stored.run.status not in FOLLOWED and stored.epoch <= exchange.position // EPOCH + 1:
            return False
        for entry in await self.me.runtime.runs.lasting_events(exchange.run_id):
            if entry.position > exchange.position and entry.type.startswith("execution_"):
                event = entry.event()
                if entry.type == "execution_resumed" and event.data["reason"] == "recovered":
                    return True
                if entry.type in ("execution_paused", "execution_complete") and event.run_id == exchange.run_id:
                    return False
        return True

    # The SDKs' own retries

    @cached_property
    def _refusal(self) -> IdempotencyKey:
        return IdempotencyKey(digest("refused", self.history.whole, self.request), "refused")

    async def note_refusal(self) -> None:
        """An SDK will send this request again, and must not then be given the answer to an equal one."""
        if SDK_ATTEMPT in self.me.request.headers:
            async with self.me.runtime.database.transaction() as db:
                if await idempotency.reserve(db, self.me.owner, self._refusal, at := str(micros())):
                    await idempotency.redirect(db, self.me.owner, self._refusal, at)

    async def _is_sdks_retry_of(self, exchange: Exchange) -> bool:
        if self.me.request.headers.get(SDK_ATTEMPT, "0") == "0":
            return False
        async with self.me.runtime.database.read() as db:
            refused_at = int(await idempotency.recall(db, self.me.owner, self._refusal) or 0)
        return refused_at < micros(now() - 2 * SDK_WINDOW) and bool(await self._recent_run(exchange, SDK_WINDOW))
