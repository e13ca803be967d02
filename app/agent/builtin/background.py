"""`background=True`: the call becomes a task, and the turn goes on without its result."""

from ...core.messages import ToolCall
from ...tools import ToolContext
from ..pipeline import Builtin
from ..tasks import StartTask, can_start_tasks


class Background(Builtin):
    async def check_call(self, ctx: ToolContext, call: ToolCall) -> ToolCall:
        if ctx.tool and ctx.tool.background and can_start_tasks(self.execution):
            ctx.tool = StartTask(self.execution, ctx.tool)
        return call
