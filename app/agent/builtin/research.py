"""`autoresearch`: plain text is progress, and the run goes on until the model calls `agent.terminate`."""

from ...core.errors import RetryAgentRun
from ...core.messages import ToolCall
from ...core.models import ModelRequest, Reply, ToolSpec
from ...core.records import JsonObject
from ...tools import RunContext, ToolContext, ToolOutcome
from .. import tool_names, wording
from ..execution import AgentExecution
from ..middleware import CallModel
from ..own_tools import OwnTool
from ..pipeline import Builtin

SPEC = ToolSpec(
    tool_names.TERMINATE,
    "End the work, and report.",
    {
        "type": "object",
        "properties": {
            "reason": {"type": "string", "description": "Why the work ends."},
            "summary": {"type": "string", "description": "What was found. The user gets this as the answer."},
        },
        "required": ["reason", "summary"],
    },
)


class Research(Builtin):
    def __init__(self, execution: AgentExecution) -> None:
        super().__init__(execution)
        self.tools = [Terminate(execution, SPEC)]

    async def wrap_model(self, ctx: RunContext, request: ModelRequest, call_next: CallModel) -> Reply:
        return await call_next(request.instructed(wording.RESEARCH, self.agent.research_instructions))

    async def on_answer(self, ctx: RunContext, answer: Reply) -> Reply:
        if self.progress.final_answer is None and not self.progress.closing:
            raise RetryAgentRun(wording.KEEP_RESEARCHING)
        return answer


class Terminate(OwnTool):
    is_internal, counts = True, False

    async def run(self, ctx: ToolContext, call: ToolCall, arguments: JsonObject) -> ToolOutcome:
        self.execution.run.termination_reason = arguments["reason"]
        self.execution.progress.final_answer = arguments["summary"]
        return ToolOutcome("Ended.")
