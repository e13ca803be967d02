"""What a workflow is."""

import hashlib
import inspect
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from typing import Any, TypedDict, Unpack

from pydantic import TypeAdapter

from ..agent.runnable import Runnable, checked_keys
from ..agent.services import Services
from ..core.encoding import from_json, to_json
from ..core.errors import ConfigurationError, InvalidRequest
from ..core.identity import Principal
from ..core.records import JsonObject
from ..core.runs import RunConfig, RunOptions
from ..core.schemas import Schema
from ..durable.program import Program
from ..tools import Tool
from ..tools.approval import ApprovalPolicy
from ..tools.signature import InvalidArguments
from . import values
from .context import WorkflowContext
from .program import WorkflowProgram


class WorkflowOptions(TypedDict, total=False):
    name: str | None
    description: str | None
    background: bool
    approval: ApprovalPolicy | None
    editable: bool


class WorkflowSpec(Tool[..., Any], Runnable):
    """A function that is served like an agent, and is a tool too. `Workflow` adds the ways to run it in process."""

    default_input: Any = {}  # noqa: RUF012

    def __init__(
        self,
        function: Callable[..., Awaitable[Any]],
        *,
        allow: Callable[[Principal], object] | None = None,
        shared_state: Collection[str] = (),
        **options: Unpack[WorkflowOptions],
    ) -> None:
        _check(function)
        super().__init__(function, idempotent=True, **options)  # after a crash it is carried on, not started again
        self.description, self.allow = self.spec.description or None, allow
        self.shared_state = checked_keys(shared_state, f"Workflow {self.name!r}")
        self.input = Schema(self.spec.parameters, what=f"the parameters of workflow {self.name!r}")
        self.output = _Returned.of(values.hints_of(function).get("return"))
        code = function.__qualname__
        with suppress(OSError, TypeError):  # typed at a prompt
            code = inspect.getsource(function)
        self.definition = hashlib.sha256(f"{self.name} {code}".encode()).hexdigest()[:16]

    def __repr__(self) -> str:
        return f"Workflow({self.name!r})"

    @property
    def is_served(self) -> bool:
        """One that needs approval is only a tool, or its users could simply start it themselves."""
        return self.approval is None and self.risk != "destructive"

    def unwrapped(self) -> Callable[..., Any]:
        raise ConfigurationError(f"{self.name!r} is a workflow, and so a tool already. Give its options to @workflow.")

    def arguments_in(self, asked: Any) -> JsonObject:
        """A text is the JSON of the arguments, or else the one argument that the workflow needs."""
        if isinstance(asked, str):
            with suppress(ValueError):
                if isinstance(parsed := from_json(asked), dict):
                    return parsed
        needed = self.spec.parameters.get("required") or list(self.spec.parameters.get("properties", {}))
        if isinstance(asked, dict):
            return asked
        if len(needed) > 1:
            raise InvalidArguments(f"it must be an object with {', '.join(needed)}")
        return dict.fromkeys(needed, asked)

    def input_problems(self, value: Any) -> list[JsonObject]:
        try:
            self.signature.validate(self.arguments_in(value))
        except InvalidArguments as error:
            return [{"path": "", "message": str(error)}]
        return []

    def program(self, services: Services) -> Program:
        return WorkflowProgram(self, services)

    async def configure(self, options: RunOptions, services: Services) -> RunConfig:
        # A chat front end sends its tools with every request, and a workflow simply calls none.
        if given := [name for name, value in options if value not in (None, []) and name != "client_tools"]:
            raise InvalidRequest(f"{given[0]}: {self.name!r} is a workflow, which has no such option.")
        return RunConfig(is_workflow=True)


class _Returned(Schema):
    """The type that a workflow's result is annotated with."""

    _adapter: TypeAdapter[Any]

    @classmethod
    def of(cls, kind: Any) -> "_Returned | None":
        if kind in (None, str, type(None), Any):
            return None
        with suppress(Exception):  # a type that Pydantic does not know is returned as plain data
            schema = cls((adapter := TypeAdapter[Any](kind)).json_schema(), what="the result")
            schema._adapter = adapter
            return schema
        return None

    def load(self, value: Any) -> Any:
        with suppress(ValueError):
            return self._adapter.validate_json(to_json(value))
        return value


def _check(function: Any) -> None:
    name = getattr(function, "__name__", repr(function))
    if not (inspect.isfunction(function) and inspect.iscoroutinefunction(function)):
        raise ConfigurationError(f"A workflow is an `async def` function, and {name} is not. Its steps may be sync.")
    first = next(iter(inspect.signature(function).parameters), None)
    if not first or "WorkflowContext" not in str(function.__annotations__.setdefault(first, WorkflowContext)):
        raise ConfigurationError(f"The first parameter of workflow {name!r} must be `ctx: WorkflowContext`.")
