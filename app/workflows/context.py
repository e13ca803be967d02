"""What a workflow's code is given."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar, overload

from ..agent.context import tool_context
from ..agent.runnable import Runnable
from ..agent.services import Services
from ..core.conversation import AgentResult
from ..core.functions import call_function
from ..durable.execution import Execution
from ..tools import RunContext, Tool, ToolContext
from . import values
from .children import Children
from .ledger import Ledger
from .scheduler import Scheduler
from .steps import Step
from .waits import Moment, Waits

T = TypeVar("T")


class Machinery:
    """What stands behind one `WorkflowContext`."""

    def __init__(self, execution: Execution, services: Services, ctx: RunContext) -> None:
        self.execution, self.services, self.ctx = execution, services, ctx
        self.scheduler = Scheduler(execution.journal, services.extensions)
        self.ledger = Ledger(execution, self.scheduler)
        self.waits = Waits(execution, self.ledger, self.scheduler)
        self.children = Children(execution, services, self.ledger, self.scheduler)


@dataclass(kw_only=True)
class WorkflowContext(ToolContext):
    """After a wait or a crash the function runs again from the top, and each step that has ended gives its stored
    outcome. So whatever has an effect, or may differ next time, belongs in a step."""

    machinery: Machinery = field(repr=False)

    @overload
    async def step(self, name: str, function: Callable[..., Awaitable[T]], /, *args: Any, **kwargs: Any) -> T: ...
    @overload
    async def step(self, name: str, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T: ...
    async def step(
        self,
        name: str,
        function: Callable[..., Any],
        /,
        *args: Any,
        idempotent: bool = False,
        retries: int = 0,
        timeout: float | None = None,
        **kwargs: Any,
    ) -> Any:
        """Call a function, sync or async, at most once. Its result or exception is stored.

        Args:
            name: Unique in the run.
            function: It may have a parameter annotated `ToolContext`, for its `idempotency_key` and `progress`.
            idempotent: It is called again after a crash. Otherwise `OutcomeUnknown` is raised.
            retries: How often it is called again after it has raised.
            timeout: Seconds for each call, after which `TimeoutError` is raised.
        """
        inner, hints = self.machinery, values.hints_of(function)
        if isinstance(function, Tool):
            idempotent, function = idempotent or function.repeatable, function.function
        has_context = any(isinstance(each, ToolContext) for each in args)
        wanted = [each for each, hint in hints.items() if hint is ToolContext and not (has_context or each in kwargs)]

        async def call_with_context() -> Any:
            ctx = tool_context(inner.execution, inner.services, inner.ctx, name, f"{self.run_id}:{name}")
            life = ctx.begin()
            try:
                return await call_function(function, *args, **kwargs, **dict.fromkeys(wanted, ctx))
            finally:
                life.end(abandoned=life.cancelled)  # a thread goes on, and may look later

        call = call_with_context if wanted else partial(call_function, function, *args, **kwargs)
        step = Step(name, call, hints.get("return"), idempotent, retries, timeout)
        return await step.run(inner.ledger, inner.scheduler, inner.execution.journal)

    async def sleep(self, name: str, until: Moment) -> None:
        """Wait for some seconds, a `timedelta`, or until a `datetime`."""
        await self.machinery.waits.sleep(name, 0 if until is None else until)

    async def wait_for(self, name: str, *, timeout: Moment | None = None) -> Any:
        """The JSON of the signal of this name, which may have come already. Raises `TimeoutError`."""
        return await self.machinery.waits.signal(name, timeout)

    def signal_url(self, name: str) -> str:
        """A link with which whoever has it can POST that signal to this run, and do nothing else."""
        return self.machinery.services.signal_url(self.run_id, name)

    async def ask(
        self, name: str, question: Any, *, schema: Any = None, by: str | None = None, expires: Moment | None = None
    ) -> Any:
        """A person's answer: that of the run's user, or with `by` of another who has that role.

        `schema` is a type or a JSON Schema. If it is `bool`, a denial or expiry gives `False`; otherwise, `Denied`.
        """
        return await self.machinery.waits.ask(name, question, schema, by, expires)

    async def run(self, name: str, runnable: Runnable, input: Any = None) -> AgentResult:
        """Run an agent on a message, or a workflow on a dict of its arguments, as a child of this run."""
        return await self.machinery.children.run(self.machinery.ctx, name, runnable, input)
