"""Calling users' hooks, so that a fault in one is reported with its class's name."""

import inspect
import logging
from collections.abc import Awaitable, Callable, Iterable
from difflib import get_close_matches
from functools import cache, partial
from typing import Any

from ..core.errors import (
    ConfigurationError,
    MiddlewareError,
    RetryAgentRun,
    StopAgentRun,
    ToolError,
    TreadleError,
)
from ..core.functions import call_function, call_wrapper, is_async
from ..core.messages import Message, ToolCall
from ..core.models import Reply
from .middleware import Middleware

log = logging.getLogger("treadle.agent")

RETURNS: dict[str, Any] = {
    "on_input": Message,
    "on_attachment": str,
    "select_tools": list | tuple,
    "wrap_model": Reply,
    "on_output": str,
    "check_call": ToolCall,
    "wrap_tool": object,
    "on_answer": Reply,
    "on_pause": object,
    "on_end": object,
}
_TOOL_SIGNALS = ToolError, RetryAgentRun, StopAgentRun
_MAY_RAISE = {"check_call": _TOOL_SIGNALS, "wrap_tool": _TOOL_SIGNALS, "on_answer": (RetryAgentRun,)}


def hooks_of(middleware: Middleware) -> frozenset[str]:
    """The hooks that a middleware's class overrides. No other is ever called."""
    kind: type = type(middleware)
    return _overridden(kind)


@cache
def _overridden(kind: type) -> frozenset[str]:
    hooks = {name for name in RETURNS if getattr(kind, name) is not getattr(Middleware, name)}
    return frozenset(hooks | {"on_attachment"} if "on_input" in hooks else hooks)


def checked_middleware(given: object, whose: str) -> tuple[Middleware, ...]:
    """Raises `ConfigurationError` for one that is set up wrongly."""
    if not isinstance(given, Iterable) or isinstance(given, str):
        raise ConfigurationError(f"{whose}: middleware is a list, as in middleware=[Mine()].")
    for each in (middleware := tuple(given)):
        if fault := _fault_in(each):
            raise ConfigurationError(f"{whose}: {fault}.")
    return middleware


def _fault_in(each: object) -> str | None:
    if isinstance(each, type) and issubclass(each, Middleware):
        return f"middleware takes objects, so write {each.__name__}()"
    if not isinstance(each, Middleware):
        return f"{each!r} is not a Middleware"
    name = type(each).__name__
    for hook in hooks_of(each):
        expected = list(inspect.signature(getattr(Middleware, hook)).parameters)
        try:
            inspect.signature(getattr(each, hook)).bind(*expected[1:])
        except TypeError:
            return f"{name}.{hook} must take ({', '.join(expected)})"
    for method in dir(type(each)):
        if method.startswith(("on_", "wrap_", "before_", "after_")) and method not in RETURNS:
            meant = get_close_matches(method, RETURNS, 1, 0)[0]
            return f"{name}.{method} is not a hook, and would never be called. Did you mean {meant}?"
    if not isinstance(each.output_window, int) or each.output_window < 0:
        return f"{name}.output_window is a number of characters"
    return None


async def call_hook(middleware: Middleware, hook: str, *arguments: Any) -> Any:
    return await _blaming(middleware, hook, call_function(getattr(middleware, hook), *arguments), [])


async def call_wrapping_hook(
    middleware: Middleware, hook: str, ctx: object, call_next: Callable[[Any], Awaitable[Any]], value: object
) -> Any:
    from_inside: list[Exception] = []

    async def inner(passed: object) -> Any:
        if not isinstance(passed, type(value)):
            raise _fault(middleware, hook, f"gave call_next a {type(passed).__name__}, not a {type(value).__name__}")
        try:
            return await call_next(passed)
        except Exception as error:
            from_inside.append(error)
            raise

    method = getattr(middleware, hook)
    wrapper = partial(method, ctx, value)
    return await _blaming(
        middleware, hook, wrapper(inner) if is_async(method) else call_wrapper(wrapper, inner), from_inside
    )


async def _blaming(middleware: Middleware, hook: str, work: Awaitable[Any], not_its_own: list[Exception]) -> Any:
    try:
        result = await work
    except (TreadleError, *_MAY_RAISE.get(hook, ())):
        raise
    except Exception as error:
        if error in not_its_own:
            raise
        log.error("Middleware %s failed in %s.", type(middleware).__name__, hook, exc_info=error)
        raise _fault(middleware, hook, f"raised {type(error).__name__}") from error
    if inspect.iscoroutine(result):
        result.close()
        raise _fault(middleware, hook, "returned a coroutine: it lacks an `await`")
    if not isinstance(result, RETURNS[hook]):
        expected = getattr(RETURNS[hook], "__name__", "list")
        raise _fault(middleware, hook, f"returned {type(result).__name__}, not a {expected}")
    return result


def _fault(middleware: Middleware, hook: str, what: str) -> MiddlewareError:
    return MiddlewareError(f"The middleware {type(middleware).__name__}.{hook} {what}.")


async def guard_strings(value: Any, guard: Callable[[str], Awaitable[str]]) -> Any:
    """JSON data with each of its strings passed through the guard."""
    if isinstance(value, dict):
        return {key: await guard_strings(item, guard) for key, item in value.items()}
    if isinstance(value, list):
        return [await guard_strings(item, guard) for item in value]
    return await guard(value) if isinstance(value, str) else value
