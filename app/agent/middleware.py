"""The one way to wrap an agent's input, model calls, tool calls and output."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from ..core.files import Attachment
from ..core.messages import Message, ToolCall
from ..core.models import ModelRequest, Reply
from ..core.runs import Run
from ..tools import RunContext, ToolContext
from ..tools.definition import BaseTool

CallModel = Callable[[ModelRequest], Awaitable[Reply]]
CallTool = Callable[[ToolCall], Awaitable[Any]]


class Middleware:
    """Override any of the hooks, as `async def` or as `def`. A sync hook runs in a thread.

    The first middleware in a list is the outermost: it sees requests first, and replies last. One object serves all
    runs at once, so keep what belongs to a thread in `ctx.state`. Raise `Refuse` in any hook to stop the run.
    """

    tools: Sequence[Any] = ()
    """Functions or `Tool`s that come with this middleware."""

    output_window: int = 128
    """The characters that a stream holds back for `on_output`: the longest text that it must see whole."""

    async def on_input(self, ctx: RunContext, message: Message) -> Message:
        """A user's message, before anything is stored. Returns the message to store."""
        return message

    async def on_attachment(self, ctx: RunContext, attachment: Attachment, text: str) -> str:
        """A file's text, before a model sees it. By default it goes through `on_input`, as a message of its own."""
        from .hooks import call_hook

        message = Message(role="user", content=text, metadata={"attachment_id": attachment.id})
        checked: Message = await call_hook(self, "on_input", ctx, message)
        return checked.content

    async def select_tools(self, ctx: RunContext, tools: list[BaseTool]) -> Sequence[Any]:
        """The tools of the next step. The model is offered, and can call, only those that are returned."""
        return tools

    async def wrap_model(self, ctx: RunContext, request: ModelRequest, call_next: CallModel) -> Reply:
        """A model call, with its retries. The reply streams to the user meanwhile, so guard it in `on_output`."""
        return await call_next(request)

    async def on_output(self, ctx: RunContext, text: str) -> str:
        """The text of a reply so far, before any of it is shown or stored. Returns the text to show."""
        return text

    async def check_call(self, ctx: ToolContext, call: ToolCall) -> ToolCall:
        """A tool call, before anyone is asked to approve it and again before it runs. `ToolError` refuses it."""
        return call

    async def wrap_tool(self, ctx: ToolContext, call: ToolCall, call_next: CallTool) -> Any:
        """A tool call. `call_next` gives its result as text or JSON data, or raises `ToolError`.

        A tool with a side effect runs at most once, however often `call_next` is called.
        """
        return await call_next(call)

    async def on_answer(self, ctx: RunContext, answer: Reply) -> Reply:
        """The final answer, before it is stored. `RetryAgentRun("why")` asks the model for another."""
        return answer

    async def on_pause(self, ctx: RunContext, run: Run) -> None:
        """The run is about to pause."""

    async def on_end(self, ctx: RunContext, run: Run) -> None:
        """The run is about to end, with this status."""
