"""Debug mode: requests, plans, payloads and metrics in the log. The engine never holds a key, so none can appear."""

import logging
import sys
from typing import Any

from ..core.encoding import to_json_text
from .spec import AgentSpec

log = logging.getLogger("treadle.debug")
log.setLevel(logging.INFO)  # an agent in debug mode has asked for these lines


def debug(agent: AgentSpec, run_id: str, label: str, payload: Any) -> None:
    if not agent.debug_mode:
        return
    line = f"[{agent.name} {run_id}] {label} {to_json_text(payload)[: agent.debug_max_chars]}"
    try:
        if agent.debug_logger:
            agent.debug_logger(line)
        elif log.hasHandlers():
            log.info("%s", line)
        else:
            print(line, file=sys.stderr)
    except Exception:
        log.exception("The debug logger of agent %r failed.", agent.name)
