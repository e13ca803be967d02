"""One run's middleware, in order: Treadle's own features and the user's."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from ..core.messages import Message, Usage
from ..core.models import ModelRequest
from ..core.records import Record
from ..core.runs import Run
from .hooks import call_hook, call_wrapping_hook, hooks_of
from .middleware import Middleware

if TYPE_CHECKING:
    from .execution import AgentExecution
    from .spec import AgentSpec

GUARDS = frozenset({"on_attachment", "on_output", "check_call", "wrap_tool"})
"""The hooks that also apply to an agent's members, whose text and results appear in its stream."""

_OWN_HOOKS = "wrap_run", "filter_event", "mark_message", "count_call"


class Builtin(Middleware):
    """A feature of Treadle's own. One is made for each run, and may change that run's progress.

    It has four more hooks. The last three are called in the middle of a change, so they cannot wait.
    """

    wraps_any_request = False  # and not only a step's own

    def __init__(self, execution: "AgentExecution") -> None:
        self.execution, self.agent, self.progress = execution, execution.agent, execution.progress

    async def wrap_run(self, call_next: Callable[[], Awaitable[None]]) -> None:
        await call_next()

    def filter_event(self, event: Record) -> Record | None:
        return event

    def mark_message(self, message: Message) -> None:
        """Note something in a message that is about to be stored."""

    def count_call(self, request: ModelRequest, usage: Usage) -> None:
        """What an attempt at a model call has cost, whether it ended well or not."""


@cache
def _own_hooks_of(kind: type) -> frozenset[str]:
    return frozenset(name for name in _OWN_HOOKS if getattr(kind, name) is not getattr(Builtin, name))


class Pipeline:
    """Knows which middleware has which hook, so that a hook that none has costs nothing."""

    def __init__(self, middleware: Sequence[Middleware], inherited: Iterable[Middleware] = ()) -> None:
        """Of those in `inherited`, only the `GUARDS` are used."""
        only_guards = set(map(id, inherited))
        self.middleware = [each for each in middleware if id(each) not in only_guards]
        self.has_users = not all(isinstance(each, Builtin) for each in middleware)
        self._by_hook: dict[str, list[Any]] = {}
        for each in middleware:
            kind: type = type(each)
            hooks = hooks_of(each) | _own_hooks_of(kind) if isinstance(each, Builtin) else hooks_of(each)
            for hook in hooks & GUARDS if id(each) in only_guards else hooks:
                self._by_hook.setdefault(hook, []).append(each)

    def having(self, hook: str) -> Sequence[Any]:
        """Outermost first."""
        return self._by_hook.get(hook, ())

    def mute(self, *hooks: str) -> None:
        for hook in hooks:
            self._by_hook.pop(hook, None)

    async def inward(self, hook: str, *arguments: Any) -> Any:
        """Pass the last argument through each hook, from the outermost in."""
        return await self._through(self.having(hook), hook, *arguments)

    async def outward(self, hook: str, *arguments: Any) -> Any:
        return await self._through(self.having(hook)[::-1], hook, *arguments)

    async def _through(self, middleware: Sequence[Middleware], hook: str, *arguments: Any) -> Any:
        *fixed, value = arguments
        for each in middleware:
            value = await call(each, hook, *fixed, value)
        return value

    def wrapped(
        self, hook: str, ctx: object, innermost: Callable[[Any], Awaitable[Any]], *, any_request: bool = False
    ) -> Callable[[Any], Awaitable[Any]]:
        """With `any_request`, the built-ins that make up a step's own request are left out."""
        call_next = innermost
        for each in reversed(self.having(hook)):
            if any_request and isinstance(each, Builtin) and not each.wraps_any_request:
                continue
            if isinstance(each, Builtin):
                call_next = partial(getattr(each, hook), ctx, call_next=call_next)
            else:
                call_next = partial(call_wrapping_hook, each, hook, ctx, call_next)
        return call_next


def inherited_from(leads: Iterable["AgentSpec"], own: Sequence[Middleware]) -> list[Middleware]:
    """The middleware of the agents that a run works for, less what it has anyway."""
    return list({id(each): each for lead in leads for each in lead.middleware if each not in own}.values())


def call(middleware: Middleware, hook: str, *arguments: Any) -> Awaitable[Any]:
    if isinstance(middleware, Builtin):
        own: Awaitable[Any] = getattr(middleware, hook)(*arguments)
        return own
    return call_hook(middleware, hook, *arguments)


async def notify(pipeline: Pipeline, ctx: object, run: Run) -> None:
    if run.status != "waiting":
        hook = "on_pause" if run.status == "paused" else "on_end"
        for each in reversed(pipeline.having(hook)):
            await call(each, hook, ctx, run.model_copy(deep=True))
