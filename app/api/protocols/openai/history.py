"""Finding the stored conversation that a request goes on from, so that only what is new gets stored."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import orjson

from ....core.encoding import from_json, to_json
from ....core.errors import Conflict, NotFound
from ....core.runs import PendingCall
from ....store import exchanges, runs, threads
from ....store.exchanges import Exchange
from ....store.runs import StoredRun
from ....store.threads import StoredThread
from ...deps import Caller
from ..sent import digest
from .answer import Answer, stored_response
from .ask import Ask, Item
from .errors import invalid
from .retelling import Retelling

ANSWERS_BACK = 3  # how far a history may have moved on, or been rewritten, since it was last seen
PAGE = 20
CANDIDATES = 8  # of the conversations that went the same way up to there


@dataclass
class StartingPoint:
    rest: Sequence[Item]  # what the client has after it
    thread: StoredThread | None = None
    count: int = 0  # the thread's messages up to there
    is_plain: bool = True  # no run has added to them
    is_stored: bool = True  # the thread is kept
    run: StoredRun | None = None  # that paused there
    told: Retelling | None = None  # of that pause
    is_current: bool = False  # the run still stands at it

    @property
    def pending(self) -> list[PendingCall]:
        return self.told.run.pause.pending if self.told and self.told.run and self.told.run.pause else []


class _Match(NamedTuple):
    """A stored answer that reads as the client's copy does."""

    told: Retelling
    last_position: int  # of its run's log
    rest: Sequence[Item]  # what the client has after it
    is_named: bool  # the copy has an id of that very run
    has_called_tools: bool


