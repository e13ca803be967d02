"""A call goes no further unless its tool is there and its arguments fit."""

from ...core.errors import ToolError, TreadleError
from ...core.messages import ToolCall
from ...tools import Tool, ToolContext
from ..own_tools import OwnTool, malformed
from ..pipeline import Builtin


class Arguments(Builtin):
    async def check_call(self, ctx: ToolContext, call: ToolCall) -> ToolCall:
        tool, arguments = ctx.tool, call.arguments
        if isinstance(tool, OwnTool):
            problem = tool.malformed(arguments) if isinstance(arguments, str) else tool.check(arguments)
        elif isinstance(tool, Tool):
            problem = malformed(arguments) if isinstance(arguments, str) else self.agent.runner.check(tool, arguments)
        else:
            detail = f"The agent {self.agent.name!r} no longer has the tool {call.name!r}, so that call was not run."
            raise TreadleError(detail, code="tool_not_found")
        if problem:
            raise ToolError(problem)
        self.execution.valid_arguments[call.id] = arguments
        # Users' middleware comes next, and the call itself is part of the transcript.
        return call.model_copy(deep=True) if self.execution.pipeline.has_users else call
