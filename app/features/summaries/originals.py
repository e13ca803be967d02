"""A transcript's stored messages, as far as an agent's guards let a model see them."""

from collections.abc import AsyncIterator
from contextlib import suppress

from ...agent.builtin.history import History
from ...agent.execution import AgentExecution
from ...core.encoding import to_json_text
from ...core.errors import Refuse
from ...core.messages import Message
from ...store import messages

PAGE = 100


def history_of(execution: AgentExecution) -> History:
    return next(each for each in execution.pipeline.middleware if isinstance(each, History))


def is_hidden(message: Message) -> bool:
    """Whether clients see less of it than the model does."""
    return bool(message.backstage and message.backstage.tool_visibility != "all")


async def originals(execution: AgentExecution, transcript: str, first: int, last: int) -> AsyncIterator[Message]:
    """The stored messages, less system messages and refused turns. Only a page is in memory at a time."""
    database, history = execution.services.database, history_of(execution)
    async with database.read() as db:
        refused = await messages.refused_turns(db, transcript)
    while first <= last:
        async with database.read() as db:
            page = await messages.page(db, transcript, first, last, PAGE)
        for message in page:
            if message.role != "system" and not any(message.sequence in turn for turn in refused):
                checked = None
                with suppress(Refuse):
                    checked = await history.checked(execution.ctx, message)
                if checked:
                    yield checked
        first = page[-1].sequence + 1 if page else last + 1


def as_text(message: Message) -> str:
    """Files are only named, since their text is guarded and read by other means."""
    calls = [f"[Called {call.name} with {to_json_text(call.arguments)}]" for call in message.tool_calls]
    files = [f"[File {to_json_text(file.filename)} ({file.id})]" for file in message.attachments]
    return "\n".join(filter(None, [message.content, *calls, *files]))


def speaker(message: Message) -> str:
    if message.author and message.author.type == "staff":
        return "staff"
    return f"result of {message.name}" if message.role in ("tool", "task") else message.role
