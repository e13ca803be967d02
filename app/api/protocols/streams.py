"""What the protocols that stream text share."""

from typing import Literal

from ...core.encoding import to_json

Kind = Literal["reasoning", "text"]
CHUNKS: dict[str, tuple[Kind, str]] = {
    "llm_stream_chunk": ("text", "content_chunk"),
    "llm_thinking_chunk": ("reasoning", "thinking_chunk"),
}
"""For each type of chunk event, what it is a piece of, and the field that has the piece."""

DONE = b"data: [DONE]\n\n"


class Frames(list[bytes]):
    """Server-sent events, gathered so that those of one batch go out in one write."""

    def add(self, data: object) -> None:
        self.append(b"data: %b\n\n" % to_json(data))

    def take(self) -> bytes:
        frames = b"".join(self)
        self.clear()
        return frames
