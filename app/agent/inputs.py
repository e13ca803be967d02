"""Passing a user's message through `on_input`."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from ..core.encoding import clean_text, from_json
from ..core.messages import Message
from ..tools import RunContext
from .hooks import call_hook, hooks_of
from .middleware import Middleware


def input_guards(middleware: Iterable[Middleware]) -> list[Middleware]:
    return [each for each in middleware if "on_input" in hooks_of(each)]


def as_guarded(asked: Any, sent: str | None, guarded: str) -> Any:
    """A run's input, given the text that its message had before and after the guards."""
    if asked is not None and not isinstance(asked, str):
        with suppress(ValueError):  # a guard may have left it no JSON
            return asked if guarded == sent else from_json(guarded)
    return guarded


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
