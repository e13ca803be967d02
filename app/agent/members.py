"""Delegation: a child run with a fresh transcript, inside its root's task, epoch and log."""

from collections.abc import Awaitable, Callable

from ..core.messages import Message, ToolCall
from ..core.models import ToolSpec
from ..core.records import JsonObject
from ..core.runs import Pause, Run, RunState, Terms
from ..tools import ToolOutcome
from .actions import Action
from .execution import Execution
from .spec import AgentSpec, member_tool

Execute = Callable[[Execution], Awaitable[Pause | None]]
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


class Delegate(Action):
    """Repeatable, because after a crash the child run is carried on, not started again."""

    def __init__(self, delegator: AgentSpec, name: str, execute: Execute) -> None:
        self._member, self._execute = delegator.members[name], execute
        about = self._member.description or self._member.purpose or ""
        self.spec = ToolSpec(
            member_tool(name), f"Hand a task to {name}, and get its answer. {about}".strip(), PARAMETERS
        )
        self.company = "members" if delegator.mode == "orchestration" else None

    async def run(self, ex: Execution, call: ToolCall, arguments: JsonObject) -> ToolOutcome | Pause:
        child = ex.members.get(call.id) or self._start(ex, call, arguments)
        child.run.status, child.run.pause = "running", None
        if pause := await self._execute(child):
            child.run.status, child.run.pause = "paused", pause
            child.save()
            return pause

        error, content = child.run.error, child.progress.content
        ex.end_member(call, "failed" if error else "completed")
        if error:
            return ToolOutcome(f"The member failed: {error.message}", is_error=True)
        if content is None or child.run.stop_reason in ("time_limit", "token_limit"):
            so_far = f" It had said: {content}" if content else ""
            return ToolOutcome(f"The member stopped without an answer: {child.run.stop_reason}.{so_far}", is_error=True)
        return ToolOutcome(content, is_json=child.progress.structured_data is not None)

    def _start(self, ex: Execution, call: ToolCall, arguments: JsonObject) -> Execution:
        run = Run(
            thread_id=ex.run.thread_id,
            agent=self._member.name,
            user_id=ex.run.user_id,
            parent_run_id=ex.run.id,
            parent_tool_call_id=call.id,
            input=arguments["task"],
            metadata=ex.run.metadata,
        )
        terms = Terms(
            max_iterations=min(int(arguments.get("max_rounds", DEFAULT_ROUNDS)), self._member.max_iterations),
            tool_call_limit=arguments.get("tool_call_limit"),
            tool_visibility=self._member.tool_visibility,
            hidden=ex.terms.hidden or ex.terms.tool_visibility != "all",  # all that a member says is a tool's result
        )
        child = ex.members[call.id] = Execution(ex.host, self._member, RunState(run, terms), [], ex)
        child.add(Message(role="user", content=arguments["task"]))
        child.begin()
        return child
