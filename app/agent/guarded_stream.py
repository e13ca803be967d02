"""Streaming a reply through `on_output`."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from ..core.log import ChunkType
from ..core.models import Deltas
from .execution import AgentExecution

GROWTH = 64  # the guard is asked again once the text has grown by this fraction, which keeps its work linear


@asynccontextmanager
async def guarded_stream(execution: AgentExecution) -> AsyncIterator[Deltas]:
    """The guard always gets the whole text so far, so it does not matter where the deltas were cut.

    The end of what it returns is held back, since the next delta may complete something there that it would block.
    That end is shown with the finished reply. If the guard raises, the model call is cancelled.
    """
    raw: dict[ChunkType, list[str]] = {"llm_thinking_chunk": [], "llm_stream_chunk": []}
    window = max(each.output_window for each in execution.pipeline.having("on_output"))
    has_grown, length, due = asyncio.Event(), dict.fromkeys(raw, 0), dict.fromkeys(raw, window + 1)

    def sink(kind: ChunkType) -> Callable[[str], None]:
        def keep(delta: str) -> None:
            raw[kind].append(delta)
            length[kind] += len(delta)
            if length[kind] >= due[kind]:
                has_grown.set()

        return keep

    async def show_what_is_safe() -> None:
        safe = dict.fromkeys(raw, "")
        while await has_grown.wait():
            has_grown.clear()
            for kind, deltas in raw.items():
                if length[kind] >= due[kind]:
                    due[kind] = length[kind] + 1 + length[kind] // GROWTH
                    deltas[:] = ["".join(deltas)]
                    guarded: str = await execution.pipeline.outward("on_output", execution.ctx, deltas[0])
                    # A replacement that shortens the text does not take back what is shown.
                    kept = len(safe[kind]) if guarded.startswith(safe[kind]) else 0
                    safe[kind] = guarded[: max(kept, len(guarded) - window)]
            execution.draft.show(safe["llm_thinking_chunk"], safe["llm_stream_chunk"])

    try:
        async with asyncio.TaskGroup() as together:
            showing = together.create_task(show_what_is_safe())
            yield Deltas(sink("llm_stream_chunk"), sink("llm_thinking_chunk"))
            showing.cancel()
    except ExceptionGroup as group:
        raise group.exceptions[0] from None
