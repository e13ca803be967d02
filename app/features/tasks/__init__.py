"""Background tasks: bringing each one's result back to its thread, and letting the model list and cancel them."""

from collections.abc import Sequence

from ...agent.execution import AgentExecution
from ...agent.middleware import Middleware
from ...agent.tasks import can_start_tasks
from ...core.messages import Author, Message
from ...core.runs import RunConfig, RunState
from ...durable.execution import Execution
from ...service import conflicts
from ...service.feature import Feature
from ...store import threads
from ...store.database import Session
from ...store.writes import Effect
from .tools import TaskTools


class Tasks(Feature):
    def outer_middleware(self, execution: AgentExecution) -> Sequence[Middleware]:
        agent = execution.agent
        has_any = agent.tools_function or any(tool.may_start_task for tool in agent.runner.tools.values())
        return [TaskTools(execution, self.runtime)] if has_any and can_start_tasks(execution) else []

    def on_rest(self, execution: Execution, ending: RunState) -> Effect | None:
        """The result joins the thread's line in the transaction that ends the task, so it arrives exactly once."""
        run, claim = ending.run, execution.journal.claim
        if not (run.task and run.status in ("completed", "failed")):
            return None
        config = RunConfig.model_validate(ending.config.follow_up)
        follow_up = RunState.new(
            ending.principal, config, thread_id=run.thread_id, agent=run.agent, metadata=run.metadata
        )
        message = _result_of(execution)
        execution.scope.will_start(follow_up.run.id)

        async def deliver(db: Session) -> None:
            if thread := await threads.by_uid(db, claim.thread_uid, lock=True):
                follow_up.run.thread_id = thread.thread.id
                origin = {"definition": claim.definition, "in_process": claim.in_process}
                await conflicts.enqueue(db, thread, follow_up, [message], **origin)

        return deliver


def _result_of(task: Execution) -> Message:
    assert task.run.task
    result = task.messages[-1]
    fields = {name: result[name] for name in ("content", "is_error", "outcome", "decision", "attachments")}
    if task.run.error and task.run.error.message != result.content:
        fields["content"] += f" {task.run.error.message}"
    message = Message(
        role="task",
        author=Author(type="task", id=task.run.id),
        name=task.run.task.tool_name,
        tool_call_id=task.run.task.tool_call_id,
        **fields,
    )
    message.ensure_backstage().tool_visibility = task.config.tool_visibility
    return message
