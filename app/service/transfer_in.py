"""Importing. Each thread is one transaction, and nothing that is here already is changed."""

import hashlib
import re
import tempfile
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..core.encoding import to_json
from ..core.errors import InvalidRequest, TreadleError
from ..core.files import ORIGINAL, Attachment
from ..core.identity import Principal
from ..core.log import Entry, position_of
from ..core.messages import Thread, unanswered_calls
from ..core.records import is_name, now
from ..core.runs import ACTIVE, FINISHED, SUSPENDED, InboxItem, RunState
from ..settings import Settings
from ..store import attachments, events, inbox, messages, records, runs, sharing, threads, transfer
from ..store.database import Database, Session
from ..store.sql import SECOND, micros
from ..store.threads import SUPERSEDED_BY, StoredThread
from ..store.usage import DailyUsage
from .files import Files
from .transfer_format import (
    BytesLine,
    EventLine,
    FileLine,
    HoldLine,
    Line,
    Lines,
    MailLine,
    MessageLine,
    RecordLine,
    RunLine,
    ThreadLine,
    UsageLine,
    VersionLine,
)

BATCH_ROWS, BATCH_BYTES = 500, 2**21
EVENT_ROW_BYTES = 2**16


@dataclass
class Importer:
    settings: Settings
    database: Database
    files: Files
    lines: Lines
    added: int = 0
    skipped: int = 0
    differing: list[str] = field(default_factory=list)  # skipped threads of which the export has another state
    cancelled: int = 0

    async def run(self) -> None:
        counters: list[tuple[str, str, DailyUsage]] = []
        try:
            for line in self.lines.export():
                match line:
                    case FileLine():
                        await self._file(_owner(line.user_id, line.tenant), line.attachment)
                    case ThreadLine():
                        await self._thread(_owner(line.thread.user_id, line.thread.tenant), line.thread)
                    case UsageLine():
                        counters.append((_owner(line.user_id, line.tenant), line.counter, line.usage))
                        if len(counters) == BATCH_ROWS:
                            await self._count(counters)
                    case RecordLine():
                        async with self.database.transaction() as db:
                            await records.add(db, line.kind, line.data, _owner(line.user_id, line.tenant))
                    case _:
                        raise _out_of_place(line)
            await self._count(counters)
        except TreadleError as error:
            raise type(error)(f"Line {self.lines.number}: {error.detail}", code=error.code) from error

    async def _count(self, counters: list[tuple[str, str, DailyUsage]]) -> None:
        async with self.database.transaction() as db:
            await transfer.add_counters(db, counters)
        counters.clear()

    async def _file(self, owner: str, file: Attachment) -> None:
        """It arrives as an upload would, and expires unless a thread comes to hold it."""
        _require(_is_id(file.id) and all(map(_is_id, file.parts)), "The file's id or parts are not valid names.")
        _require(re.fullmatch(r"[\w.+-]+/[\w.+-]+", file.mime_type, re.ASCII), "The file's mime_type is not valid.")
        async with self.database.read() as db:
            here = await transfer.find_file(db, file.id)
        if here:
            is_same = (here.owner, Attachment.model_validate_json(here.body).sha256) == (owner, file.sha256)
            _require(is_same, f"Another file here has the id {file.id}.")
        with tempfile.TemporaryDirectory(prefix="treadle-") as folder:
            parts = {name: Path(folder, name) for name in (ORIGINAL, *file.parts)}
            parts[ORIGINAL].touch()  # it alone may be empty
            digest = hashlib.sha256()
            for line in self.lines.section("file"):
                if not isinstance(line, BytesLine) or line.part not in parts:
                    raise _out_of_place(line)
                with parts[line.part].open("ab") as part:
                    part.write(line.data)
                if line.part == ORIGINAL:
                    digest.update(line.data)
            is_whole = (digest.hexdigest(), parts[ORIGINAL].stat().st_size) == (file.sha256, file.size)
            _require(is_whole and all(map(Path.exists, parts.values())), f"The bytes of {file.filename!r} are damaged.")
            if here and not here.ready:  # left by an import that was killed, or by a delete that failed
                await self.files.remove([file.id])
            if not (here and here.ready):
                await self.files.put(owner, file, parts, within_quota=False)

    async def _thread(self, owner: str, thread: Thread) -> None:
        _check_thread(thread)
        async with self.database.transaction() as db:
            if stored := await threads.insert(db, owner, thread):
                arrival = _Arrival(db, stored, self.settings.chunk_retention_seconds)
                for line in self.lines.section("thread"):
                    await arrival.add(line)
                await arrival.finish()
            else:
                here = (await threads.get(db, owner, thread.id)).thread
        if stored:
            self.added, self.cancelled = self.added + 1, self.cancelled + arrival.cancelled
            return
        if here.created_at != thread.created_at or here.message_count < thread.message_count:
            self.differing.append(thread.id)
        for _ in self.lines.section("thread"):
            pass
        self.skipped += 1