@dataclass
class SentHistory:
    """A client's history, which is known by the digests of its beginnings."""

    me: Caller
    ask: Ask
    _digests: dict[int, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        ask, done = self.ask, 0
        running = hashlib.sha256(to_json([self.me.owner, ask.model, ask.previous_id, ask.compacted]))
        for count in sorted({*(count for turn in self._turns() for count in turn), len(ask.items)}):
            # The same bytes wherever the history is cut into pieces
            running.update(orjson.dumps(ask.items[done:count], default=tuple)[1:-1] + b"," * (count > done))
            self._digests[count], done = running.hexdigest()[:32], count

    def _turns(self) -> Iterator[tuple[int, int]]:
        """Where each of the last answers begins, and where it ends with its tools' results. The last comes first."""
        items, found = self.ask.items, 0
        for start in reversed(range(len(items))):
            if items[start].role == "assistant":
                end = next((at for at in range(start + 1, len(items)) if items[at].role != "tool"), len(items))
                yield start, end
                if (found := found + 1) == ANSWERS_BACK:
                    return

    @property
    def whole(self) -> str:
        return self._digests[len(self.ask.items)]

    @cached_property
    def context(self) -> str:
        return digest(self.ask.system, self.ask.user)

    @cached_property
    def answered(self) -> int:
        """How many items there are up to the end of the last answer."""
        return next((end for _, end in self._turns()), 0)

    @property
    def answered_digest(self) -> str:
        return self._digests[self.answered]

    async def starting_point(self) -> StartingPoint:
        ask, owner = self.ask, self.me.owner
        for start, end in self._turns():
            async with self.me.runtime.database.read() as db:
                asked = await exchanges.that_asked(db, owner, self._digests[start], CANDIDATES)
            with suppress(NotFound):  # its thread was deleted just now
                if match := await self._match_among(asked, start):
                    return await self._after(match.told, match.last_position, match.rest)
            async with self.me.runtime.database.read() as db:
                for exchange in await exchanges.that_imported(db, owner, self._digests[end], CANDIDATES):
                    details = Answer.of(exchange).details
                    if not (details.is_plain or details.context == self.context):
                        continue
                    if thread := await threads.by_uid(db, (await runs.get(db, owner, exchange.run_id)).thread_uid):
                        count = details.imported_count
                        return StartingPoint(ask.items[end:], thread, count, details.is_plain, details.is_stored)
        if ask.previous_id is not None:
            return await self._after_previous(ask.previous_id)
        return await self._after_compaction(ask.compacted) if ask.compacted is not None else StartingPoint(ask.items)

    async def _match_among(self, asked: list[Exchange], start: int) -> _Match | None:
        """Runs that said the same may have found out different things. If nothing tells them apart, none counts."""
        alike: list[_Match] = []
        for exchange in asked:
            if match := await self._match(Answer.of(exchange), start):
                if match.is_named or not (alike or match.has_called_tools):
                    return match
                alike.append(match)
        return alike[0] if len(alike) == 1 else None

    async def _match(self, answer: Answer, start: int) -> _Match | None:
        """A run may have found out things that the text does not show, so under another system message or user it
        counts only if the client's copy has an id of that very run."""
        held, is_same_context = self.ask.items[start], answer.details.context == self.context
        is_named = answer.run_id in held.text
        if not (is_same_context or is_named or held.calls):
            return None
        told = Retelling(self.me, answer)
        log = await told.recall()
        if told.error or not told.run or told.joined("text").split() != held.text.split():
            return None
        if [(call.name, _parsed(call.arguments)) for call in held.calls] != [
            (call.tool_name, call.arguments) for call in told.calls
        ]:
            return None
        ours = {theirs.id: call.tool_call_id for theirs, call in zip(held.calls, told.calls, strict=True)}
        is_named = is_named or (bool(ours) and list(ours) == list(ours.values()))
        if not (is_same_context or is_named):
            return None
        # Some clients give calls ids of their own.
        rest = [item._replace(call_id=ours.get(item.call_id, item.call_id)) for item in self.ask.items[start + 1 :]]
        return _Match(told, log[-1].position, rest, is_named, bool(told.calls or told.run.total_tool_calls))

    async def _after_previous(self, response_id: str) -> StartingPoint:
        told = Retelling(self.me, await stored_response(self.me, response_id, "previous_response_id"))
        log = await told.recall()
        if not told.run:
            raise Conflict("previous_response_id: that response has not ended yet.", code="response_in_progress")
        point = await self._after(told, log[-1].position, self.ask.items)
        if self.ask.replaced and point.thread:
            held = await self.me.runtime.threads.between(point.thread, 1, point.count)
            if self.ask.replaced - {message.content for message in held}:
                self.ask.ignored["input"] = "A message before an item_reference is not in that item's conversation."
        return point

    async def _after_compaction(self, token: str) -> StartingPoint:
        thread_id, _, count = token.partition(":")
        async with self.me.runtime.database.read() as db:
            thread = await threads.find(db, self.me.owner, thread_id) if thread_id.isidentifier() else None
        if not (thread and count.isdecimal() and len(count) < 10 and int(count) <= thread.thread.message_count):
            raise invalid("input", "the compaction item is not one of yours, or its thread has been deleted.")
        return StartingPoint(self.ask.items, thread, int(count), is_plain=False)

    async def _after(self, told: Retelling, last_position: int, rest: Sequence[Item]) -> StartingPoint:
        assert told.run and told.ending
        async with self.me.runtime.database.read() as db:
            stored = await runs.get(db, self.me.owner, told.run.id)
            thread = await threads.by_uid(db, stored.thread_uid)
        if not thread:
            raise NotFound.of("thread", stored.run.thread_id)
        progress = stored.state.progress
        point = StartingPoint(rest, thread, progress.last_sequence, is_plain=False, is_stored=told.details.is_stored)
        if not told.run.pause:
            point.count = await self._before_next_question(thread, point.count)
            return point
        point.run, point.told = stored, told
        point.is_current = told.ending.position == last_position and stored.run.status == "paused"
        if point.is_current:
            return point
        if told.calls:  # the client may give other results than before, but an approved call cannot be undone
            own = await self.me.runtime.threads.between(thread, progress.first_sequence, progress.last_sequence)
            paused_at = told.ending.event().timestamp
            point.count = max((each.sequence for each in own if each.created_at <= paused_at), default=point.count)
        return point

    async def _before_next_question(self, thread: StoredThread, count: int) -> int:
        """What a task, a schedule or the staff added after an answer is kept, though the client has not seen it."""
        total = thread.thread.message_count
        while count < total and (later := await self.me.runtime.threads.between(thread, count + 1, count + PAGE)):
            for message in later:
                if message.role == "user" and (not message.author or message.author.type == "user"):
                    return count
                if message.role == "assistant" and not (
                    message.run_id or (message.author and message.author.type == "staff")
                ):
                    return count  # it came with another history
                count = message.sequence
        return count


def _parsed(arguments: str) -> object:
    with suppress(ValueError):
        return from_json(arguments)
    return arguments
