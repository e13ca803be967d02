"""Which messages a model is sent."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from ...core import events
from ...core.encoding import to_json_text
from ...core.errors import ModelError, Refuse
from ...core.messages import Message
from ...core.models import Model, ModelRequest, Reply, ToolSpec
from ...core.records import Record
from ...core.runs import Window
from ...providers import resolve_model
from ...store import threads
from ...tools import RunContext
from .. import wording
from ..execution import AgentExecution
from ..inputs import as_guarded, checked_input, input_guards
from ..middleware import CallModel, Middleware
from ..pipeline import Builtin
from .fitting import ROOM_FOR_INPUT, after_overflow, fitted
from .pairing import made_valid, synthetic_message
from .readers import ReadAttachment
from .window import Summary, View, tokens

FITS_ANY_MODEL = 200  # tokens; for so few, no context window is looked up
WHOLE = Window()


class History(Builtin):
    """Sends as much of the transcript as fits, and less each time that the model's context overflows."""

    def __init__(self, execution: AgentExecution) -> None:
        super().__init__(execution)
        self.summary: Summary | None = None  # a feature that makes summaries sets these two
        self.recall_tools: Sequence[ToolSpec] = ()
        self.sent: tuple[View, int | None] | None = None  # the last request that was accepted, and its limit
        self._checked: dict[str, Message] = {}
        self._told: list[Record] = []

    async def wrap_model(self, ctx: RunContext, request: ModelRequest, call_next: CallModel) -> Reply:
        model, progress = resolve_model(request.model or self.execution.model), self.progress
        if not self.agent.offers_tools_to(model):
            request = replace(request, tools=[])
        divisor = progress.excerpt_divisor
        view, limit = await self.plan(request)
        while True:
            progress.excerpt_divisor = view.excerpt_divisor
            self._tell_client(view)
            try:
                reply = await call_next(await self._request(ctx, request, view))
            except ModelError as error:
                is_overflow = error.code == "context_overflow"
                smaller = is_overflow and after_overflow(view, error, model.name, await model.context_window())
                if not smaller:
                    progress.excerpt_divisor = divisor
                    raise
                view, limit = smaller, smaller.window.limit
            else:
                self._keep(model, view)
                self.sent = view, view.window.limit or limit
                return reply

    async def plan(self, request: ModelRequest) -> tuple[View, int | None]:
        """What to send first, and the model's limit if that is known."""
        model, progress = resolve_model(request.model or self.execution.model), self.progress
        window = progress.windows.get(model.name, WHOLE)
        view = View(
            self.execution,
            list(request.messages),
            model.capabilities,
            tokens(request.system) + sum([tokens(tool.json) for tool in request.tools]),
            window,
            progress.excerpt_divisor,
            self.summary,
            can_recall=bool(self.recall_tools) and self.agent.offers_tools_to(model),
        )
        limit = window.limit
        if not limit and view.size > FITS_ANY_MODEL and (known := await model.context_window()):
            limit = int(ROOM_FOR_INPUT * known)
        return fitted(view, limit) if limit else view, limit

    async def _request(self, ctx: RunContext, request: ModelRequest, view: View) -> ModelRequest:
        messages = made_valid([await self.checked(ctx, message) for message in view.messages])
        if not request.allow_tool_calls:
            messages.append(synthetic_message(wording.CLOSING))
        tools = list(request.tools)
        if view.can_recall and (view.start > 1 or view.window.cleared):
            tools += self.recall_tools
        if view.earlier_files and view.capabilities.tools:
            tools.append(ReadAttachment.spec)
        return replace(request, messages=messages, tools=tools)

    async def checked(self, ctx: RunContext, message: Message) -> Message:
        """A message that was added to the thread with no run has not been through this agent's `on_input`."""
        if message.decision:
            return await self._with_checked_edit(ctx, message)
        if message.run_id or message.role != "user" or not message.sequence:
            return message
        guards = input_guards(self.agent.middleware)
        if not guards or (message.backstage and message.backstage.checked_by == self.agent.name):
            return message
        if message.id not in self._checked:
            self._checked[message.id] = await _guarded(guards, ctx, message)
        return self._checked[message.id]

    async def _with_checked_edit(self, ctx: RunContext, result: Message) -> Message:
        """The tool got an approver's arguments as they were. To the model they are a user's words."""
        guards, private = self.execution.pipeline.having("on_input"), result.backstage
        if not (guards and private and private.edited_arguments):
            return result
        if result.id not in self._checked:
            edit = Message(role="user", sequence=result.sequence, content=to_json_text(private.edited_arguments))
            told = as_guarded(private.edited_arguments, edit.content, (await _guarded(guards, ctx, edit)).content)
            private = private.model_copy(update={"edited_arguments": told})
            self._checked[result.id] = result.model_copy(update={"backstage": private})
        return self._checked[result.id]

    def _tell_client(self, view: View) -> None:
        news: list[Record] = []
        if (summary := view.summary) and summary.through != view.window.summarized:
            text = None if summary.is_hidden else summary.text
            news.append(events.HistorySummarized(through_sequence=summary.through, text=text))
        if left_out := view.left_out:
            news.append(events.HistoryTrimmed(first_sequence=left_out[0], last_sequence=left_out[-1]))
        for event in news:
            if event not in self._told:
                self.execution.emit(event)
        self._told = news

    def _keep(self, model: Model, view: View) -> None:
        """Have the next requests, of this run and of its thread, go on from one that was accepted."""
        execution, progress = self.execution, self.progress
        limit = view.window.limit and max(view.window.limit, view.size)
        window = view.window.model_copy(update={"limit": limit, "summarized": view.summarized})
        if window != progress.windows.get(model.name, WHOLE):
            progress.windows = windows = {**progress.windows, model.name: window}
            if (uid := execution.journal.claim.thread_uid) == execution.journal.transcript_of(execution.state):
                execution.journal.also_store(partial(threads.set_windows, thread_uid=uid, windows=windows))
        if view.start > max(1, progress.history_floor) and view.questions:
            progress.history_floor, progress.questions = view.start, [each.sequence for each in view.questions]
            execution.messages[:] = [
                each
                for each in execution.messages
                if each.sequence >= view.start or each.sequence in progress.questions
            ]


async def _guarded(guards: Sequence[Middleware], ctx: RunContext, message: Message) -> Message:
    try:
        return await checked_input(guards, ctx, message)
    except Refuse as refusal:
        raise Refuse(refusal.detail, sequence=message.sequence) from None
