"""Holding an attempt against what its case expects."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from ..core.encoding import shorten, to_json_text
from ..core.functions import call_function
from ..core.messages import ToolCall
from ..features.evals import Case, Expect, ExpectedCall
from .report import Attempt, Score

Scorer = Callable[[Case, Attempt], Any]
"""Sync or async. It returns a bool or a `Score`, or asserts and returns nothing."""


def _quoted(value: object) -> str:
    return shorten(to_json_text(value), 300)


def _score(name: str, passed: object, otherwise: str) -> Score:
    return Score(name=name, passed=bool(passed), reason="" if passed else otherwise)


def _holds(actual: Any, wanted: Any) -> bool:
    """Equal, but that an object may have more keys."""
    if isinstance(wanted, dict):
        return isinstance(actual, dict) and all(key in actual and _holds(actual[key], wanted[key]) for key in wanted)
    if isinstance(wanted, list):
        return isinstance(actual, list) and len(actual) == len(wanted) and all(map(_holds, actual, wanted))
    return bool(actual == wanted) and isinstance(actual, bool) == isinstance(wanted, bool)


def _is_call(call: ToolCall, wanted: ExpectedCall) -> bool:
    return call.name == wanted.name and _holds(call.arguments, wanted.arguments)


def _calls(calls: list[ToolCall] | list[ExpectedCall]) -> str:
    return ", ".join(call.name + (f"({_quoted(call.arguments)})" if call.arguments else "") for call in calls) or "none"


def built_in(expect: Expect, attempt: Attempt) -> list[Score]:
    return [score for scorer in (_answer, _tools, _limits) for score in scorer(expect, attempt)]


def _answer(expect: Expect, attempt: Attempt) -> Iterator[Score]:
    text, said = attempt.content.strip(), _quoted(attempt.content)
    if expect.equals is not None:
        yield _score("equals", text == expect.equals.strip(), f"{said} is not {_quoted(expect.equals)}")
    if expect.differs_from is not None:
        yield _score("differs_from", text != expect.differs_from.strip(), f"the answer is still {said}")
    for part in expect.contains:
        yield _score("contains", part.casefold() in text.casefold(), f"{_quoted(part)} is not in {said}")
    for part in expect.excludes:
        yield _score("excludes", part.casefold() not in text.casefold(), f"{_quoted(part)} is in {said}")
    if expect.matches is not None:
        yield _score("matches", re.search(expect.matches, text), f"{expect.matches} does not match {said}")
    if expect.data is not None:
        data = attempt.structured_data
        yield _score("data", _holds(data, expect.data), f"{_quoted(data)} does not hold {_quoted(expect.data)}")


def _tools(expect: Expect, attempt: Attempt) -> Iterator[Score]:
    calls, made = attempt.tool_calls, f"the calls were {_calls(attempt.tool_calls)}"
    if expect.tools is not None:
        is_same = len(calls) == len(expect.tools) and all(map(_is_call, calls, expect.tools))
        yield _score("tools", is_same, f"{made}, and not {_calls(expect.tools)}")
    for wanted in expect.tools_include:
        yield _score("tools_include", any(_is_call(call, wanted) for call in calls), f"no {_calls([wanted])}: {made}")
    for unwanted in expect.tools_exclude:
        yield _score("tools_exclude", not any(_is_call(call, unwanted) for call in calls), made)


def _limits(expect: Expect, attempt: Attempt) -> Iterator[Score]:
    if (most := expect.max_cost_usd) is not None:
        cost, is_unknown = attempt.usage.cost_usd or 0, attempt.usage.unpriced_tokens
        why = "a model's price is unknown. Give it in prices=" if is_unknown else f"${cost:g} is over ${most:g}"
        yield _score("max_cost_usd", cost <= most and not is_unknown, why)
    if (most := expect.max_seconds) is not None:
        yield _score("max_seconds", attempt.seconds <= most, f"{attempt.seconds:g} is over {most:g}")


async def by_function(scorer: Scorer, case: Case, attempt: Attempt) -> Score:
    name = getattr(scorer, "__name__", type(scorer).__name__)
    try:
        verdict = await call_function(scorer, case, attempt)
    except Exception as error:
        return _score(name, False, f"{type(error).__name__}: {error}")
    if isinstance(verdict, Score):
        return verdict.model_copy(update={"name": verdict.name or name})
    if not isinstance(verdict, bool | None):  # 0.1 and "no" would both pass for true
        return _score(name, False, f"it returned {verdict!r:.80}, which is neither a bool nor a Score")
    return _score(name, verdict is not False, "it returned False")
