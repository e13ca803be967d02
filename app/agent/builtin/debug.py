"""Debug mode: requests, calls, payloads and metrics in the log. A run never holds a key, so none can appear."""

import logging
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ...core.encoding import to_json_text
from ...core.functions import call_function
from ...core.models import ModelRequest, Reply
from ...core.records import Record
from ...core.runs import Run
from ...tools import RunContext
from ..execution import AgentExecution
from ..middleware import CallModel
from ..pipeline import Builtin

log = logging.getLogger("treadle.debug")
log.setLevel(logging.INFO)  # an agent in debug mode has asked for these lines


class Debug(Builtin):
    wraps_any_request = True

    def __init__(self, execution: AgentExecution) -> None:
        super().__init__(execution)
        self._thread = ThreadPoolExecutor(1)  # keeps the user's logger off the loop, and its lines in order

    async def wrap_model(self, ctx: RunContext, request: ModelRequest, call_next: CallModel) -> Reply:
        self._note("Request", {"system": request.system, "messages": request.messages, "tools": request.tools})
        return await call_next(request)

    def filter_event(self, event: Record) -> Record:
        self._note(type(event).__name__, event)
        return event

    async def on_end(self, ctx: RunContext, run: Run) -> None:
        if self.agent.debug_logger:
            await call_function(self._thread.submit(lambda: None).result)  # until every line is written

    on_pause = on_end

    def _note(self, label: str, payload: Any) -> None:
        agent = self.agent
        line = f"[{agent.name} {self.execution.run.id}] {label} {to_json_text(payload)[: agent.debug_max_chars]}"
        if agent.debug_logger:
            self._thread.submit(self._to_logger, line)
        elif log.hasHandlers():
            log.info("%s", line)
        else:
            print(line, file=sys.stderr)

    def _to_logger(self, line: str) -> None:
        try:
            if self.agent.debug_logger:
                self.agent.debug_logger(line)
        except Exception:
            log.exception("The debug logger of agent %r failed.", self.agent.name)
