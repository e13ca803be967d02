"""A reply as the user sees it, before it is a message."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from ..core import events
from ..core.log import ChunkType
from ..core.messages import Metrics, Usage
from ..core.records import new_id
from ..durable.execution import Execution


@dataclass
class Draft:
    """The chunks that one step has shown, and what its model calls have cost."""

    execution: Execution
    chunk_size: int
    message_id: str = field(default_factory=lambda: new_id("msg"))
    shown: dict[ChunkType, list[str]] = field(
        default_factory=lambda: {"llm_thinking_chunk": [], "llm_stream_chunk": []}
    )
    metrics: Metrics | None = None
    started: float = field(default_factory=time.monotonic)
    is_streaming: bool = False  # a second call at the same time is not shown

    def sink(self, kind: ChunkType) -> Callable[[str], None]:
        """Shows deltas, until the draft is next discarded."""
        keep, show = self.shown[kind].append, self.execution.chunks(kind, self.message_id)

        def sink(delta: str) -> None:
            keep(delta)
            show(delta)

        return sink

    def text(self, kind: ChunkType = "llm_stream_chunk") -> str:
        return "".join(self.shown[kind])

    def show(self, reasoning: str, text: str) -> None:
        """Have the user see just this: the rest of it if its start is shown, and otherwise all of it afresh."""
        wanted: dict[ChunkType, str] = {"llm_thinking_chunk": reasoning, "llm_stream_chunk": text}
        if not all(whole.startswith(self.text(kind)) for kind, whole in wanted.items()):
            self.discard()
        for kind, whole in wanted.items():
            if rest := whole[len(self.text(kind)) :]:
                sink = self.sink(kind)
                for start in range(0, len(rest), self.chunk_size):
                    sink(rest[start : start + self.chunk_size])

    def discard(self) -> None:
        if any(self.shown.values()):
            self.execution.emit(events.MessageDiscarded(message_id=self.message_id))
            self.message_id, self.shown = new_id("msg"), {kind: [] for kind in self.shown}

    def count(self, model: str, latency_ms: float, usage: Usage) -> None:
        """A reply that is reworked or replaced is not stored, so the one that is carries its cost."""
        earlier = self.metrics and self.metrics.usage
        self.metrics = Metrics(model=model, latency_ms=latency_ms, usage=earlier + usage if earlier else usage)
