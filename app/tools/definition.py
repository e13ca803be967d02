"""A tool, and the decorator that makes one from a function."""

import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import update_wrapper
from types import EllipsisType, MappingProxyType
from typing import Any, Generic, Literal, ParamSpec, Protocol, TypedDict, TypeVar, Unpack, get_args, overload

from ..core.errors import ConfigurationError
from ..core.models import ToolSpec
from .approval import Approval, ApprovalPolicy
from .signature import FunctionSignature, Signature, underlying

P = ParamSpec("P")
R = TypeVar("R")

Risk = Literal["read_only", "write", "destructive"]


class BaseTool:
    """What the loop and middleware know of anything that a model can call."""

    name: str
    spec: ToolSpec
    risk: Risk = "write"
    idempotent = False
    editable = False
    background = False
    takes_context = False
    approval: ApprovalPolicy | None = None
    attributes: Mapping[str, Any] = MappingProxyType({})

    @property
    def repeatable(self) -> bool:
        """Whether a call whose outcome is unknown may be made again."""
        return self.risk == "read_only" or self.idempotent

    @property
    def may_start_task(self) -> bool:
        return self.background or bool(self.approval and (callable(self.approval) or self.approval.by))

    def __repr__(self) -> str:
        return f"Tool({self.name!r}, risk={self.risk!r})"


class Tool(BaseTool, Generic[P, R]):
    """A function that a model may call. It can still be called as the function."""

    def __init__(
        self,
        function: Callable[P, R],
        *,
        name: str | None = None,
        description: str | None = None,
        risk: Risk = "write",
        idempotent: bool = False,
        editable: bool = False,
        background: bool = False,
        approval: ApprovalPolicy | None = None,
        timeout: float | EllipsisType = ...,  # not `None`, which a caller would take for no limit
        attributes: Mapping[str, Any] | None = None,
        signature: Signature | None = None,
    ) -> None:
        if isinstance(function, Tool):
            function = function.unwrapped()
        if not callable(function) or isinstance(function, type):
            raise ConfigurationError(f"{function!r} is not a function. To name a tool, write @tool(name=...).")
        defined = underlying(function)
        self.name = getattr(defined, "__name__", type(defined).__name__) if name is None else name
        if not isinstance(self.name, str) or self.name.strip() in ("", "<lambda>"):
            raise ConfigurationError("A tool needs a name. Give it one with tool(name=...).")
        check_risk(risk, f"tool {self.name!r}")
        if not (isinstance(approval, Approval | None) or (callable(approval) and not isinstance(approval, type))):
            raise ConfigurationError(
                f"The approval of tool {self.name!r} is an Approval(...), or a function that gives one."
            )
        timeout = (86_400 if background else 60) if timeout is ... else timeout
        check_timeout(timeout, f"tool {self.name!r}")
        update_wrapper(self, function, updated=())
        self.function: Callable[P, R] = function
        self.is_async = inspect.iscoroutinefunction(defined) or inspect.iscoroutinefunction(type(defined).__call__)
        self.signature = signature or FunctionSignature(function, self.name)
        self.takes_context = isinstance(self.signature, FunctionSignature) and self.signature.takes_context
        description = self.signature.description if description is None else description
        self.spec = ToolSpec(self.name, description, self.signature.schema)
        self.risk = risk
        self.idempotent = idempotent
        self.editable, self.background, self.approval = editable, background, approval
        self.timeout = timeout
        self.attributes = dict(attributes or {})

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def unwrapped(self) -> Callable[P, R]:
        """The function, for a new tool with other options."""
        return self.function


AnyTool = Tool[..., Any]


class ToolSource(ABC):
    """Tools that live elsewhere, and may change while the service runs."""

    @property
    def is_listed(self) -> bool:
        """False while its tools are not known, as when its server has not answered yet."""
        return True

    @abstractmethod
    async def tools(self) -> Sequence[AnyTool]:
        """The tools on offer now. This is asked before every model call, so it should answer from memory."""

    async def aclose(self) -> None:  # noqa: B027
        """Close what was opened on the running event loop. The source may still be used again."""


class _Options(TypedDict, total=False):
    name: str | None
    description: str | None
    risk: Risk
    idempotent: bool
    editable: bool
    background: bool
    approval: ApprovalPolicy | None
    timeout: float
    attributes: Mapping[str, Any] | None


class _Decorator(Protocol):
    def __call__(self, function: Callable[P, R], /) -> Tool[P, R]: ...


@overload
def tool(function: Callable[P, R], /, **options: Unpack[_Options]) -> Tool[P, R]: ...
@overload
def tool(**options: Unpack[_Options]) -> _Decorator: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Unpack[_Options]) -> AnyTool | _Decorator:
    """Make a tool from a sync or async function. Its schema comes from the annotations and the docstring.

    Args:
        name: What the model calls it. By default, the function's name.
        description: By default, the docstring's.
        risk: `read_only` calls run together, `write` calls in order, and `destructive` ones wait for approval.
        idempotent: The call may be made again after a crash.
        editable: An end user who approves a call may also edit its arguments.
        background: The call becomes a task. The turn goes on, and the result arrives in the thread later.
        approval: Who must approve a call: an `Approval`, or a function `(ctx, arguments)` that gives one or `None`.
        timeout: Seconds until the call becomes a tool error. By default a minute, or for a task a day.
        attributes: Free-form. `{"type": "interrupt"}` pauses the run after the tool.
    """

    def decorate(function: Callable[P, R], /) -> Tool[P, R]:
        return Tool(function, **options)

    return decorate if function is None else decorate(function)


def check_risk(risk: object, owner: str) -> None:
    if risk not in get_args(Risk):
        raise ConfigurationError(f"The risk of {owner} is {risk!r}. Use one of: {', '.join(get_args(Risk))}.")


def check_timeout(timeout: object, owner: str) -> None:
    if isinstance(timeout, bool) or not isinstance(timeout, int | float) or not 0 < timeout < math.inf:
        raise ConfigurationError(f"The timeout of {owner} is {timeout!r}. Use a number of seconds above zero.")
