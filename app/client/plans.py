"""Plans: generators that say what I/O they need and are sent its outcome, so that one serves both clients."""

from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from dataclasses import dataclass
from functools import wraps
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

import httpx2

P = ParamSpec("P")
T = TypeVar("T")


@dataclass
class Send:
    """Gives the response, which has been read unless it is a stream of events."""

    request: httpx2.Request


class NextEvent:
    """Gives the last response's next event, or `None` at its end."""


@dataclass
class Sleep:
    seconds: float


@dataclass
class Emit(Generic[T]):
    """Hands a value to the caller."""

    value: T


Effect = Send | NextEvent | Sleep
Plan = Generator[Effect, Any, T]
Emitting = Generator[Effect | Emit[T], Any, None]


class Blocking:
    def carry_out(self, plan: Emitting[T]) -> Generator[T, None, None]:
        raise NotImplementedError

    def finish(self, plan: Plan[T]) -> T:
        [value] = self.carry_out(_emitting_result(plan))
        return value


class Awaiting:
    def carry_out(self, plan: Emitting[T]) -> AsyncGenerator[T, None]:
        raise NotImplementedError

    async def finish(self, plan: Plan[T]) -> T:
        [value] = [each async for each in self.carry_out(_emitting_result(plan))]
        return value


def _emitting_result(plan: Plan[T]) -> Emitting[T]:
    yield Emit((yield from plan))


def _bound(plan: Callable[..., Any], client: object, run: Callable[[Any], Any]) -> Any:
    @wraps(method := plan.__get__(client))
    def call(*arguments: Any, **keywords: Any) -> Any:
        return run(method(*arguments, **keywords))

    return call


class operation(Generic[P, T]):
    """Makes a plan a method that `Client` calls and `AsyncClient` awaits."""

    def __init__(self, plan: Callable[Concatenate[Any, P], Plan[T]]) -> None:
        self.plan, self.__doc__ = plan, plan.__doc__

    @overload
    def __get__(self, client: Blocking, kind: type) -> Callable[P, T]: ...
    @overload
    def __get__(self, client: Awaiting, kind: type) -> Callable[P, Coroutine[Any, Any, T]]: ...
    @overload
    def __get__(self, client: None, kind: type) -> Self: ...
    def __get__(self, client: Blocking | Awaiting | None, kind: type) -> Any:
        return _bound(self.plan, client, client.finish) if client else self


class iteration(Generic[P, T]):
    """Makes a plan a method for `for`, or for `async for`."""

    def __init__(self, plan: Callable[Concatenate[Any, P], Emitting[T]]) -> None:
        self.plan, self.__doc__ = plan, plan.__doc__

    @overload
    def __get__(self, client: Blocking, kind: type) -> Callable[P, Generator[T, None, None]]: ...
    @overload
    def __get__(self, client: Awaiting, kind: type) -> Callable[P, AsyncGenerator[T, None]]: ...
    @overload
    def __get__(self, client: None, kind: type) -> Self: ...
    def __get__(self, client: Blocking | Awaiting | None, kind: type) -> Any:
        return _bound(self.plan, client, client.carry_out) if client else self
