"""An agent as a program of the durable runtime."""

from ..core.clock import clock
from ..core.errors import TreadleError
from ..core.runs import RunState, Wait
from ..durable.execution import Execution
from ..durable.journal import Claim
from ..durable.program import Checkpoint, Program, Scope, Suspend
from ..store import attachments, messages, threads
from ..store.database import Session
from ..store.runs import transcript_of
from .builtin import pipeline_for
from .builtin.window import first_kept
from .loop import AgentLoop
from .services import Services
from .spec import AgentSpec
from .task_loop import TaskLoop


class AgentProgram(Program):
    loop = AgentLoop

    def __init__(self, agent: AgentSpec, services: Services) -> None:
        self.agent, self.services, self.name = agent, services, agent.name

    @property
    def definition(self) -> str:
        return self.agent.definition

    @property
    def version(self) -> str | None:
        return self.agent.version_with(self.services.default_model)

    async def read(self, db: Session, claim: Claim) -> Checkpoint:
        """Only as much of the thread as a model could be sent."""
        checkpoint, progress = Checkpoint(claim.root), claim.root.progress
        transcript = transcript_of(claim.root.run, claim.thread_uid)
        if transcript == claim.thread_uid:
            progress.windows = threads.parse_windows(claim.windows)
        for extension in self.services.extensions:
            await extension.read(db, self.agent, claim, checkpoint)
        first = checkpoint.first_loaded = self._first_needed(claim.root, checkpoint.first_loaded - 1)
        needed = {*progress.questions, progress.content_sequence or first}
        for sequence in sorted(each for each in needed if each < first):
            checkpoint.messages += await messages.between(db, transcript, sequence, sequence)
        may_refer = (
            self.agent.strict_dependency_mode and claim.root.run.started_at
        )  # to a result, which is needed whole
        abridged = self.agent.max_excerpt_chars < messages.ABRIDGED_CHARS and not may_refer
        checkpoint.messages += await messages.between(db, transcript, first, progress.last_sequence, abridged=abridged)
        if first > 1:
            checkpoint.earlier_files += await attachments.in_first_messages(db, claim.thread_uid, first - 1)
        return checkpoint

    def _first_needed(self, state: RunState, summarized: int) -> int:
        progress, earlier = state.progress, state.progress.first_sequence - 1
        if progress.questions:  # it has left messages out before
            return progress.history_floor
        first = first_kept(earlier, self.agent.max_history_messages, summarized)
        model = progress.windows and self.agent.model_for(state.config.model, self.services.default_model)
        if model and (window := progress.windows.get(model.name)):
            first = max(first, window.start)
        return max(1, min(first, earlier))

    def execution(self, scope: Scope, checkpoint: Checkpoint, parent: Execution | None = None) -> AgentLoop:
        state, team = checkpoint.state, [self.agent]
        for name in state.config.member_path:  # a member that has gone in a deploy has no tool for the call
            team.append(team[-1].members.get(name) or AgentSpec(name=name))
        loop = TaskLoop if state.run.task and self.loop is AgentLoop else self.loop
        execution = loop(team[-1], self.services, scope, checkpoint, parent)
        execution.leads += team[:-1]
        execution.pipeline = pipeline_for(execution)
        return execution


class _Unserved(AgentLoop):
    async def advance(self) -> None:
        if self.is_over:
            return
        if self.config.is_workflow or self.run.kind == "system":
            raise Suspend(wait=Wait(reason="deploy", name=self.run.agent), wake_at=clock.now())
        raise TreadleError(f"No replica serves the agent {self.run.agent!r} any more.", code="agent_not_found")

    def can_go_on(self) -> bool:
        return True


class StandIn(AgentProgram):
    """Takes the place of a program that this process lacks, to cancel its run, fail it, or leave it waiting."""

    loop = _Unserved
    version = None

    def __init__(self, services: Services) -> None:
        super().__init__(AgentSpec(), services)
