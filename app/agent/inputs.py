"""Passing a user's message through `on_input`."""

from collections.abc import Iterable

from ..core.encoding import clean_text
from ..core.messages import Message
from ..tools import RunContext
from .hooks import call_hook, hooks_of
from .middleware import Middleware


def input_guards(middleware: Iterable[Middleware]) -> list[Middleware]:
    return [each for each in middleware if "on_input" in hooks_of(each)]


async def checked_input(middleware: Iterable[Middleware], ctx: RunContext, message: Message) -> Message:
    """Only its text, files and metadata can be changed. The caller's own object is left as it is."""
    for each in input_guards(middleware):
        given = message.model_copy(update={"metadata": dict(message.metadata), "attachments": [*message.attachments]})
        changed: Message = await call_hook(each, "on_input", ctx, given)
        kept = {
            "attachments": changed.attachments,
            "pending_files": changed.pending_files,
            "metadata": changed.metadata,
        }
        message = message.model_copy(update={"content": clean_text(str(changed.content)), **kept})
    return message
