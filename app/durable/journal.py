"""A run's changes on their way to the store, and its events on their way to readers."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Literal

from ..core.events import ToolProgress
from ..core.log import ChunkType, Entry, chunk_encoder, encode_event
from ..core.messages import Message, Usage
from ..core.records import Record, now
from ..core.runs import InboxItem, PendingCall, RunState
from ..store import events, messages, quotes, runs, steps, usage
from ..store.quotes import Quote
from ..store.writes import Effect, Receipt, Release, Write
from .live_log import LiveLog
from .writer import Writer

Halt = Literal["cancel", "handover", "lost"]
PROGRESS_PER_WRITE = 10  # after that many, only each call's latest report is kept for the next event or write


@dataclass(frozen=True)
class Claim:
    """A worker's right to carry a root run on. It lasts until another claim raises the epoch."""

    root: RunState
    thread_uid: str
    owner: str
    worker: str
    epoch: int
    definition: str = ""
    in_process: bool = False
    undecided: Sequence[PendingCall] = field(default=(), kw_only=True)  # as the run was claimed
    was_lost: bool = field(default=False, kw_only=True)  # its last worker died with it
    windows: str | None = None  # its thread's; see `threads.set_windows`


class Journal:
    """Where a root run and its children write.

    What is written between two `await`s is stored together or not at all. `Execution` therefore makes each change in
    one plain method, and users' code runs only between those. Any process can carry on from the last commit.
    """

    def __init__(
        self, claim: Claim, writer: Writer, inbox: Iterable[InboxItem] = (), children: Iterable[str] = ()
    ) -> None:
        self.claim, self.log = claim, LiveLog(claim.epoch)
        self.inbox = list(inbox)  # as of the last commit, without what the run had read before this claim
        self.inbox_start = claim.root.inbox_start
        self.inbox_listeners: set[asyncio.Event] = set()
        self.on_runs_added: Callable[[], None] = lambda: None
        self.halted: asyncio.Future[Halt] = asyncio.get_running_loop().create_future()
        self.cancel_requested = self.lost = self.next_is_ready = False
        self.released_as: str | None = None
        self.has_effects = False  # in its last write, which may have added runs
        self.is_wanted_again = False  # the run was continued before this worker heard that its pause was stored
        self._writer, self._run_id = writer, claim.root.run.id
        self._stored_runs = {self._run_id, *children}
        self._version = 0
        self._sealed = self._starts_runs = False
        self._watched = True

        self._states: dict[str, RunState] = {}
        self._messages: list[tuple[str, Message]] = []
        self._entries: list[Entry] = []
        self._reports = 0
        self._latest_reports: dict[tuple[str, str], ToolProgress] = {}
        self._steps: dict[tuple[str, str], str] = {}
        self._effects: list[Effect] = []
        self._spent: dict[tuple[str, str], tuple[Usage, int]] = defaultdict(lambda: (Usage(), 0))
        self._release: tuple[RunState, tuple[Entry, Entry] | None, Release, list[Effect]] | None = None
        self._in_flight: list[Write] = []
        self._committed = asyncio.Event()

        self._side_effects = 0
        self._draining = False

    @property
    def inbox_count(self) -> int:
        return self.inbox_start + len(self.inbox)

    def transcript_of(self, state: RunState) -> str:
        return runs.transcript_of(state.run, self.claim.thread_uid)

    # What a program calls

    def save(self, state: RunState, message: Message | None = None) -> None:
        """Note a change of state. Later events reach readers only once it is stored."""
        if self._sealed:
            return
        if not self._states:
            self.log.hold()
            self._writer.soon(self)
        self._states[state.run.id] = state
        if message:
            self._messages.append((self.transcript_of(state), message))

    def save_step(self, state: RunState, name: str, body: str) -> None:
        if not self._sealed:
            self.save(state)
            self._steps[state.run.id, name] = body

    def also_store(self, effect: Effect, *, starts_runs: bool = False) -> None:
        """Have more stored with the next commit, behind the same fence."""
        if not self._sealed:
            self.save(self.claim.root)
            self._effects.append(effect)
            self._starts_runs |= starts_runs

    def emit(self, run_id: str, data: Record, quoted: Sequence[Quote] = ()) -> None:
        if isinstance(data, ToolProgress):
            self._reports += 1
            if self._reports > PROGRESS_PER_WRITE:
                self._latest_reports[run_id, data.tool_call_id] = data
                return
        self._emit_latest_reports()
        entry = encode_event(self.log.head + 1, run_id, data)
        self._append(entry, quotes.without(entry, quoted) if quoted else None)

    def _emit_latest_reports(self) -> None:
        for (run_id, _), report in self._latest_reports.items():
            self._append(encode_event(self.log.head + 1, run_id, report))
        self._latest_reports.clear()

    def chunks(self, kind: ChunkType, run_id: str, message_id: str) -> Callable[[str], None]:
        """A fast `emit` for one message's deltas."""
        encode, log = chunk_encoder(kind, run_id, message_id), self.log

        def emit(text: str) -> None:
            if self._sealed:
                return
            if not self._entries:
                self._writer.eventually(self, is_awaited=self._watched)
            self._entries.append(entry := encode(log.head + 1, text))
            log.append(entry)

        return emit

    def _append(self, entry: Entry, as_stored: Entry | None = None) -> None:
        if self._sealed:
            return
        if not self._states:  # a change of state is stored sooner in any case
            self._writer.eventually(self, is_awaited=True)
        self._entries.append(as_stored or entry)
        self.log.append(entry)

    def spend(self, agent: str, model: str, usage: Usage, runs: int) -> None:
        tokens, count = self._spent[agent, model]
        self._spent[agent, model] = tokens + usage, count + runs

    async def commit(self) -> None:
        """Wait until every change is stored. Cancels the caller if the run must not go on in this process."""
        await self._stored()
        if self.halted.done():
            raise asyncio.CancelledError

    @asynccontextmanager
    async def side_effect(self) -> AsyncIterator[None]:
        """Marks work that cannot be repeated, which a shutdown therefore waits for."""
        if self._draining:
            await asyncio.Future()  # leave it to the next worker
        self._side_effects += 1
        try:
            yield
        finally:
            self._side_effects -= 1
            if self._draining:
                self.hand_over()

    # What the worker calls

    def halt(self, why: Halt) -> None:
        self.cancel_requested |= why == "cancel"
        if not self.halted.done():
            self.halted.set_result(why)

    def hand_over(self) -> None:
        """Let no side effect begin, and halt once none is under way."""
        self._draining = True
        if not self._side_effects:
            self.halt("handover")

    def fetch_inbox(self) -> None:
        """Every commit brings the inbox, so this asks for one."""
        self.save(self.claim.root)

    def note_loss(self) -> None:
        """The run's row is gone, or names another worker. If we are letting go of it, that is no news."""
        if not self._sealed:
            self._lose()

    def _lose(self) -> None:
        self.lost = self._sealed = True
        self.halt("lost")
        self.log.close(at_rest=False)
        self._committed.set()

    async def release(
        self,
        state: RunState,
        release: Release,
        event: Record | None = None,
        quoted: Sequence[Quote] = (),
        effects: Iterable[Effect] = (),
    ) -> bool:
        """Store everything and let go of the run. False if its inbox grew or a cancel came first: it is still ours."""
        self._sealed = True
        entry = encode_event(self.log.head + 1, self._run_id, event) if event else None
        self._release = state, entry and (entry, quotes.without(entry, quoted)), release, list(effects)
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
        self._emit_latest_reports()
        self._reports = 0
        writes = [self._changes()] if self._states or self._entries else []
        if self._release:
            state, entries, release, effects = self._release
            writes.append(last := self._new_write([entries[1]] if entries else []))
            last.root, last.release, last.effects = runs.step_columns(state), release, effects
            last.message_count = state.progress.last_sequence
        self._in_flight = [] if self.lost else writes
        return self._in_flight

    def _new_write(self, entries: list[Entry]) -> Write:
        self._version += 1
        claim, is_turn = self.claim, self.claim.root.run.kind == "turn"
        write = Write(self._run_id, claim.thread_uid, claim.epoch, self._version, self.inbox_count, is_turn)
        write.events = events.rows(self._run_id, entries)
        return write

    def _changes(self) -> Write:
        claim, write = self.claim, self._new_write(self._entries)
        self._entries = []
        if not self._states:
            return write
        write.root = runs.step_columns(claim.root)
        for run_id, state in self._states.items():
            if run_id not in self._stored_runs:
                write.new_members.append(runs.new_columns(state, self._run_id, claim.thread_uid, claim.owner))
                self._stored_runs.add(run_id)
            elif run_id != self._run_id:
                write.members.append({"run_id": run_id, **runs.step_columns(state)})
        write.messages = [messages.columns(*each) for each in self._messages]
        write.message_count = claim.root.progress.last_sequence if self._messages else None
        write.steps = [steps.columns(*key, body) for key, body in self._steps.items()]
        today = now().date()
        write.usage = [
            usage.columns(claim.owner, claim.worker, today, *key, *sums) for key, sums in self._spent.items()
        ]
        write.effects = self._effects
        self._states, self._messages, self._steps, self._effects = {}, [], {}, []
        self._spent.clear()
        return write

    def stored(self, receipt: Receipt) -> None:
        """The outcome of the writes that were last taken."""
        writes, self._in_flight = self._in_flight, []
        self._committed.set()
        if receipt.is_lost:
            self._lose()
        if self.lost:
            return
        self._watched = receipt.watched
        if receipt.inbox:
            self.inbox += receipt.inbox
            for listener in self.inbox_listeners:
                listener.set()
        if self._starts_runs and any(write.effects for write in writes):
            self._starts_runs = bool(self._effects)
            self.on_runs_added()
        if receipt.cancel_requested:
            self.halt("cancel")
        for write in writes:
            if write.release and self._release:
                entries, self._release = self._release[1], None
                if receipt.released:
                    self.released_as, self.has_effects = write.release.status, bool(write.effects)
                    self.next_is_ready = receipt.next_is_ready
                    if entries:
                        self.log.append(entries[0])
                    self.log.close(at_rest=write.release.status not in ("running", "waiting"))
                continue
            if write.root:
                self.log.release()
            if write.events:
                self.log.trim(write.events[-1]["last_position"])
