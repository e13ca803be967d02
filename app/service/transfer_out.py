"""Exporting. It takes no lock, so the service goes on undisturbed."""

import shutil
from collections.abc import Collection
from dataclasses import dataclass, field
from tempfile import SpooledTemporaryFile
from typing import IO, Any, Literal

from ..attachments.blobs import MissingBlob
from ..core.encoding import from_json, to_json
from ..core.errors import Unavailable
from ..core.files import ORIGINAL, Attachment
from ..core.identity import tenant_of, user_of
from ..core.log import event_id
from ..core.records import Record, is_name
from ..core.runs import Progress
from ..durable.feed import END
from ..store import events, inbox, records, runs, threads, transfer
from ..store.database import Database, Row, Session
from ..store.runs import StoredRun
from ..store.sharing import Path
from ..store.sql import moment
from ..store.threads import SUPERSEDED_BY, StoredThread
from . import versions
from .files import Files
from .transfer_format import (
    BytesLine,
    End,
    FileLine,
    Header,
    HoldLine,
    MailLine,
    MessageLine,
    RecordLine,
    RunLine,
    ThreadLine,
    UsageLine,
    VersionLine,
)

SPOOL_BYTES = 2**22


class _Section:
    """A file's or a thread's lines, set aside until they are known to be whole."""

    def __init__(self, spool: IO[bytes], opening: Record) -> None:
        self.spool, self.lines = spool, -1
        self.add(opening)

    def add(self, record: Record | bytes) -> None:
        self.spool.write((record if isinstance(record, bytes) else to_json(record)) + b"\n")
        self.lines += 1


class _Written:
    """Which of a thread and its versions have had which rows written, so that none is written twice."""

    def __init__(self) -> None:
        self._furthest: dict[str, tuple[int, str]] = {}  # by holder: the last sequence written, and with which thread

    def add(self, thread_id: str, path: Path) -> tuple[str | None, int]:
        """Returns the one that it shares most with, and how many messages."""
        known = [(last, *self._furthest[holder]) for holder, last in path.items() if holder in self._furthest]
        for holder, last in path.items():
            if last > self._furthest.get(holder, (0, ""))[0]:
                self._furthest[holder] = last, thread_id
        return next(((other, min(last, reached)) for last, reached, other in known), (None, 0))

    def version_of(self, stored: StoredRun) -> str | None:
        """If only a fork still has the run's messages, it is made a run that added none."""
        if stored.last_holder in (None, stored.thread_uid):
            return None
        state = stored.state
        reached, thread_id = self._furthest.get(stored.transcript, (0, None))
        if reached >= state.progress.last_sequence:
            return thread_id
        state.input_sequence, state.progress = None, Progress(first_sequence=1, last_sequence=0)
        return None


