"""What agents and workflows have in common: both are served, run in process, and given work by one another."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ..core.encoding import from_json
from ..core.errors import ConfigurationError, InvalidRequest
from ..core.files import Attachment
from ..core.functions import call_function
from ..core.identity import Principal
from ..core.records import JsonObject
from ..core.runs import RunConfig, RunOptions
from ..core.schemas import Schema
from ..durable.program import Program
from .middleware import Middleware
from .services import Services

if TYPE_CHECKING:
    from .spec import AgentSpec

log = logging.getLogger("treadle")


class Runnable(ABC):
    name: str
    description: str | None
    input: Schema | None
    output: Schema | None
    middleware: Sequence[Middleware] = ()
    allow: Callable[[Principal], object] | None = None
    shared_state: Collection[str] = ()  # the keys of `ctx.state` that a page may write
    default_input: Any = None  # for a run that is given neither a message nor an input
    _original: "Runnable | None" = None

    @property
    def original(self) -> "Runnable":
        """Itself, or the one that it is a variant of."""
        return self._original or self

    async def allows(self, principal: Principal) -> bool:
        """An `allow` that raises has said no."""
        try:
            return self.allow is None or bool(await call_function(self.allow, principal))
        except Exception:
            log.exception("The allow function of %r raised, so the caller may not use it.", self.name)
            return False

    @property
    def is_served(self) -> bool:
        """False for one that only works for others."""
        return True

    def input_problems(self, value: Any) -> list[JsonObject]:
        """Where and why this is no input for it."""
        if not self.input or not (problems := self.input.problems(value)):
            return []
        with suppress(ValueError):  # a message's text may be the JSON of the input
            return self.input.problems(from_json(value)) if isinstance(value, str) else problems
        return problems

    def variant(self, **changes: Any) -> "Runnable":
        """This with other options, for one run."""
        raise InvalidRequest(f"{self.name!r} has no option {min(changes)!r}.")

    @abstractmethod
    def program(self, services: Services) -> Program: ...

    @abstractmethod
    async def configure(self, options: RunOptions, services: Services) -> RunConfig:
        """Hold a request's options against this, before anything is stored. Raises `InvalidRequest`."""

    def check_files(  # noqa: B027
        self, config: RunConfig, services: Services, files: Sequence[Attachment], *, streamed: bool
    ) -> None:
        """Refuse a run whose files, tools or stream its model cannot take."""

    def team(self) -> Iterator["AgentSpec"]:
        """The agents that are known to take part in its runs."""
        yield from ()


def checked_keys(keys: object, whose: str) -> tuple[str, ...]:
    if not (isinstance(keys, list | tuple | set) and all(isinstance(key, str) for key in keys)):
        raise ConfigurationError(f'{whose}: shared_state is a list of keys, as in ["draft"].')
    return tuple(keys)
