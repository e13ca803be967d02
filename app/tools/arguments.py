"""Arguments that miss their schema, but can mean only one thing."""

from contextlib import suppress
from typing import Any

from ..core.encoding import from_json
from ..core.records import JsonObject
from ..core.schema_graph import referred_to

_TYPES: dict[type, set[str]] = {
    type(None): {"null"},
    bool: {"boolean"},
    int: {"integer", "number"},
    float: {"number"},
    str: {"string"},
    list: {"array"},
    dict: {"object"},
}
_ANY_TYPE = set[str]().union(*_TYPES.values())


def as_meant(arguments: Any, schema: JsonObject) -> Any:
    """A copy, still to be validated, with these slips mended at any depth:

    - JSON inside a string, where no string is allowed;
    - `null` for what may be left out and may not be null;
    - a whole number where only a string is allowed.
    """
    return _mend(arguments, schema, schema)


def _mend(value: Any, schema: Any, root: JsonObject) -> Any:
    choices = _choices(schema, root)
    if not _fitting(value, choices):
        if isinstance(value, str):
            with suppress(ValueError):
                if _fitting(parsed := from_json(value), choices):
                    value = parsed
        elif type(value) is int and _fitting("", choices):
            return str(value)
    fitting = _fitting(value, choices)
    if isinstance(value, dict):
        fitting = [each for each in fitting if _has_tags_of(value, each)]
    if len(fitting) != 1:
        return value
    [only] = fitting
    if isinstance(value, list):
        first = only.get("prefixItems") or []
        return [_mend(item, first[at] if at < len(first) else only.get("items"), root) for at, item in enumerate(value)]
    return _mend_object(value, only, root) if isinstance(value, dict) else value


def _mend_object(value: JsonObject, schema: JsonObject, root: JsonObject) -> JsonObject:
    properties, mended = schema.get("properties", {}), {}
    for key, item in value.items():
        may_be_left_out = key in properties and key not in schema.get("required", ())
        if item is None and may_be_left_out and not _fitting(None, _choices(properties[key], root)):
            continue
        mended[key] = _mend(item, properties.get(key, schema.get("additionalProperties")), root)
    return mended


def _choices(schema: Any, root: JsonObject) -> list[JsonObject]:
    """A schema's alternatives, with references followed. One that is not understood allows anything."""
    if not isinstance(schema, dict):
        return [{}]
    if "$ref" in schema:
        return _choices(referred_to(schema, root), root)
    if "type" not in schema and (branches := schema.get("anyOf") or schema.get("oneOf")):
        return [choice for branch in branches for choice in _choices(branch, root)]
    return [schema]


def _fitting(value: Any, choices: list[JsonObject]) -> list[JsonObject]:
    return [each for each in choices if not _TYPES.get(type(value), _ANY_TYPE).isdisjoint(_types_of(each))]


def _types_of(schema: JsonObject) -> set[str]:
    named = schema.get("type", _ANY_TYPE)
    return {named} if isinstance(named, str) else set(named)


def _has_tags_of(value: JsonObject, schema: JsonObject) -> bool:
    """Constants tell the members of a union apart."""
    fields = schema.get("properties", {}).items()
    return all(value[key] == f["const"] for key, f in fields if key in value and isinstance(f, dict) and "const" in f)
