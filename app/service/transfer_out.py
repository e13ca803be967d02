"""Exporting. It takes no lock, so the service goes on undisturbed."""

import shutil
from collections.abc import Collection
from dataclasses import dataclass, field
from tempfile import SpooledTemporaryFile
from typing import IO, Any, Literal

from ..attachments.blobs import MissingBlob
from ..core.encoding import to_json
from ..core.errors import Unavailable
from ..core.files import ORIGINAL, Attachment
from ..core.identity import tenant_of, user_of
from ..core.log import EPOCH
from ..core.records import Record
from ..durable.feed import END
from ..store import events, inbox, records, threads, transfer
from ..store.database import Database, Row, Session
from ..store.runs import StoredRun
from ..store.sql import moment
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
                if self._is_chosen(row.owner) and (not self.thread_ids or row.id in self.thread_ids):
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
        """False if it must be read again, since it was renamed, or a run slipped in among those of the snapshot."""
        if not (seen := await transfer.snapshot(db, row.uid)):
            return True
        stored = await threads.find(db, row.owner, seen.thread_id)
        if not stored or stored.uid != row.uid:
            return False
        thread = stored.thread
        thread.message_count, thread.active_run_id = seen.message_count, seen.active_run_id
        with SpooledTemporaryFile(SPOOL_BYTES) as spool:
            section, run_count = _Section(spool, ThreadLine(thread=thread)), 0
            async for owner, file in transfer.files_of(db, row.uid):
                await self._file(db, owner, file)
                if file.id in self.file_ids:
                    section.add(HoldLine(attachment_id=file.id))
            await _transcript(db, section, row.uid, seen.message_count)
            async for run in transfer.runs_of(db, row.uid, seen.last_run_id):
                await _run(db, section, *seen.unfinished.get(run.run.id, (run, END)))
                run_count += 1
            async for kind, data in records.of_thread(db, row.uid):
                section.add(RecordLine(kind=kind, data=data))
            if not await transfer.thread_exists(db, row.uid):  # deleted under us
                return True
            if run_count != seen.run_count:
                return False
            self._keep(section, "thread")
        self.thread_count += 1
        return True


def _whose(owner: str) -> dict[str, Any]:
    return {"user_id": user_of(owner), "tenant": tenant_of(owner)}


async def _transcript(db: Session, section: _Section, source: str, count: int) -> None:
    async for message in transfer.transcript(db, source, count):
        section.add(MessageLine(message=message, backstage=message.backstage))


async def _run(db: Session, section: _Section, stored: StoredRun, events_head: int) -> None:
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
        )
    )
    if stored.transcript == run.id:
        await _transcript(db, section, stored.transcript, state.progress.last_sequence)
    if run.parent_run_id:
        return
    for item in (await inbox.read(db, run.id))[: stored.inbox_count] if stored.inbox_count else ():
        section.add(MailLine(item=item.model_dump(mode="json")))
    position, more = 0, True
    while more:
        entries, more = await events.page(db, run.id, position)
        for position, _, json in entries:
            if position > events_head:
                return
            # An `EventLine`, without decoding the event
            section.add(b'{"type":"event","id":"%d.%d","event":%b}' % (*divmod(position, EPOCH), json))
