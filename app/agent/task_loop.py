"""Executing a background task."""

from ..core.errors import Refuse, TreadleError
from .loop import AgentLoop
from .tool_calls import settle_calls
from .toolbox import Toolbox


class TaskLoop(AgentLoop):
    """It settles its one call, and no model is called."""

    async def advance(self) -> None:
        if self.open_calls():
            self.tools = await Toolbox(self).for_step()
            try:
                await settle_calls(self)
            except Refuse as refusal:
                self.close_calls("The task was stopped")
                raise refusal from None
        if self.is_over:
            return
        result, is_shown = self.messages[-1], self.config.tool_visibility == "all"
        if result.is_error:
            code = "tool_failed" if result.outcome == "failed" else f"call_{result.outcome}"
            raise TreadleError(result.content if is_shown else "The call failed.", code=code)
        if is_shown:
            self.set_content(result.content, result.sequence)
        self.run.stop_reason = "end_turn"
        self.save()
