"""Members: each is a tool that starts a child run with a fresh transcript."""

from collections.abc import Sequence

from ...core.errors import Refuse
from ...core.messages import ToolCall
from ...core.models import ToolSpec
from ...core.records import JsonObject
from ...core.runs import RunConfig
from ...tools import RunContext, ToolContext, ToolOutcome
from ...tools.definition import BaseTool
from ..children import outcome_of_child, run_child
from ..execution import AgentExecution
from ..own_tools import OwnTool
from ..pipeline import Builtin
from ..tool_names import member_tool

DEFAULT_ROUNDS = 5
PARAMETERS = {
    "type": "object",
    "properties": {
        "task": {"type": "string", "minLength": 1, "description": "The whole task: the member sees nothing else."},
        "max_rounds": {"type": "integer", "minimum": 1, "default": DEFAULT_ROUNDS},
        "tool_call_limit": {"type": ["integer", "null"], "minimum": 0, "maximum": 1_000_000},
    },
    "required": ["task"],
    "additionalProperties": False,
}


class Members(Builtin):
    def __init__(self, execution: AgentExecution) -> None:
        super().__init__(execution)
        self.tools = [Delegate(execution, name) for name in self.agent.members]

    async def select_tools(self, ctx: RunContext, tools: Sequence[BaseTool]) -> Sequence[BaseTool]:
        """A lead is no way round a member's `allow`."""
        return [each for each in tools if not isinstance(each, Delegate) or await each.member.allows(ctx.principal)]


class Delegate(OwnTool):
    """After a crash the child run is carried on, not started again."""

    def __init__(self, execution: AgentExecution, name: str) -> None:
        self.member = member = execution.agent.members[name]
        about = f"Hand a task to {name}, and get its answer. {member.description or member.purpose or ''}"
        super().__init__(execution, ToolSpec(member_tool(name), about.strip(), PARAMETERS))
        self.runs_with = "members" if execution.agent.mode == "orchestration" else None

    async def run(self, ctx: ToolContext, call: ToolCall, arguments: JsonObject) -> ToolOutcome:
        execution, member = self.execution, self.member
        config = RunConfig(
            max_iterations=min(int(arguments.get("max_rounds", DEFAULT_ROUNDS)), member.max_iterations),
            tool_call_limit=arguments.get("tool_call_limit"),
            tool_visibility=member.tool_visibility,
        )
        try:
            child = await run_child(execution, execution.services, ctx, call.id, member, config, arguments["task"])
        except Refuse as refusal:
            return ToolOutcome(f"The member refused the task: {refusal.detail}", is_error=True)
        return outcome_of_child(child, "member")
