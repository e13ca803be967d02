"""One run in progress, and the only ways to change what is stored of it."""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from ..core import events
from ..core.encoding import to_json
from ..core.errors import InvalidRequest, ModelError, TooMany, TreadleError, Unavailable
from ..core.files import Attachment
from ..core.functions import is_being_cancelled
from ..core.log import ChunkType
from ..core.messages import Message
from ..core.records import Record, ms_since, now
from ..core.runs import PendingCall, Run, RunConfig, RunError, RunState, RunStatus, StateChange, StoredDecision
from ..store import inbox, threads
from ..store.database import Session
from ..store.quotes import Quote, text_in_json
from ..telemetry import operations
from .program import Checkpoint, Program, Scope, Suspend

log = logging.getLogger("treadle.durable")


class Execution(ABC):
    """A program subclasses this with `advance`. Each plain method here is one change, which is stored whole."""

    def __init__(self, scope: Scope, checkpoint: Checkpoint, parent: "Execution | None" = None) -> None:
        self.scope, self.journal, self.parent, self.checkpoint = scope, scope.journal, parent, checkpoint
        self.state = state = checkpoint.state
        self.run, self.config, self.progress = state.run, state.config, state.progress
        self.messages = checkpoint.messages
        self.children: dict[str, Execution] = {}  # unfinished ones, by the call or step that each answers
        self.waits_for_roles: Sequence[PendingCall] = ()  # in the state that it last came to rest in
        loaded = (each for each in self.messages if each.sequence >= checkpoint.first_loaded)
        self.own_attachments = [*checkpoint.earlier_files, *(file for each in loaded for file in each.attachments)]
        self._state_in_transcript = scope.thread_state.stored
        self._elapsed_before, self._resumed = self.progress.elapsed_ms, time.monotonic()
        self._is_executing = self._is_closed = False
        self._early_events: list[tuple[str, object]] = []  # emitted before the run began, so still to be sent
        if sequence := self.progress.content_sequence:
            self.progress.content = next((m.content for m in reversed(self.messages) if m.sequence == sequence), None)

    # What a program defines

    @abstractmethod
    async def advance(self) -> None:
        """Go on from the checkpoint until the run is over, or raise `Suspend`."""

    def can_go_on(self) -> bool:
        """False if this process is known to lack something that the run needs, such as a tool."""
        return True

    async def notify(self, run: Run) -> None:  # noqa: B027
        """Tell users' code that the run is about to pause or end like this."""

    def drop_references(self) -> None:  # noqa: B027
        """Let go of whatever refers back to this object. See `close`."""

    # Running

    async def execute(self) -> Suspend | None:
        """Go on until the run is over or must wait. A failure ends up in `run.error`; only a cancel is raised."""
        suspension, self._is_executing = None, True
        with operations.running(self.run):
            try:
                try:
                    await self.advance()
                except Suspend as suspend:
                    suspension = suspend
                except asyncio.CancelledError:
                    if self.journal.halted.done() or is_being_cancelled():
                        raise
                    # It would pass for a handover, and the run would be claimed again for ever.
                    detail = "The run's code raised CancelledError, as when it awaits a task that it has cancelled."
                    self.fail(TreadleError(detail, code="internal_error"))
                except Exception as error:
                    self.fail(error)
                await self.notify(self.ending(self.status_after(suspension), suspension).run)
                self.store_state()
            except Exception as error:
                suspension = None
                if not self.run.error:
                    self.fail(error)
            finally:
                self._is_executing = False
        return suspension

    def close(self) -> None:
        """This process is done with the run. Its memory is freed at once, and not by a rare full collection.

        Code that has ignored its cancel still needs the run as it was, so that one is left to the collector.
        """
        if not self._is_executing:
            self._is_closed = True
            self.drop_references()
            while self.children:
                self.children.popitem()[1].close()

    def status_after(self, suspension: Suspend | None) -> RunStatus:
        if suspension:
            return "paused" if suspension.pause else "waiting"
        return "failed" if self.run.error else "completed"

    # Reading

    def lineage(self) -> Iterator["Execution"]:
        """This run, and each one that it works for."""
        yield self
        if self.parent:
            yield from self.parent.lineage()

    @property
    def is_over(self) -> bool:
        return bool(self.run.stop_reason or self.run.error)

    @property
    def elapsed_ms(self) -> float:
        return round(self._elapsed_before + ms_since(self._resumed), 1)

    @property
    def attachments(self) -> list[Attachment]:
        return [*(self.parent.attachments if self.parent else self.config.attachments), *self.own_attachments]

    @property
    def visible_run_id(self) -> str:
        """Its own id, or if it is hidden that of the run that it works for."""
        return next(each.run.id for each in self.lineage() if not (each.config.hidden and each.parent))

    @property
    def _is_shown(self) -> bool:
        return not (self.config.hidden or self._is_closed)

    def decision(self, call_id: str) -> StoredDecision | None:
        """The last one. An edit may have made the call wait again, and then still holds."""
        found = None
        for item in self.journal.inbox:
            if isinstance(item, StoredDecision) and item.tool_call_id == call_id:
                found = (
                    item.model_copy(update={"arguments": found.arguments}) if found and item.arguments is None else item
                )
        return found

    # Writing

    def save(self, message: Message | None = None) -> None:
        self.progress.elapsed_ms = self.elapsed_ms
        self.journal.save(self.state, message)

    def emit(self, data: Record, quoted: Sequence[Quote] = ()) -> None:
        if self._is_shown:
            self.journal.emit(self.run.id, data, quoted)

    def chunks(self, kind: ChunkType, message_id: str) -> Callable[[str], None]:
        return self.journal.chunks(kind, self.run.id, message_id) if self._is_shown else lambda _text: None

    def begin(self) -> None:
        self.read_inbox()
        self.run.status, self.run.started_at = "running", now()
        self.save()
        self.emit(events.ExecutionStart(run=self.run), self.quotes())
        for message in self.messages:
            if message.run_id == self.run.id:
                self._announce(message)
        self._emit_early_events()

    def resume(self, *, continued: bool) -> None:
        self.run.status, self.run.pause, self.run.wait = "running", None, None
        if continued:
            self.progress.pause_reason = None
            for checkpoint in self.scope.children.values():
                checkpoint.state.progress.pause_reason = None
                self.journal.save(checkpoint.state)
            self._read_state_changes()
        self.save()

    def _read_state_changes(self) -> None:
        """Those that came with a continuation, ahead of the calls that it lets run. A turn must keep its decisions."""
        for item in [] if self.parent else self.journal.inbox[self.progress.inbox_read - self.journal.inbox_start :]:
            if isinstance(item, StateChange):
                self.apply(item)
            elif isinstance(item, Message) or not self.config.is_workflow:
                return
            self.progress.inbox_read += 1

    def add(self, message: Message, announce_first: Callable[[], None] | None = None) -> None:
        """Append to the run's transcript, along with what has changed in the thread's state."""
        message.run_id = self.run.id
        message.sequence = self.progress.last_sequence = self.progress.last_sequence + 1
        if message.role == "user" and not self.run.started_at and message.content == self.state.input_text:
            self.state.input_sequence = message.sequence
        self.messages.append(message)
        self.own_attachments += message.attachments
        self.save(message)
        if announce_first:
            announce_first()
        if self.run.started_at:
            self._announce(message)
        try:
            self.store_state()
        finally:
            state = self.scope.thread_state.stored  # which a task may have changed, beside the transcript
            if not self.parent and (state != self._state_in_transcript or message.role == "task"):
                message.ensure_backstage().state = self._state_in_transcript = state

    def _announce(self, message: Message) -> None:
        if shown := message.for_clients():
            whole = Quote("message", self.journal.transcript_of(self.state), message.sequence, to_json(message))
            quoted = [whole] if shown is message else [self.quote(message.sequence, message.content)]
            self.emit(events.MessageCreated(message=shown), quoted)

    def set_content(self, content: str | None, sequence: int | None = None) -> None:
        """The run's answer so far. `sequence` is that of the message with the same text, if there is one."""
        self.progress.content, self.progress.content_sequence = content, sequence

    def store_state(self) -> None:
        if change := self.scope.thread_state.take_change():
            uid = self.journal.claim.thread_uid
            self.journal.also_store(partial(_change_state, uid, change))
            *_, root = self.lineage()
            if root.run.started_at:
                root.emit(events.StateUpdated(state=self.scope.thread_state.stored))

    def read_inbox(self) -> bool:
        """Add the messages that other requests handed to the run. Returns whether there were any."""
        if self.parent:
            return False
        first, self.progress.inbox_read = self.progress.inbox_read, self.journal.inbox_count
        unread = self.journal.inbox[first - self.journal.inbox_start :]
        for number, item in enumerate(unread, first):
            if isinstance(item, StateChange):
                self.apply(item)
            elif isinstance(item, Message):
                self.add(item)
            elif isinstance(item, StoredDecision) and item.output is not None:
                # Its call has its result by now, and this copy has passed no guard.
                emptied = item.model_copy(update={"output": None})
                self.journal.also_store(partial(inbox.replace, run_id=self.run.id, number=number, item=emptied))
        return any(isinstance(item, Message) for item in unread)

    def apply(self, change: StateChange) -> None:
        self.scope.thread_state.apply(change.changed, change.removed)
        try:
            self.store_state()
        except InvalidRequest as error:  # it fitted when it was accepted, and must not keep its message out now
            log.warning("Run %s dropped a change of state. %s", self.run.id, error.detail)
        self._early_events += change.events
        if self.run.started_at:
            self._emit_early_events()

    def _emit_early_events(self) -> None:
        early, self._early_events = self._early_events, []
        for name, data in early:
            self.emit(events.Custom(name=name, data=data))

    def quote(self, sequence: int, text: str) -> Quote:
        return Quote("text", self.journal.transcript_of(self.state), sequence, text_in_json(text))

    def quotes(self) -> list[Quote]:
        """The run's input and answer, which the events about the run as a whole repeat."""
        asked, answer, found = self.state.input_sequence, self.progress.content_sequence, []
        if asked and self.state.has_structured_input:
            found.append(Quote("json", self.journal.transcript_of(self.state), asked, to_json(self.run.input)))
        elif asked and self.run.input:
            found.append(self.quote(asked, self.run.input))
        if answer and self.progress.content:
            found.append(self.quote(answer, self.progress.content))
        return found

    # Children: runs inside this one's task, epoch and log

    def has_child(self, key: str) -> bool:
        return key in self.children or (self.run.id, key) in self.scope.children

    def start_child(self, key: str, program: Program, config: RunConfig, asked: object) -> "Execution":
        """The child is still to be given its first message, if it takes one, and to `begin`."""
        run = self.run
        same = {"thread_id": run.thread_id, "kind": run.kind, "metadata": run.metadata}
        own = {"agent": program.name, "parent_run_id": run.id, "parent_tool_call_id": key, "input": asked}
        state = RunState.new(self.state.principal, config, version=program.version, **same, **own)
        self.children[key] = program.execution(self.scope, Checkpoint(state), self)
        return self.children[key]

    def find_child(self, key: str, program: Program) -> "Execution | None":
        """The child that is under way for this key, now executed by `program`."""
        if checkpoint := self.scope.children.pop((self.run.id, key), None):
            self.children[key] = program.execution(self.scope, checkpoint, self)
        return self.children.get(key)

    async def execute_child(self, child: "Execution") -> None:
        """Until it is over. It stays a child until `end_child`, so that a crash before then does not start it again."""
        child.resume(continued=False)
        if suspension := await child.execute():
            child.run.status = child.status_after(suspension)
            child.run.pause, child.run.wait = suspension.pause, None if suspension.pause else suspension.wait
            child.save()
            raise suspension
        child.save()

    def end_child(self, key: str, why: str) -> None:
        """Store a child's end. One that is not over is cancelled for that reason."""
        if not (child := self.find_child(key, self.scope.stand_in)):
            return
        status = child.status_after(None) if child.is_over else "cancelled"
        if not child.is_over:
            child.abandon(why)
        del self.children[key]
        self.journal.save(state := child.ending(status))
        child.emit(child.last_event(state), child.quotes())
        child.close()

    # Ending

    def fail(self, error: Exception) -> None:
        if isinstance(error, TreadleError):
            retryable = error.retryable if isinstance(error, ModelError) else isinstance(error, TooMany | Unavailable)
            self.run.error = RunError(code=error.code, message=error.detail, retryable=retryable)
        else:
            log.error("Run %s failed.", self.run.id, exc_info=error)
            self.run.error = RunError(code="internal_error", message=f"The run failed with {type(error).__name__}.")
        self.abandon("The run failed")
        self.emit(events.ExecutionError(error_type=self.run.error.code, message=self.run.error.message))

    def abandon(self, why: str) -> None:
        """Stop half way, and leave the thread ready for its next message."""
        self.scope.thread_state.undo()
        for key in [*self.children, *(key for parent, key in self.scope.children if parent == self.run.id and key)]:
            self.end_child(key, why)
        self.read_inbox()
        self.save()

    def ending(self, status: RunStatus, suspension: Suspend | None = None) -> RunState:
        """The state to rest in. It is a copy, since the inbox may yet keep the run going."""
        self.progress.elapsed_ms = self.elapsed_ms
        self.waits_for_roles = suspension.for_roles if suspension else ()
        self.progress.has_asked_roles |= bool(self.waits_for_roles)
        pause = suspension.pause if suspension else None
        wait = suspension.wait if suspension and not pause else None
        rest = {"status": status, "pause": pause, "wait": wait, "finished_at": None if suspension else now()}
        return replace(self.state, run=self.run.model_copy(update=rest))

    def last_event(self, ending: RunState) -> Record:
        run, progress = ending.run, self.progress
        if not run.finished_at:
            return events.ExecutionPaused(run=run) if run.pause else events.ExecutionWaiting(run=run)
        return events.ExecutionComplete(
            run=run,
            content=progress.content,
            structured_data=progress.structured_data,
            duration_ms=progress.elapsed_ms,
            total_tokens=run.usage.total_tokens,
        )


async def _change_state(thread_uid: str, change: StateChange, db: Session) -> None:
    await threads.change_state(db, thread_uid, change.changed, change.removed)
