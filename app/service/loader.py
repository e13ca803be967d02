"""From rows to a run that the engine can carry on."""

from collections.abc import Iterable

from ..agent.execution import Execution, Host
from ..agent.history import first_kept
from ..agent.spec import AgentSpec
from ..core.messages import Message
from ..core.models import Model
from ..core.runs import Mail
from ..store import attachments, mail, messages, runs, threads
from ..store.database import Session
from ..store.runs import StoredRun
from .files import Files
from .journal import Lease, RunJournal
from .quotas import Quotas
from .writer import Writer


class Loader:
    def __init__(self, writer: Writer, quotas: Quotas, files: Files, default_model: Model) -> None:
        self._writer, self._quotas, self._files = writer, quotas, files
        self.default_model = default_model

    async def load(
        self, db: Session, lease: Lease, agent: AgentSpec, mail: Iterable[Mail] = (), members: Iterable[str] = ()
    ) -> tuple[Execution, RunJournal]:
        """Reads only as much of the thread as a model could be sent."""
        progress = lease.root.progress
        first = first_kept(progress.first_sequence - 1, agent.max_history_messages)
        transcript: list[Message] = await messages.between(db, lease.thread_uid, first, progress.last_sequence)
        earlier_files = await attachments.in_first_messages(db, lease.thread_uid, first - 1)
        journal = RunJournal(lease, self._writer, self._quotas, mail, members)
        host = Host(journal, self._files.of_thread(lease.owner, lease.thread_uid), self.default_model, earlier_files)
        return Execution(host, agent, lease.root, transcript), journal

    async def claimed(
        self, db: Session, stored: StoredRun, agent: AgentSpec, worker: str
    ) -> tuple[Execution, RunJournal]:
        run, progress = stored.run, stored.state.progress
        letters = await mail.read(db, run.id) if stored.mail_count else []
        if stored.place and not run.started_at:
            thread = (await threads.get(db, stored.owner, run.thread_id)).thread
            if thread.active_run_id == run.id:
                progress.first_sequence, progress.last_sequence = thread.message_count + 1, thread.message_count
            else:  # it is being cancelled while in line, so its message stays out
                progress.mail_read = len(letters)
        members = await runs.unfinished_members(db, stored) if run.started_at else []
        lease = Lease(stored.state, stored.thread_uid, stored.owner, worker, stored.epoch)
        ex, journal = await self.load(db, lease, agent, letters, [member.run.id for member in members])
        ex.adopt_members([(member.state, await messages.between(db, member.transcript)) for member in members])
        return ex, journal
