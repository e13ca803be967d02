"""A background task: one tool call as a run of its own, beside the thread's turns.

Its transcript is that call and its result. So approvals, middleware and crashes work for it as they do in a turn.
"""

from itertools import pairwise

from ..core.encoding import to_json_text
from ..core.errors import TooMany
from ..core.messages import Author, Message, PrivateMetadata, ToolCall
from ..core.records import JsonObject
from ..core.runs import Progress, RunConfig, RunState, Task
from ..durable.execution import Execution
from ..store import inbox, messages, runs, threads
from ..store.database import Session
from ..tools import ToolContext, ToolOutcome
from ..tools.definition import BaseTool
from .execution import AgentExecution
from .own_tools import OwnTool
from .runnable import Runnable

BEGUN = (
    "This runs in the background as task {id}. Its result will arrive in this conversation later; do not wait for it."
)
ASKED = (
    "This call has not run yet. It waits for approval by a {role}, as task {id}. "
    "The outcome will arrive in this conversation later; do not make the call again."
)
_LIMITS = "max_iterations", "tool_call_limit", "max_total_tokens", "max_cost_usd"
FOLLOW_UP_KEEPS = {"model", "tools", "instructions", "tool_visibility", *_LIMITS}


def can_start_tasks(execution: Execution) -> bool:
    """Only in an agent's turn. In a task or a workflow nobody is kept waiting, so the call is simply made."""
    return execution.run.kind == "turn" and all(isinstance(each, AgentExecution) for each in execution.lineage())


class StartTask(OwnTool):
    """Stands in for a tool in the turn. The task is stored with this result, so it starts exactly once."""

    is_internal = True

    def __init__(self, execution: AgentExecution, tool: BaseTool, role: str | None = None) -> None:
        super().__init__(execution, tool.spec)
        self._role, self._is_workflow = role, isinstance(tool, Runnable)

    async def run(self, ctx: ToolContext, call: ToolCall, arguments: JsonObject) -> ToolOutcome:
        execution, claim = self.execution, self.execution.journal.claim
        try:
            await execution.services.check_waiting(claim.owner)
        except TooMany as error:
            return ToolOutcome(f"Not run: {error.detail}", is_error=True)
        # The task passes the call through users' middleware itself, so it gets the arguments from before that.
        call = call.model_copy(update={"arguments": execution.valid_arguments[call.id]})
        state, decision = self._state(call), execution.decision(call.id)
        opening = Message(
            role="assistant",
            author=Author(type="agent", id=execution.run.agent),
            tool_calls=[call],
            run_id=state.run.id,
            sequence=1,
            backstage=PrivateMetadata(tool_visibility=state.config.tool_visibility),
        )

        async def store(db: Session) -> None:
            if thread := await threads.by_uid(db, claim.thread_uid, lock=True):
                thread.run_count += 1
                await threads.update(db, thread)
                origin = {"definition": claim.definition, "in_process": claim.in_process}
                await runs.insert(db, state, thread.uid, thread.owner, number=thread.run_count, **origin)
                await messages.append(db, state.run.id, [opening])
                if decision:
                    await inbox.post(db, state.run.id, 0, [decision])

        execution.scope.will_start(state.run.id)
        execution.journal.also_store(store, starts_runs=True)
        note = (ASKED if self._role else BEGUN).format(id=state.run.id, role=self._role)
        return ToolOutcome(to_json_text({"task_id": state.run.id, "status": "started", "note": note}), is_json=True)

    def _state(self, call: ToolCall) -> RunState:
        lineage = [each for each in self.execution.lineage() if isinstance(each, AgentExecution)][::-1]
        root, own = lineage[0], self.execution.config
        path = [
            next(name for name, member in lead.agent.members.items() if member is each.agent)
            for lead, each in pairwise(lineage)
        ]
        visibility = "none" if own.hidden else own.tool_visibility
        config = RunConfig(tool_visibility=visibility, hidden=visibility == "none", member_path=path)
        config.attachments, config.call_sequence = self.execution.attachments, root.progress.last_sequence
        config.is_workflow = self._is_workflow  # and so it keeps signals until its workflow has begun
        config.follow_up = root.config.model_dump(include=FOLLOW_UP_KEEPS)
        state = RunState.new(
            root.state.principal,
            config,
            thread_id=root.run.thread_id,
            agent=root.run.agent,
            kind="task",
            task=Task(tool_name=call.name, tool_call_id=call.id, run_id=root.run.id),
            input=call.arguments,
            metadata=root.run.metadata,
        )
        state.progress = Progress(last_sequence=1)
        return state
