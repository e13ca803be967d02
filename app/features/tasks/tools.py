"""The model's tools for a thread's tasks."""

from collections.abc import Sequence
from typing import Any

from ...agent.execution import AgentExecution
from ...agent.own_tools import OwnTool
from ...agent.pipeline import Builtin
from ...agent.tool_names import CANCEL_TASK, LIST_TASKS
from ...core.encoding import to_json_text
from ...core.errors import Unavailable
from ...core.messages import ToolCall
from ...core.models import ToolSpec
from ...core.records import JsonObject
from ...service.runtime import Runtime
from ...store import runs, threads
from ...tools import RunContext, ToolContext, ToolOutcome
from ...tools.definition import BaseTool

LISTED = 50
_LIST = ToolSpec(LIST_TASKS, "List this conversation's background tasks.", {"type": "object", "properties": {}})
_CANCEL = ToolSpec(
    CANCEL_TASK,
    "Cancel a background task that has not ended.",
    {
        "type": "object",
        "properties": {"task_id": {"type": "string", "pattern": "^[\\w-]{1,40}$"}},
        "required": ["task_id"],
    },
)


class TaskTools(Builtin):
    def __init__(self, execution: AgentExecution, runtime: Runtime) -> None:
        super().__init__(execution)
        self._own = [_TaskTool(execution, spec, runtime) for spec in (_LIST, _CANCEL)]

    async def select_tools(self, ctx: RunContext, tools: list[BaseTool]) -> Sequence[Any]:
        return [*tools, *self._own] if any(tool.may_start_task for tool in tools) else tools


class _TaskTool(OwnTool):
    def __init__(self, execution: AgentExecution, spec: ToolSpec, runtime: Runtime) -> None:
        super().__init__(execution, spec)
        self._runtime = runtime

    async def run(self, ctx: ToolContext, call: ToolCall, arguments: JsonObject) -> ToolOutcome:
        await self.execution.journal.commit()  # a task that this very reply started is then stored
        try:
            return await (self._list() if self.spec is _LIST else self._cancel(arguments["task_id"]))
        except Unavailable as error:
            return ToolOutcome(error.detail, is_error=True)

    async def _list(self) -> ToolOutcome:
        async with self._runtime.database.read() as db:
            found = await runs.newest(db, self.execution.journal.claim.thread_uid, LISTED, None, False, "task")
        tasks = [
            {"task_id": run.id, "tool": run.task.tool_name, "status": run.status, "wait": run.wait}
            for each in found
            if (run := each.run).task
        ]
        return ToolOutcome(to_json_text(tasks), is_json=True)

    async def _cancel(self, task_id: str) -> ToolOutcome:
        claim = self.execution.journal.claim
        async with self._runtime.database.transaction() as db:
            await threads.by_uid(db, claim.thread_uid, lock=True)
            task = next(
                (each for each in await runs.lock_unfinished(db, claim.thread_uid, "task") if each.root_id == task_id),
                None,
            )
            if not task:
                return ToolOutcome("This conversation has no such task under way.", is_error=True)
            await runs.request_cancel(db, task)
        self._runtime.worker.heed_cancel(task_id)
        return ToolOutcome("The task is cancelled. What it had already done is not undone.")
