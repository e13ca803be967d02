"""Making the contexts that users' code is given."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from typing import Any

from ..core import events
from ..core.encoding import from_json, to_json
from ..core.errors import InvalidRequest
from ..core.readable import ReadableAttachment
from ..core.records import JsonObject, is_name
from ..core.runs import RunState
from ..durable.execution import Execution
from ..tools import RunContext, ToolContext
from .services import Services

MAX_EVENT_BYTES = 2**20


def run_context(state: RunState, deps: Any, thread_state: JsonObject, emit: Callable[[str, Any], None]) -> RunContext:
    loop, thread = asyncio.get_running_loop(), threading.get_ident()

    def on_emit(name: str, data: Any) -> None:
        if not (isinstance(name, str) and is_name(name)):
            raise InvalidRequest(f"An event's name is 1 to 255 printable characters, not {name!r:.80}.")
        if len(encoded := to_json(data)) > MAX_EVENT_BYTES:
            raise InvalidRequest(f"The data of event {name!r} is over the limit of {MAX_EVENT_BYTES:,} bytes.")
        if threading.get_ident() == thread:
            emit(name, from_json(encoded))
        else:
            with suppress(RuntimeError):  # a hung thread can outlive the loop
                loop.call_soon_threadsafe(emit, name, from_json(encoded))

    run = state.run
    return RunContext(
        run.user_id,
        run.thread_id,
        run.id,
        deepcopy(run.metadata),
        agent=run.agent,
        principal=state.principal,
        deps=deps,
        state=thread_state,
        on_emit=on_emit,
    )


def context_of(execution: Execution, services: Services) -> RunContext:
    def emit(name: str, data: Any) -> None:
        execution.emit(events.Custom(name=name, data=data))

    return run_context(execution.state, services.deps, execution.scope.thread_state.values, emit)


def tool_context(execution: Execution, services: Services, ctx: RunContext, name: str, key: str) -> ToolContext:
    """For the call or step of that name, whose idempotency key is `key`."""
    claim = execution.journal.claim
    read = services.files_of(claim.owner, claim.thread_uid).read

    def report(progress: float, total: float | None, message: str | None) -> None:
        execution.emit(
            events.ToolProgress(tool_name=name, tool_call_id=key, progress=progress, total=total, message=message)
        )

    of_run: dict[str, Any] = vars(ctx) | {"metadata": deepcopy(execution.run.metadata)}
    return ToolContext(
        **of_run,
        attachments=[ReadableAttachment.of(file, read) for file in execution.attachments],
        idempotency_key=key,
        on_progress=report,
        read_file=read,
    )
