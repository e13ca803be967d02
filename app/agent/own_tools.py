"""Tools that Treadle itself gives a run, and those that its client runs."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from ..core.messages import ToolCall
from ..core.models import ToolSpec
from ..core.records import JsonObject
from ..core.runs import ClientTool
from ..core.schemas import Schema, describe
from ..tools import ToolContext, ToolOutcome
from ..tools.definition import BaseTool
from ..tools.outcome import outcome_of

if TYPE_CHECKING:
    from .execution import AgentExecution


class OwnTool(BaseTool, ABC):
    """A tool that works on the run itself. After a crash it is simply called again."""

    idempotent = True
    is_listed = True  # to the model
    is_internal = False  # part of the loop, so users' middleware neither selects nor wraps it
    counts = True  # towards `tool_call_limit`
    runs_with: str | None = None  # neighbouring calls with the same value run together

    def __init__(self, execution: "AgentExecution", spec: ToolSpec) -> None:
        self.execution, self.spec, self.name = execution, spec, spec.name

    def check(self, arguments: JsonObject) -> str | None:
        """What is wrong with the arguments."""
        problems = Schema(self.spec.parameters, what=self.name, trusted=not is_clients(self)).problems(arguments)
        return f"Invalid arguments for {self.name}: {describe(problems)}" if problems else None

    def malformed(self, text: str) -> str:
        return malformed(text)

    @abstractmethod
    async def run(self, ctx: ToolContext, call: ToolCall, arguments: JsonObject) -> ToolOutcome: ...


def malformed(text: str) -> str:
    """The result of a call whose arguments could not be read."""
    return f"Not run: the arguments were cut off, or are not a JSON object: {text[:200]!r}"


class ClientsTool(OwnTool):
    """The client has already run it by the time that it is called here, and its decision holds the result."""

    async def run(self, ctx: ToolContext, call: ToolCall, arguments: JsonObject) -> ToolOutcome:
        decision = self.execution.decision(call.id)
        return outcome_of(decision and decision.output)


def is_clients(tool: BaseTool | None) -> bool:
    return isinstance(tool, ClientsTool)


def is_internal(tool: BaseTool | None) -> bool:
    return isinstance(tool, OwnTool) and tool.is_internal


def client_spec(tool: ClientTool) -> ToolSpec:
    return ToolSpec(tool.name, tool.description, {"type": "object", "properties": {}} | tool.parameters)
