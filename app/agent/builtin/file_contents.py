"""What a model may be sent of a run's files."""

import base64
import re
import time

from ...core.errors import Unavailable
from ...core.files import Attachment
from ..execution import AgentExecution

GUARD_MARGIN = 4096  # read beyond what is sent, so that a guard sees whole what an excerpt would cut in two
SLOW_SECONDS = 1  # a quicker failure is that of one missing file
_OUR_TAG = re.compile(r"<(?=\s*/?\s*attachment)", re.IGNORECASE)


class FileContents:
    """Fetches each part once for a run, and passes text through `on_attachment`."""

    def __init__(self, execution: AgentExecution) -> None:
        self._execution = execution
        self._encoded: dict[tuple[str, str], str] = {}
        self._texts: dict[str, tuple[int, str, bool]] = {}  # how much was asked for, the text, and if guards changed it
        self._remarks: dict[tuple[str, str], str] = {}
        self._outage: Unavailable | None = None

    async def base64(self, file: Attachment, part: str) -> str:
        if (file.id, part) not in self._encoded:
            self._encoded[file.id, part] = base64.b64encode(await self._read(file, part)).decode()
        return self._encoded[file.id, part]

    async def text(self, file: Attachment, characters: int) -> str:
        """At least that much of a file's text."""
        execution = self._execution
        if file.id not in self._texts or self._texts[file.id][0] < characters:
            # A character is at most four bytes.
            raw = (await self._read(file, "text", 4 * (characters + GUARD_MARGIN))).decode(errors="ignore")
            text = await execution.pipeline.inward("on_attachment", execution.ctx, file, raw)
            is_cut = len(raw) < file.attributes.get("characters", 0)
            self._texts[file.id] = characters, text[:-GUARD_MARGIN] if is_cut else text, text != raw
        return self._texts[file.id][1]

    async def remarks(self, file: Attachment, text: str) -> str:
        """Our own words about a file. They may quote it, so they are guarded as its text is."""
        execution = self._execution
        if (file.id, text) not in self._remarks:
            self._remarks[file.id, text] = await execution.pipeline.inward("on_attachment", execution.ctx, file, text)
        return as_data(self._remarks[file.id, text])

    async def is_changed_by_guards(self, file: Attachment) -> bool:
        if not ("text" in file.parts and self._execution.pipeline.having("on_attachment")):
            return False
        await self.text(file, file.attributes["characters"])
        return self._texts[file.id][2]

    async def _read(self, file: Attachment, part: str, limit: int | None = None) -> bytes:
        """A store that does not answer is waited for once, and not for every file."""
        if self._outage:
            raise self._outage
        started = time.monotonic()
        try:
            return await self._execution.files.read(file, part, limit)
        except Unavailable as error:
            if time.monotonic() - started > SLOW_SECONDS:
                self._outage = error
            raise


def excerpt_chars(execution: AgentExecution) -> int:
    """How much of one result or file the model is sent."""
    return execution.agent.max_excerpt_chars // execution.progress.excerpt_divisor


def as_data(text: str) -> str:
    """Keep a file's text from closing the tag that marks it as data."""
    return _OUR_TAG.sub("&lt;", text)
