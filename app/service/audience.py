"""Who may use a served agent or workflow by itself. One that works for another must be no way round that other."""

import dis
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from types import CodeType, FunctionType
from typing import NamedTuple

from ..agent.hooks import hooks_of
from ..agent.middleware import Middleware
from ..agent.runnable import Runnable
from ..agent.spec import AgentSpec
from ..agent.tool_names import member_tool
from ..core.identity import Principal
from ..tools import Tool

_CALL_HOOKS = {"select_tools", "check_call", "wrap_tool"}


class _Use(NamedTuple):
    """A lead gives work to a member, a tool or a child."""

    lead: Runnable
    is_guarded: bool  # by the lead's policy or middleware, which a run of the helper alone would not meet


class Audience:
    def __init__(self, served: Iterable[Runnable], middleware: Sequence[Middleware]) -> None:
        self._uses: dict[Runnable, list[_Use]] = {}
        helpers = _helpers_below(served, middleware)
        for lead, its_own in helpers.items():
            for helper, is_guarded in its_own:
                # An agent stays a lead though one of its own tools asks it something.
                is_back = isinstance(helper, AgentSpec) and not isinstance(lead, AgentSpec)
                if helper is not lead and not (is_back and lead in _helpers_below([helper], middleware)):
                    self._uses.setdefault(helper, []).append(_Use(lead, is_guarded))
        self.has_allow = any(each.allow for each in helpers)

    async def admits(self, runnable: Runnable, principal: Principal, *, past_guards: bool = False) -> bool:
        """Its own `allow` decides. Without one, it is open to whoever could have one of its leads use it unchecked.

        `past_guards` is for a run that has been started already, or that the operator's code has declared.
        """

        async def is_open(each: Runnable, below: tuple[Runnable, ...]) -> bool:
            if each in below or not await each.allows(principal):
                return False
            if principal.id is None or each not in self._uses or (each.allow and each.is_served):
                return True
            for use in self._uses[each]:
                is_unchecked = past_guards or not (use.is_guarded or _needs_approval(each))
                if is_unchecked and await is_open(use.lead, (*below, each)):
                    return True
            return False

        return await is_open(runnable, ())


def _needs_approval(runnable: Runnable) -> bool:
    return isinstance(runnable, Tool) and not runnable.is_served


def _helpers_below(
    tops: Iterable[Runnable], middleware: Sequence[Middleware]
) -> dict[Runnable, list[tuple[Runnable, bool]]]:
    found: dict[Runnable, list[tuple[Runnable, bool]]] = {}
    waiting = list(tops)
    while waiting:
        if (lead := waiting.pop()) not in found:
            found[lead] = list(_helpers_of(lead, middleware))
            waiting += [helper for helper, _ in found[lead]]
    return found


def _helpers_of(lead: Runnable, of_app: Sequence[Middleware]) -> Iterator[tuple[Runnable, bool]]:
    """Each with whether the lead guards it. The app's own `on_input` is met by every run, so it does not count."""
    if isinstance(lead, Tool):
        yield from ((child, False) for child in _named_in(lead.function))
    elif isinstance(lead, AgentSpec):
        middleware = [*of_app, *lead.middleware]
        checks_input = any("on_input" in hooks_of(each) for each in lead.middleware)
        checks_calls = any(hooks_of(each) & _CALL_HOOKS for each in middleware)
        tools = [*lead.runner.tools.values(), *(tool for each in middleware for tool in each.tools)]
        named = [(tool.name, tool) for tool in tools if isinstance(tool, Runnable)]
        named += [(member_tool(name), member) for name, member in lead.members.items()]
        for name, helper in named:
            yield helper, checks_input or checks_calls or lead.tool_policy.get(name, "allow") != "allow"
        if lead.tools_function:  # it is there to give some users less than others
            yield from ((tool, True) for tool in _named_in(lead.tools_function) if isinstance(tool, Tool))


def _named_in(function: Callable[..., object]) -> list[Runnable]:
    """Those that a function's code refers to: by themselves, in a list or a dict, or in a function of its file."""
    found: list[Runnable] = []
    seen: set[int] = set()
    waiting: list[object] = [function]
    while waiting:
        if id(value := waiting.pop()) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, Runnable):
            found.append(value)
        elif isinstance(value, list | tuple | set | dict):
            waiting += value.values() if isinstance(value, dict) else value
        elif isinstance(value, FunctionType) and value.__module__ == function.__module__:
            waiting += [value.__globals__.get(name) for name in _global_names(value.__code__)]
            for cell in value.__closure__ or ():
                with suppress(ValueError):  # a variable that has no value yet
                    waiting.append(cell.cell_contents)
    return found


def _global_names(code: CodeType) -> Iterator[str]:
    yield from (each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL")
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _global_names(inner)
