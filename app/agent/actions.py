"""Everything that a model can call, in one shape: the agent's tools, the client's, and the loop's own."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from copy import deepcopy
from typing import Literal

from ..core import events
from ..core.messages import ToolCall
from ..core.models import ToolSpec
from ..core.records import JsonObject
from ..core.runs import ClientTool, Pause
from ..core.schemas import Schema, describe
from ..tools import ToolContext, ToolOutcome
from ..tools.definition import AnyTool
from ..tools.outcome import outcome_of
from .execution import Execution

Gate = Literal["allow", "ask", "deny", "client"]


class Action(ABC):
    spec: ToolSpec
    gate: Gate = "allow"
    company: Literal["reads", "members"] | None = None  # neighbouring calls of one company run together
    repeatable = True  # after a crash
    interrupts = False
    listed = True  # to the model
    counts = True  # towards `tool_call_limit`

    def check(self, ex: Execution, arguments: JsonObject) -> str | None:
        """What is wrong with the arguments."""
        problems = Schema(self.spec.parameters, what=self.spec.name, trusted=self.gate != "client").problems(arguments)
        return f"Invalid arguments for {self.spec.name}: {describe(problems)}" if problems else None

    def malformed(self, ex: Execution, text: str) -> str:
        """The result of a call whose arguments could not be read."""
        return f"Not run: the arguments were cut off, or are not a JSON object: {text[:200]!r}"

    @abstractmethod
    async def run(self, ex: Execution, call: ToolCall, arguments: JsonObject) -> ToolOutcome | Pause: ...


Actions = Mapping[str, Action]


class FunctionAction(Action):
    def __init__(self, tool: AnyTool) -> None:
        self._tool, self.spec, self.repeatable = tool, tool.spec, tool.repeatable
        self.gate = "ask" if tool.risk == "destructive" else "allow"
        self.company = "reads" if tool.risk == "read_only" else None
        self.interrupts = tool.attributes.get("type") == "interrupt"

    def check(self, ex: Execution, arguments: JsonObject) -> str | None:
        return ex.agent.runner.check(self._tool, arguments)

    async def run(self, ex: Execution, call: ToolCall, arguments: JsonObject) -> ToolOutcome:
        def report(progress: float, total: float | None, message: str | None) -> None:
            said = message if ex.terms.tool_visibility == "all" else None
            ex.emit(
                events.ToolProgress(
                    tool_name=call.name, tool_call_id=call.id, progress=progress, total=total, message=said
                )
            )

        context = ToolContext(
            user_id=ex.run.user_id,
            thread_id=ex.run.thread_id,
            run_id=ex.run.id,
            metadata=deepcopy(ex.run.metadata),
            attachments=ex.attachments,
            idempotency_key=call.id,
            on_progress=report,
            read_file=ex.host.files.read,
        )
        return await ex.agent.runner.run(self._tool, arguments, context)


class ClientAction(Action):
    gate = "client"

    def __init__(self, tool: ClientTool) -> None:
        self.spec = ToolSpec(tool.name, tool.description, {"type": "object", "properties": {}} | tool.parameters)

    async def run(self, ex: Execution, call: ToolCall, arguments: JsonObject) -> ToolOutcome:
        decision = ex.decision(call)
        return outcome_of(decision and decision.output)
