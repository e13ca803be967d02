"""What a search finds is data from outside the run, so an agent's guards see it as they would a file."""

import hashlib

from ...agent.execution import AgentExecution
from ...core.errors import Refuse
from ...core.files import Attachment


async def guarded(execution: AgentExecution, name: str, text: str) -> str | None:
    """The text after `on_attachment`. `None` if a guard refuses it, which must not end every run that meets it."""
    if not (text and execution.pipeline.having("on_attachment")):
        return text
    digest = hashlib.sha256(data := text.encode()).hexdigest()
    file = Attachment(
        id=f"text_{digest[:29]}",
        filename=name,
        mime_type="text/plain",
        size=len(data),
        sha256=digest,
        status="processed",
    )
    try:
        checked: str = await execution.pipeline.inward("on_attachment", execution.ctx, file, text)
    except Refuse:
        return None
    return checked
