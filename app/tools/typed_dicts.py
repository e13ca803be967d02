"""Pydantic refuses `typing.TypedDict` before Python 3.12, so there it is given a copy made with `typing_extensions`."""

import sys
import types
import typing
from typing import Annotated, Any, Generic, NotRequired, Union, get_args, get_origin, get_type_hints

import typing_extensions


def for_pydantic(hint: Any) -> Any:
    return hint if sys.version_info >= (3, 12) else _replace(hint, {})


def _replace(hint: Any, copies: dict[type, Any]) -> Any:
    if typing.is_typeddict(hint):
        return copies.get(hint) or _copy(hint, copies)
    origin: Any = get_origin(hint)
    if origin is None:
        return hint
    args = get_args(hint)
    if origin is Annotated:
        new_origin, new_args = origin, (_replace(args[0], copies), *args[1:])
    else:
        new_origin, new_args = _replace(origin, copies), tuple(_replace(each, copies) for each in args)
    if new_origin is origin and all(new is old for new, old in zip(new_args, args, strict=True)):
        return hint
    return (Union if origin is types.UnionType else new_origin)[new_args if len(new_args) > 1 else new_args[0]]


def _copy(original: Any, copies: dict[type, Any]) -> Any:
    hints = get_type_hints(original, include_extras=True)
    body = {name: getattr(original, name) for name in ("__module__", "__qualname__", "__doc__")}
    body["__annotations__"] = {key: Any if key in original.__required_keys__ else NotRequired[Any] for key in hints}
    generic: Any = Generic
    variables = getattr(original, "__parameters__", ())
    bases = (typing_extensions.TypedDict, *([generic[variables]] if variables else []))
    copy: Any = types.new_class(original.__name__, bases, exec_body=lambda namespace: namespace.update(body))
    if config := getattr(original, "__pydantic_config__", None):
        copy.__pydantic_config__ = config
    copies[original] = copy  # before its fields, which may name it
    copy.__annotations__.update({key: _replace(each, copies) for key, each in hints.items()})
    return copy
