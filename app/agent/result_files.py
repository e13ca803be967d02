"""Storing the files of a tool's result, and as a file a result that is too large for a message."""

from dataclasses import replace

from ..core.encoding import shorten, to_json
from ..core.errors import TreadleError
from ..core.files import Attachment, File
from ..tools import ToolOutcome
from ..tools.outcome import mention
from .services import ThreadFiles

MAX_RESULT_BYTES = 6 * 2**20  # as JSON; every database takes that in one statement


async def store_files(files: ThreadFiles, outcome: ToolOutcome) -> tuple[ToolOutcome, list[Attachment]]:
    outcome, attachments = _within_limit(outcome), []
    for file in outcome.files:
        try:
            attachments.append(await files.save(file))
        except TreadleError as error:
            note = f"\n[The tool did run, but its file {file.filename!r} was not stored: {error.detail}]"
            outcome = replace(outcome, content=outcome.content + note, is_json=False, is_partial=True)
    return outcome, attachments


def _within_limit(outcome: ToolOutcome) -> ToolOutcome:
    if len(to_json(outcome.content)) <= MAX_RESULT_BYTES:
        return outcome
    whole = File("result.json" if outcome.is_json else "result.txt", outcome.content.encode())
    text = f"{shorten(outcome.content, 1000)}\n{mention(whole)}"
    return replace(outcome, content=text, is_json=False, is_partial=True, files=[whole, *outcome.files])
