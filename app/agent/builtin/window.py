"""The part of a transcript that fits in a request."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from ...core.encoding import to_json_text
from ...core.files import Attachment
from ...core.messages import Message
from ...core.models import Capabilities
from ...core.runs import Window
from ..execution import AgentExecution
from ..media import MAX_NATIVE_PAGES, native_parts
from ..model_call import CHARS_A_TOKEN
from .history_notes import cleared_result, note_on_earlier
from .pairing import synthetic_message, without_refused_turns

MAX_MESSAGES = 200
MAX_EXCERPT_DIVISOR = 64
# Shares of a limit: where a request is near it, what a trim leaves, and the newest part, which is always sent as it is.
NEAR, TRIMMED, RECENT = 0.75, 0.5, 0.25
MESSAGE_TOKENS, MEDIA_TOKENS = 4, 1500  # for a message's frame; for a picture, a page or a sound


class Summary(NamedTuple):
    """It stands for a transcript's messages from the first to that sequence."""

    through: int
    text: str
    is_hidden: bool  # from clients


def tokens(text: str) -> int:
    """An estimate. It goes by bytes, since scripts that take more of them also take more tokens."""
    return (len(text) if text.isascii() else len(text.encode())) // CHARS_A_TOKEN


def first_kept(count: int, limit: int | None, summarized: int = 0) -> int:
    """The sequence that a window of at most `limit` messages starts at.

    It moves half a window at a time, so the prefix, and with it the provider's cache, holds between moves.
    """
    count, limit = count - summarized, limit or MAX_MESSAGES
    if count <= limit:
        return summarized + 1
    step = max(1, limit // 2)
    return summarized + 1 + -(-(count - limit + 1) // step) * step  # one place stays free for the task


@dataclass(frozen=True)
class View:
    """One way to send a transcript. Sizes are estimated tokens."""

    execution: AgentExecution = field(repr=False)
    stored: Sequence[Message] = field(repr=False)
    capabilities: Capabilities
    overhead: int  # the system prompt and the tools
    window: Window
    excerpt_divisor: int
    summary: Summary | None
    can_recall: bool  # the model has tools that read what is left out
    shows_summary: bool = True

    @property
    def summarized(self) -> int:
        return self.summary.through if self.summary else 0

    @cached_property
    def questions(self) -> list[Message]:
        return self.execution.questions

    @cached_property
    def start(self) -> int:
        """The sequence of the first message that is sent, which is never a result without its call."""
        progress = self.execution.progress
        by_count = first_kept(progress.last_sequence, self.execution.agent.max_history_messages, self.summarized)
        wanted = max(by_count, self.window.start, progress.history_floor, self.execution.checkpoint.first_loaded)
        return self._boundary(wanted) if wanted > 1 else 1

    def _boundary(self, sequence: int) -> int:
        """Earlier turns go whole, unless a summary ends in the middle of one."""
        whole_turns = sequence > self.summarized + 1 and self.questions and sequence <= self.questions[0].sequence
        places = [each.sequence for each in self.stored if (each.is_question if whole_turns else each.role != "tool")]
        return next((place for place in places if place >= sequence), places[-1] if places else 1)

    @property
    def left_out(self) -> range:
        """The sequences that the request has neither as they are nor in a summary."""
        return range((self.summarized if self.shows_summary else 0) + 1, self.start)

    @cached_property
    def recent(self) -> list[Message]:
        """The messages from `start` on."""
        found = [each for each in self.stored if not 0 < each.sequence < self.start]
        cleared = self.window.cleared if self.can_recall else 0
        return [cleared_result(each) if each.sequence < cleared else each for each in found] if cleared else found

    @cached_property
    def messages(self) -> list[Message]:
        if self.start == 1:
            return without_refused_turns(self.recent)
        note = note_on_earlier(
            self.summary.text if self.summary and self.shows_summary else None,
            self.left_out,
            self.earlier_files,
            can_recall=self.can_recall,
            can_read_files=self.capabilities.tools,
        )
        asked = [each for each in self.questions if each.sequence < self.start]
        return [synthetic_message(note), *without_refused_turns([*asked, *self.recent])]

    @cached_property
    def earlier_files(self) -> list[Attachment]:
        """The files of the messages that are left out."""
        if self.start == 1 or not (files := self.execution.own_attachments):
            return []
        sent = {file.id for message in (*self.questions, *self.recent) for file in message.attachments}
        return list({file.id: file for file in files if file.id not in sent}.values())

    @cached_property
    def size(self) -> int:
        return self.overhead + sum(map(self.size_of, self.messages))

    def size_of(self, message: Message) -> int:
        excerpt = self.execution.agent.max_excerpt_chars // self.excerpt_divisor
        size = MESSAGE_TOKENS + tokens(message.content[:excerpt] if message.role == "tool" else message.content)
        if message.tool_calls:
            size += tokens(to_json_text(message.tool_calls))
        for file in message.attachments:
            size += min(file.attributes.get("characters", 0), excerpt) // CHARS_A_TOKEN
            if native := native_parts(file, self.capabilities, MAX_NATIVE_PAGES * (self.excerpt_divisor == 1)):
                size += MEDIA_TOKENS * (file.attributes.get("pages", 1) if native[0] == "pdf" else len(native[1]))
        return size

    def start_of_last(self, room: float, count: float = float("inf")) -> int:
        """Where the newest messages begin that have at most this size and number. The last exchange is among them."""
        first = self.execution.progress.last_sequence + 1
        for message in reversed(self.recent):
            room, count = room - self.size_of(message), count - 1
            if room < 0 or count < 0:
                break
            first = message.sequence or first
        return max(self.start, self._boundary(first))
