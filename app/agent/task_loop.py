"""Executing a background task."""

from ..core.errors import Refuse, TreadleError
from ..durable.program import Suspend
from ..store import runs
from .loop import AgentLoop
from .tool_calls import settle_calls
from .toolbox import Toolbox


class TaskLoop(AgentLoop):
    """Runs a background task: one tool call, and no model."""

    async def advance(self) -> None:
        if self.open_calls():
            self.tools = await Toolbox(self).for_step()
            try:
                await settle_calls(self)
            except Refuse as refusal:
                self.close_calls("The task was stopped")
                raise refusal from None
            except Suspend as suspension:
                if self.open_calls():
                    if suspension.pause and self.config.hidden:
                        self._show()
                    raise
                self.progress.pause_reason = None  # its tool would have paused a turn, but here no more follows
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

    def _show(self) -> None:
        """Or nobody could answer its pause. Its call's arguments and result stay hidden."""
        self.config.hidden, self.run.input = False, None
        request = runs.request_columns(self.state)
        self.journal.also_store(lambda db: db.run(runs.UPDATE, run_id=self.run.id, **request))
