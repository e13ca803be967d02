"""A step's result or exception, as it is stored and as it comes back.

The workflow gets the stored form the first time too, so it behaves the same after a crash.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, get_type_hints

from pydantic import ConfigDict, TypeAdapter

from ..core.encoding import clean_text, from_json, to_json
from ..core.errors import StepError
from ..core.records import JsonObject
from ..tools import Tool
from ..tools.outcome import outcome_of

MAX_RESULT_BYTES, MAX_ERROR_BYTES = 2 * 2**20, 2**16
_EXACT = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="constants")


def hints_of(function: Callable[..., Any]) -> dict[str, Any]:
    while isinstance(function, Tool | partial):
        function = function.function if isinstance(function, Tool) else function.func
    if isinstance(function, type):
        return {"return": function}
    function = getattr(function, "__func__", function if inspect.isroutine(function) else type(function).__call__)
    return _hints(function) if getattr(function, "__annotations__", None) else {}


@lru_cache(maxsize=1024)
def _hints(function: Callable[..., Any]) -> dict[str, Any]:
    try:
        return get_type_hints(function, include_extras=True)
    except NameError:  # one is a name that is local, or imported only for type checkers
        hints = {}
        for name, hint in function.__annotations__.items():
            with suppress(NameError):
                hints[name] = eval(hint, function.__globals__) if isinstance(hint, str) else hint
        return hints


@lru_cache(maxsize=1024)
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(tuple[kind], config=_EXACT)  # a model takes no config of ours, but a tuple around it does


def dump(value: Any, kind: Any, what: str) -> JsonObject:
    """As its annotated type, or as plain JSON if it has none or is not of that type. Raises `StepError`."""
    stored: JsonObject = {}
    if kind is not None:
        with suppress(Exception):
            text = _adapter(kind).dump_json((value,), warnings="error", round_trip=True, by_alias=True).decode()
            _adapter(kind).validate_json(text)
            stored = {"result": text, "is_typed": True}
    if not stored:
        try:
            outcome = outcome_of([value])
        except Exception:
            outcome = None
        if not outcome or outcome.files:
            detail = f"{what} did run, but its result ({type(value).__name__}) cannot be stored as JSON."
            raise StepError(f"{detail} Annotate its return type, or return plain data.", code="result_invalid")
        stored = {"result": outcome.content}
    if len(stored["result"].encode()) > MAX_RESULT_BYTES:
        detail = f"{what} did run, but its result is over the limit of {MAX_RESULT_BYTES:,} bytes."
        raise StepError(f"{detail} Store it elsewhere, and return its key.", code="result_too_large")
    return stored


def load(stored: JsonObject, kind: Any, what: str) -> Any:
    if not (stored.get("is_typed") and kind is not None):
        return from_json(stored["result"])[0]
    try:
        return _adapter(kind).validate_json(stored["result"])[0]
    except ValueError:
        detail = f"The stored result of {what} does not fit the type that it is now annotated with."
        raise StepError(detail, code="result_invalid") from None


def as_data(value: Any, what: str, kind: Any = None) -> Any:
    """As plain JSON data. Raises `StepError`."""
    return load(dump(value, kind, what), None, what)


def dump_error(error: Exception) -> JsonObject:
    """Its classes, and those of its arguments and attributes that are plain data."""
    classes = [_name_of(each) for each in type(error).__mro__ if issubclass(each, Exception)]
    text = clean_text(str(error))[:MAX_ERROR_BYTES]
    args = list(error.args) if _is_plain(list(error.args)) else [text]
    attributes = {name: value for name, value in vars(error).items() if _is_plain(value)}
    return {"error": {"classes": classes, "text": text, "args": args, "attributes": attributes}}


def load_error(stored: JsonObject, likely: type[Exception] = Exception) -> Exception:
    """Of the nearest of its classes that this process has and that can be made again. No module is imported for it."""
    error = stored["error"]
    known = {_name_of(each): each for each in (*_subclasses(Exception), *likely.__mro__)}
    for kind in filter(None, map(known.get, error["classes"])):
        for args in error["args"], [error["text"]]:
            with suppress(Exception):
                # Its own `__init__` may take other arguments than those that it passed on.
                built_in: Any = next(each for each in kind.__mro__ if each.__module__ == "builtins")
                rebuilt: Exception = kind.__new__(kind, *args)
                built_in.__init__(rebuilt, *args)
                vars(rebuilt).update(error["attributes"])
                if str(rebuilt) == error["text"] or args != error["args"]:
                    return rebuilt
    return Exception(error["text"])


def _is_plain(value: Any) -> bool:
    with suppress(Exception):
        return len(data := to_json(value)) <= MAX_ERROR_BYTES and bool(from_json(data) == value)
    return False


def _name_of(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def _subclasses(kind: type[Exception]) -> Iterator[type[Exception]]:
    yield kind
    for each in kind.__subclasses__():
        yield from _subclasses(each)
