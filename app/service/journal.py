"""A run's changes on their way to the store, and its events on their way to readers."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Literal

from ..core.log import ChunkType, Entry, chunk_encoder, encode_event
from ..core.messages import Message, Usage
from ..core.records import Record, now
from ..core.runs import Mail, RunState
from ..store import events, messages, runs, usage
from ..store.writes import Receipt, Release, Write
from .live_log import LiveLog
from .quotas import Quotas
from .writer import Writer

Halt = Literal["cancel", "handover", "lost"]


@dataclass(frozen=True)
class Lease:
    """What a process holds while it owns a run."""

    root: RunState
    thread_uid: str
    owner: str
    worker: str
    epoch: int


class RunJournal:
    def __init__(
        self, lease: Lease, writer: Writer, quotas: Quotas, mail: Iterable[Mail] = (), members: Iterable[str] = ()
    ) -> None:
        self.lease, self.log, self.mail = lease, LiveLog(lease.epoch), list(mail)
        self.halted: asyncio.Future[Halt] = asyncio.get_running_loop().create_future()
        self.cancel_requested = self.lost = self.next_is_ready = False
        self.is_wanted_again = False  # the run was continued before this owner heard that its pause was stored
        self._writer, self._quotas, self._run_id = writer, quotas, lease.root.run.id
        self._stored_runs = {self._run_id, *members}
        self._version = 0
        self._sealed = False

        self._states: dict[str, RunState] = {}
        self._messages: list[tuple[str, Message]] = []
        self._entries: list[Entry] = []
        self._spent: dict[tuple[str, str], tuple[Usage, int]] = defaultdict(lambda: (Usage(), 0))
        self._release: tuple[RunState, Entry | None, Release] | None = None
        self._in_flight: list[Write] = []
        self._committed = asyncio.Event()

        self._side_effects = 0
        self._draining = False

    # What the engine calls

    def save(self, state: RunState, message: Message | None = None) -> None:
        if self._sealed:
            return
        if not self._states:
            self.log.hold()
            self._writer.soon(self)
        self._states[state.run.id] = state
        if message:
            self._messages.append((runs.transcript_of(state.run, self.lease.thread_uid), message))

    def emit(self, run_id: str, data: Record) -> None:
        self._append(encode_event(self.log.head + 1, run_id, data))

    def chunks(self, kind: ChunkType, run_id: str, message_id: str) -> Callable[[str], None]:
        encode, append, log = chunk_encoder(kind, run_id, message_id), self._append, self.log
        return lambda text: append(encode(log.head + 1, text))

    def _append(self, entry: Entry) -> None:
        if self._sealed:
            return
        if not self._entries:
            self._writer.eventually(self)
        self._entries.append(entry)
        self.log.append(entry)

    def spend(self, agent: str, model: str, usage: Usage, runs: int) -> None:
        tokens, count = self._spent[agent, model]
        self._spent[agent, model] = tokens + usage, count + runs

    async def commit(self) -> None:
        await self._stored()
        if self.halted.done():
            raise asyncio.CancelledError

    @asynccontextmanager
    async def side_effect(self) -> AsyncIterator[None]:
        if self._draining:
            await asyncio.Future()  # leave it to the next owner
        self._side_effects += 1
        try:
            yield
        finally:
            self._side_effects -= 1
            if self._draining:
                self.hand_over()

    async def check_budget(self) -> None:
        await self._quotas.wait_and_check_tokens(self.lease.owner)

    # What the run's tenure calls

    def halt(self, why: Halt) -> None:
        self.cancel_requested |= why == "cancel"
        if not self.halted.done():
            self.halted.set_result(why)

    def hand_over(self) -> None:
        """Let no side effect begin, and halt once none is under way."""
        self._draining = True
        if not self._side_effects:
            self.halt("handover")

    def disown(self) -> None:
        """The run's row is gone, or names another owner. If we are letting go of it, that is no news."""
        if not self._sealed:
            self._lose()

    def _lose(self) -> None:
        self.lost = self._sealed = True
        self.halt("lost")
        self.log.close(at_rest=False)
        self._committed.set()

    async def release(self, state: RunState, event: Record | None, release: Release) -> bool:
        """Store everything and let go of the run. False if mail or a cancel came first, and it is still ours."""
        self._sealed = True
        self._release = state, encode_event(self.log.head + 1, self._run_id, event) if event else None, release
        await self._stored()
        self._sealed = self.log.closed
        return self.log.closed

    async def _stored(self) -> None:
        while not self.lost and (self._states or self._release or any(write.root for write in self._in_flight)):
            if not self._in_flight or self._states or self._release:
                self._writer.now(self)
            self._committed.clear()
            await self._committed.wait()

    # What the writer calls

    def take(self) -> list[Write]:
        """Everything since the last call."""
        writes = [self._changes()] if self._states or self._entries else []
        if self._release:
            writes.append(self._last_write(*self._release))
        self._in_flight = [] if self.lost else writes
        return self._in_flight

    def _new_write(self, entries: list[Entry]) -> Write:
        self._version += 1
        write = Write(self._run_id, self.lease.thread_uid, self.lease.epoch, self._version, len(self.mail))
        write.events = events.rows(self._run_id, entries)
        return write

    def _changes(self) -> Write:
        lease, write = self.lease, self._new_write(self._entries)
        self._entries = []
        if not self._states:
            return write
        write.root = runs.step_columns(lease.root)
        for run_id, state in self._states.items():
            if run_id not in self._stored_runs:
                write.new_members.append(runs.new_columns(state, self._run_id, lease.thread_uid, lease.owner))
                self._stored_runs.add(run_id)
            elif run_id != self._run_id:
                write.members.append({"run_id": run_id, **runs.step_columns(state)})
        write.messages = [messages.columns(*each) for each in self._messages]
        write.message_count = lease.root.progress.last_sequence if self._messages else None
        today = now().date()
        write.usage = [
            usage.columns(lease.owner, lease.worker, today, *key, *sums) for key, sums in self._spent.items()
        ]
        self._states, self._messages = {}, []
        self._spent.clear()
        return write

    def _last_write(self, state: RunState, entry: Entry | None, release: Release) -> Write:
        write = self._new_write([entry] if entry else [])
        write.root, write.release, write.message_count = runs.step_columns(state), release, state.progress.last_sequence
        return write

    def stored(self, receipt: Receipt) -> None:
        """The outcome of the writes that were last taken."""
        writes, self._in_flight = self._in_flight, []
        self._committed.set()
        if not receipt.owned:
            self._lose()
        if self.lost:
            return
        self.mail += receipt.mail
        if receipt.cancel_requested:
            self.halt("cancel")
        for write in writes:
            if write.release and self._release:
                entry, self._release = self._release[1], None
                if receipt.released:
                    self.next_is_ready = receipt.next_is_ready
                    if entry:
                        self.log.append(entry)
                    self.log.close(at_rest=entry is not None)
                continue
            if write.root:
                self.log.release()
            if write.events:
                self.log.trim(write.events[-1]["last_position"])