@dataclass
class Exporter:
    database: Database
    files: Files
    out: IO[bytes]
    users: Collection[str] = ()  # all, if none is named
    thread_ids: Collection[str] = ()
    tenants: Collection[str] = ()
    thread_count: int = 0
    file_ids: set[str] = field(default_factory=set)  # those that are written: forks share files
    missing: list[str] = field(default_factory=list)  # names what the file store has lost
    _lost_ids: set[str] = field(default_factory=set)
    _lines: int = 0

    async def run(self) -> None:
        self.out.write(to_json(Header()) + b"\n")
        async with self.database.read() as db:
            async for row in transfer.every_thread(db):
                if self._is_chosen(row.owner) and await self._has_own_section(db, row):
                    while not await self._thread(db, row):
                        pass
            if not self.thread_ids:
                await self._rest(db)
        self.out.write(to_json(End(of="export", lines=self._lines)) + b"\n")

    def _is_chosen(self, owner: str) -> bool:
        """A user's id alone names the user who has no tenant, and never their namesakes in every tenant."""
        if self.users and user_of(owner) not in self.users:
            return False
        return tenant_of(owner) in self.tenants if self.tenants else not (self.users and tenant_of(owner))

    async def _has_own_section(self, db: Session, row: Row) -> bool:
        """Choosing a thread chooses its versions, and most of them are written inside it."""
        of = from_json(row.metadata).get(SUPERSEDED_BY)
        if not (isinstance(of, str) and is_name(of) and (not self.thread_ids or of in self.thread_ids)):
            return not self.thread_ids or row.id in self.thread_ids
        parent = await threads.find(db, row.owner, of)
        return not (parent and await _goes_inside(db, row.uid, parent))

    async def _rest(self, db: Session) -> None:
        """What belongs to no thread."""
        async for owner, file in transfer.files_of(db, None):
            if self._is_chosen(owner):
                await self._file(db, owner, file)
        async for owner, counter, usage in transfer.every_counter(db):
            if self._is_chosen(owner):
                self.out.write(to_json(UsageLine(**_whose(owner), counter=counter, usage=usage)) + b"\n")
                self._lines += 1
        async for owner, kind, data in records.of_owners(db):
            if self._is_chosen(owner):
                self.out.write(to_json(RecordLine(kind=kind, **_whose(owner), data=data)) + b"\n")
                self._lines += 1

    def _keep(self, section: _Section, of: Literal["file", "thread"]) -> None:
        section.add(End(of=of, lines=section.lines))
        section.spool.seek(0)
        shutil.copyfileobj(section.spool, self.out)
        self._lines += section.lines + 1

    async def _file(self, db: Session, owner: str, file: Attachment) -> None:
        """A file that is deleted meanwhile is left out. So is one that the store has lost, which is noted."""
        if file.id in self.file_ids or file.id in self._lost_ids:
            return
        with SpooledTemporaryFile(SPOOL_BYTES) as spool:
            section = _Section(spool, FileLine(**_whose(owner), attachment=file))
            try:
                for part in (ORIGINAL, *file.parts):
                    async for data in await self.files.open(file, part):
                        section.add(BytesLine(part=part, data=data))
            except Unavailable as error:
                if not ((row := await transfer.find_file(db, file.id)) and row.ready):
                    return
                name = f"{file.id} ({file.filename!r})"
                if not isinstance(error, MissingBlob):
                    raise Unavailable(f"{name} cannot be read. {error.detail}") from error
                self.missing.append(name if part == ORIGINAL else f"the {part} of {name}")
                if part == ORIGINAL:
                    self._lost_ids.add(file.id)
                else:
                    rest = [other for other in file.parts if other != part]
                    await self._file(db, owner, file.model_copy(update={"parts": rest}))
                return
            self._keep(section, "file")
        self.file_ids.add(file.id)

    async def _thread(self, db: Session, row: Row) -> bool:
        """False if it must be read again, since it was rewound, or a run slipped in among those of the snapshot."""
        stored, seen = await threads.by_uid(db, row.uid), await transfer.snapshot(db, row.uid)
        if not (stored and seen):
            return True
        thread = stored.thread
        thread.message_count, thread.active_run_id = seen.message_count, seen.active_run_id
        every_version = await threads.versions(db, row.owner, row.id)
        inside = [each for each in every_version if await _goes_inside(db, each.uid, stored)]
        paths = await versions.paths(db, [stored, *inside])
        written = _Written()
        with SpooledTemporaryFile(SPOOL_BYTES) as spool:
            section, run_count = _Section(spool, ThreadLine(thread=thread)), 0
            for each in (stored, *inside):
                shares_with, shared = written.add(each.thread.id, paths[each.uid])
                if each is not stored:
                    section.add(VersionLine(thread=each.thread, shares_with=shares_with or row.id, shared=shared))
                await self._holds(db, section, each.uid)
                await _transcript(db, section, each.uid, shared + 1, each.thread.message_count)
            async for run in transfer.runs_of(db, row.uid, seen.last_run_id):
                run, events_head = seen.unfinished.get(run.run.id, (run, END))
                await _run(db, section, run, events_head, written.version_of(run))
                run_count += 1
            async for kind, data in records.of_thread(db, row.uid, seen.last_run_id):
                section.add(RecordLine(kind=kind, data=data))
            if not (after := await threads.by_uid(db, row.uid)):  # deleted under us
                return True
            lost_a_version = inside and len(await threads.versions(db, row.owner, row.id)) != len(every_version)
            if run_count != seen.run_count or after.edition != stored.edition or lost_a_version:
                return False
            self._keep(section, "thread")
        self.thread_count += 1
        return True

    async def _holds(self, db: Session, section: _Section, thread_uid: str) -> None:
        async for owner, file in transfer.files_of(db, thread_uid):
            await self._file(db, owner, file)
            if file.id in self.file_ids:
                section.add(HoldLine(attachment_id=file.id))


async def _goes_inside(db: Session, version_uid: str, stored: StoredThread) -> bool:
    """A version that has runs or records of its own is written as a thread."""
    if SUPERSEDED_BY in stored.thread.metadata or await runs.newest(db, version_uid, 1, None, True, None):
        return False
    return not await anext(records.of_thread(db, version_uid), None)


def _whose(owner: str) -> dict[str, Any]:
    return {"user_id": user_of(owner), "tenant": tenant_of(owner)}


async def _transcript(db: Session, section: _Section, source: str, first: int, last: int) -> None:
    async for message in transfer.transcript(db, source, first, last):
        section.add(MessageLine(message=message, backstage=message.backstage))


async def _run(db: Session, section: _Section, stored: StoredRun, events_head: int, version: str | None) -> None:
    run, state = stored.run, stored.state
    section.add(
        RunLine(
            run=run,
            root_run_id=stored.root_id,
            terms=state.config,
            progress=state.progress,
            undecided=stored.undecided,
            place=stored.place,
            cancel_requested=stored.cancel_requested,
            epoch=stored.epoch,
            number=stored.number,
            definition=stored.definition,
            in_process=stored.in_process,
            wake_at=moment(stored.wake_at) if stored.wake_at else None,
            input_sequence=state.input_sequence,
            version=version,
        )
    )
    if stored.transcript == run.id:
        await _transcript(db, section, stored.transcript, 1, state.progress.last_sequence)
    if run.parent_run_id:
        return
    for item in (await inbox.read(db, run.id))[: stored.inbox_count] if stored.inbox_count else ():
        section.add(MailLine(item=inbox.dump(item)))
    position, more = 0, True
    while more:
        entries, more = await events.page(db, run.id, position)
        for position, _, json in entries:
            if position > events_head:
                return
            # An `EventLine`, without decoding the event
            section.add(b'{"type":"event","id":"%b","event":%b}' % (event_id(position).encode(), json))