class _Arrival:
    """One thread's rows, written in batches within its transaction."""

    def __init__(self, db: Session, stored: StoredThread, chunk_seconds: float) -> None:
        self._db, self._stored, self._chunk_seconds = db, stored, chunk_seconds
        self._run: RunLine | None = None  # the last one, whose lines are being read
        self._transcript: str | None = stored.uid
        self._with_versions, self._holder = {stored.thread.id: stored}, stored.uid  # of the files that are named next
        self._length, self._sequence = stored.thread.message_count, 0
        self._inbox_count = self._position = 0
        self._unfinished: dict[str, RunLine] = {}
        self._run_ids: set[str] = set()
        self.cancelled = 0

        self._messages: list[dict[str, Any]] = []
        self._added = Counter[str]()  # their bytes, by thread
        self._runs: dict[str, dict[str, Any]] = {}
        self._events: list[dict[str, Any]] = []
        self._entries: list[Entry] = []
        self._bytes = self._entry_bytes = 0

    async def add(self, line: Line) -> None:
        root_id = self._run.run.id if self._run and not self._run.run.parent_run_id else None
        match line:
            case EventLine() if root_id:
                self._add_event(line)
            case MessageLine() if self._transcript:
                self._add_message(self._transcript, line)
            case RunLine():
                self._close_run()
                self._add_run(line, await self._holders(line))
            case VersionLine() if not self._run:
                self._close_run()
                await self._add_version(line)
            case MailLine() if root_id:
                await self._flush()  # the run's row counts its inbox
                await inbox.post(self._db, root_id, self._inbox_count, [_inbox_item(line)])
                self._inbox_count += 1
            case RecordLine():
                await records.add(self._db, line.kind, line.data, self._stored.owner, self._stored.uid, self._run_ids)
                if line.kind == "summary":
                    await threads.set_windows(self._db, self._stored.uid, {})
            case HoldLine() if _is_id(line.attachment_id):
                await attachments.hold(self._db, self._stored.owner, self._holder, [line.attachment_id])
            case _:
                raise _out_of_place(line)
        if self._bytes >= BATCH_BYTES or len(self._messages) + len(self._runs) >= BATCH_ROWS:
            await self._flush()

    async def finish(self) -> None:
        self._close_run()
        await self._flush()
        active_id = self._stored.thread.active_run_id
        roots = [line for line in self._unfinished.values() if not line.run.parent_run_id]
        turns = [line for line in roots if line.run.kind == "turn"]
        active = next((line.run for line in turns if line.run.id == active_id), None)
        _require(active or not (turns or active_id), "The thread's active_run_id does not match its runs.")
        self._stored.last_place = max((line.place for line in turns), default=0)
        await threads.update(self._db, self._stored)
        under_way = [line for line in roots if line.run.kind == "task" and line.run.status in ACTIVE]
        under_way += turns if active and active.status in ACTIVE else []
        await self._cancel({line.run.id for line in under_way})

    def _add_message(self, transcript: str, line: MessageLine) -> None:
        self._sequence += 1
        _require(line.message.sequence == self._sequence, f"Message number {self._sequence} should come next.")
        _require(is_name(line.message.id), "The message's id is not a valid name.")
        line.message.backstage = line.backstage
        self._messages.append(row := messages.columns(transcript, line.message))
        self._bytes += (size := messages.size_of([row]))
        self._added[self._stored.uid if self._run else transcript] += size

    async def _add_version(self, line: VersionLine) -> None:
        thread, source = line.thread, self._named(line.shares_with)
        _check_thread(thread)
        _require(thread.metadata.get(SUPERSEDED_BY) == self._stored.thread.id, "It is another thread's version.")
        _require(not thread.active_run_id, "A version has no active run.")
        _require(line.shared <= source.thread.message_count, "It shares more messages than there are.")
        if not (version := await threads.insert(self._db, self._stored.owner, thread)):
            raise InvalidRequest(f"The version {thread.id!r} is here already.")
        await sharing.share(self._db, source.uid, version.uid, line.shared)
        self._with_versions[thread.id], self._holder = version, version.uid
        self._transcript, self._length, self._sequence = version.uid, thread.message_count, line.shared

    def _named(self, thread_id: str) -> StoredThread:
        _require(thread_id in self._with_versions, f"The version {thread_id[:80]!r} should come before.")
        return self._with_versions[thread_id]

    async def _holders(self, line: RunLine) -> dict[str, str | None]:
        """The columns that say where a run's input and last message are, if not in its thread."""
        ends = {"input_holder": line.input_sequence, "last_holder": line.progress.last_sequence}
        uid = line.version and self._named(line.version).uid
        return {
            name: (await sharing.place_of(self._db, uid, at)).holder if uid and at and 0 < at < messages.LAST else None
            for name, at in ends.items()
        }

    def _add_run(self, line: RunLine, holders: dict[str, str | None]) -> None:
        run, stored = line.run, self._stored
        _require(_is_id(run.id) and _is_id(line.root_run_id) and is_name(run.agent), "The run's names are not valid.")
        _require(run.id not in self._runs, f"Run {run.id} comes twice.")
        _require(run.kind != "system", "An export holds no system runs.")
        run.thread_id, run.user_id, run.tenant = stored.thread.id, stored.thread.user_id, stored.thread.tenant
        stored.run_count = max(stored.run_count, line.number)
        self._run_ids.add(run.id)
        self._run, self._inbox_count, self._position = line, 0, 0
        self._transcript, self._length = (
            (run.id, line.progress.last_sequence) if runs.transcript_of(run, stored.uid) == run.id else (None, 0)
        )
        self._sequence = 0
        is_root, is_finished = not run.parent_run_id, run.status in FINISHED
        if not is_finished:
            self._unfinished[run.id] = line
        prune_after = micros(run.finished_at or now()) + int(self._chunk_seconds * SECOND)
        self._runs[run.id] = row = transfer.run_columns(
            RunState(run, line.terms, line.progress, line.input_sequence),
            line.root_run_id,
            stored.uid,
            stored.owner,
            line.undecided,
            cancel_requested=line.cancel_requested,
            epoch=line.epoch,
            place=line.place,
            number=line.number,
            definition=line.definition,
            in_process=line.in_process,
            wake_at=micros(line.wake_at) if line.wake_at and run.status in SUSPENDED else None,
            prune_after=prune_after if is_root and is_finished else None,
            **holders,
        )
        self._bytes += len(row["request"]) + len(row["state"])

    def _add_event(self, line: EventLine) -> None:
        entry = Entry(position_of(line.id), line.event.type, to_json(line.event))
        _require(entry.position > self._position, f"Event {line.id} is out of order.")
        self._position = entry.position
        self._entries.append(entry)
        self._entry_bytes += len(entry.json)
        if self._entry_bytes >= EVENT_ROW_BYTES:
            self._pack_events()

    def _pack_events(self) -> None:
        if self._run and self._entries:
            self._events += events.rows(self._run.run.id, self._entries)
            self._bytes += self._entry_bytes
            self._entries, self._entry_bytes = [], 0

    def _close_run(self) -> None:
        """Also closes the thread's own messages, which come before its first run."""
        _require(self._sequence == self._length, f"{self._length} messages should come before, not {self._sequence}.")
        self._pack_events()

    async def _flush(self) -> None:
        if taken := await transfer.taken_run_ids(self._db, list(self._runs)):
            raise InvalidRequest(f"Run {taken[0]} is here already, in another thread.")
        await self._db.run_each(messages.INSERT, self._messages)
        await self._db.run_each(threads.GROW, [{"thread_uid": uid, "added": size} for uid, size in self._added.items()])
        self._added.clear()
        await self._db.run_each(runs.INSERT, list(self._runs.values()))
        await self._db.run_each(events.INSERT, self._events)
        self._messages, self._runs, self._events, self._bytes = [], {}, [], 0

    async def _cancel(self, root_ids: Collection[str]) -> None:
        """The source may yet carry these runs on. So they end here, and each open call's outcome is unknown."""
        for line in (line for line in self._unfinished.values() if line.root_run_id in root_ids):
            stored = await runs.get(self._db, self._stored.owner, line.run.id)
            progress = stored.state.progress
            tail = await messages.between(
                self._db, stored.transcript, progress.first_sequence, progress.last_sequence, limit=500, backward=True
            )
            progress.started_calls = [call.id for call in unanswered_calls(tail[::-1])]
            await self._db.run(runs.UPDATE, run_id=line.run.id, **runs.step_columns(stored.state))
            if not line.run.parent_run_id:
                await runs.request_cancel(self._db, stored)
                self.cancelled += 1


def _check_thread(thread: Thread) -> None:
    _require(is_name(thread.id), "The thread's id is not a valid name.")
    _require(0 <= thread.message_count <= messages.LAST, "The thread's message_count is out of range.")
    _require(thread.active_run_id is None or _is_id(thread.active_run_id), "The active_run_id is not valid.")


def _require(condition: object, detail: str) -> None:
    if not condition:
        raise InvalidRequest(detail)


def _is_id(text: str) -> bool:
    return re.fullmatch(r"\w[\w-]{0,39}", text, re.ASCII) is not None


def _owner(user_id: str | None, tenant: str | None) -> str:
    _require(not user_id or is_name(user_id), "The user_id is not a valid name.")
    return Principal(user_id or None, tenant).owner


def _inbox_item(line: MailLine) -> InboxItem:
    try:
        return inbox.parse(line.item)
    except ValueError:
        raise InvalidRequest("item: it is no message, decision, signal or change of state.") from None


def _out_of_place(line: Line) -> InvalidRequest:
    return InvalidRequest(f"This {line.type} record does not belong here.")
