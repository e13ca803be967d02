"""The workflow that users define."""

from collections.abc import Awaitable, Callable, Collection
from typing import Any, Unpack, overload

from ..core.identity import Principal
from ..features.signals import Signals
from ..workflows.spec import WorkflowOptions, WorkflowSpec
from . import values
from .caller import AnyRun
from .in_process import InProcess
from .store import ThreadStore

Function = Callable[..., Awaitable[Any]]


class Workflow(InProcess, WorkflowSpec):
    """Serve it, give it to an agent as a tool, or run it here on a dict of its arguments."""

    async def signal(
        self,
        run: AnyRun,
        name: str,
        data: Any = None,
        *,
        user_id: str | None = None,
        principal: Principal | None = None,
    ) -> None:
        """Give data to the run's `ctx.wait_for(name)`."""
        runtime = (await self._caller.storage.host()).runtime
        owner, run_id = self._caller.identify(run, user_id, principal)
        await runtime.feature(Signals).send(owner, run_id, name, values.as_json(runtime.settings, "data", data))


class _Options(WorkflowOptions, total=False):
    allow: Callable[[Principal], object] | None
    shared_state: Collection[str]
    session_store: ThreadStore | None


@overload
def workflow(function: Function, /, **options: Unpack[_Options]) -> Workflow: ...
@overload
def workflow(**options: Unpack[_Options]) -> Callable[[Function], Workflow]: ...
def workflow(function: Function | None = None, /, **options: Any) -> Workflow | Callable[[Function], Workflow]:
    """Make a workflow from an async function whose first parameter is a `WorkflowContext`.

    Args:
        name: What clients and models call it. By default, the function's name.
        description: By default, the docstring's.
        background: As a tool, it runs as a background task.
        approval: As a tool, who must approve it. Such a workflow is not served by itself.
        editable: An end user who approves it may also edit its arguments.
        allow: Which principals may see and start it.
        shared_state: The keys of `ctx.state` that an AG-UI page may write.
        session_store: Where its in-process runs are kept.
    """
    store = options.pop("session_store", None)

    def decorate(function: Function) -> Workflow:
        made = Workflow(function, **options)
        made.session_store = store
        return made

    return decorate if function is None else decorate(function)
