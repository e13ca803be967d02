"""An agent as a program of the durable runtime."""

from ..core.clock import clock
from ..core.errors import TreadleError
from ..core.runs import Wait
from ..durable.execution import Execution
from ..durable.journal import Claim
from ..durable.program import Checkpoint, Program, Scope, Suspend
from ..store import attachments, messages
from ..store.database import Session
from ..store.runs import transcript_of
from .builtin import pipeline_for
from .builtin.history import first_kept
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
        for extension in self.services.extensions:
            await extension.read(db, self.agent, claim, checkpoint)
        first = first_kept(progress.first_sequence - 1, self.agent.max_history_messages)
        transcript = transcript_of(claim.root.run, claim.thread_uid)
        checkpoint.messages = await messages.between(db, transcript, first, progress.last_sequence)
        checkpoint.earlier_files += await attachments.in_first_messages(db, claim.thread_uid, first - 1)
        return checkpoint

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
        if self.config.waits_for_deploy:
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
