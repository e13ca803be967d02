"""JSON Schemas in the forms that providers take: for a tool's parameters, and for an answer that they enforce."""

from collections.abc import Callable
from typing import Any

from ..core.encoding import to_json_text
from ..core.models import ToolSpec
from ..core.records import JsonObject
from ..core.schema_graph import DEFINITIONS, referred_to
from .draft import value_at
from .vendors import Profile

_COMBINATORS = ("allOf", "anyOf", "oneOf")
_SCHEMAS = {*_COMBINATORS, "items", "prefixItems", "additionalProperties", "propertyNames", "contains", "not"}
_SCHEMAS |= {"if", "then", "else", "unevaluatedProperties", "unevaluatedItems"}
_SCHEMAS_BY_NAME = {"properties", "patternProperties", "dependentSchemas", *DEFINITIONS}
_NOT_AT_ROOT = ("$ref", "not", "enum", "const")
_MAX_WRITTEN_OUT = 1000  # references; definitions that use each other twice over would grow without bound

# What every provider's strict mode takes.
_ENFORCED = {"type", "properties", "required", "additionalProperties", "items", "anyOf", "enum", "description"}
_DESCRIBED = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength"}
_DESCRIBED |= {"pattern", "format", "minItems", "maxItems", "uniqueItems", "default", "examples"}
_IGNORED = {"title", "$schema", "$comment"}
_MAX_UNIONS, _MAX_PARTS, _MAX_DEPTH = 16, 500, 8


class _Unfit(Exception):
    """The schema cannot be put in the form that was asked for."""


def parameters_of(tool: ToolSpec, profile: Profile) -> JsonObject:
    return tool.derived(_with_references if profile.follows_references else _without_references)


def _with_references(tool: ToolSpec) -> JsonObject:
    return _as_object(tool.parameters)


def _without_references(tool: ToolSpec) -> JsonObject:
    return _as_object(_written_out(tool.parameters))


def _as_object(parameters: JsonObject) -> JsonObject:
    """Providers want a plain object at the root. A looser schema is safe, as the real one checks the arguments."""
    schema = _with_items(parameters)
    root = {key: value for key, value in {**_resolved(schema, schema), **schema}.items() if key not in _NOT_AT_ROOT}
    properties: JsonObject = {}
    for combinator in _COMBINATORS:
        for branch in root.pop(combinator, ()):
            properties |= _resolved(branch, schema).get("properties", {})
    if properties:
        root.pop("additionalProperties", None)
    return {**root, "type": "object", "properties": properties | root.get("properties", {})}


def strict_form(schema: JsonObject) -> JsonObject | None:
    """The schema as strict mode wants it, or `None` if that would change what the model can say.

    Bounds and patterns, which not every provider enforces, go into the description. The real schema checks them.
    """
    parts = unions = 0

    def convert(part: Any, depth: int) -> JsonObject:
        nonlocal parts, unions
        if not isinstance(part, dict):
            raise _Unfit
        parts += 1 + len(part.get("enum", ()))
        unions += "anyOf" in part or isinstance(part.get("type"), list)
        if parts > _MAX_PARTS or unions > _MAX_UNIONS or depth > _MAX_DEPTH:
            raise _Unfit
        return _each_part(_strict_part(part), lambda inner: convert(inner, depth + 1), skip="additionalProperties")

    try:
        strict = convert(_written_out(schema), 0)
    except _Unfit:
        return None
    return strict if strict.get("type") == "object" and "anyOf" not in strict else None


def _strict_part(part: JsonObject) -> JsonObject:
    if "const" in part:
        part = {key: value for key, value in part.items() if key != "const"} | {"enum": [part["const"]]}
    if part.keys() - _ENFORCED - _DESCRIBED - _IGNORED or not part.keys() & {"type", "anyOf"}:
        raise _Unfit
    if any(isinstance(value, dict | list) for value in part.get("enum", ())):
        raise _Unfit
    strict = {key: value for key, value in part.items() if key in _ENFORCED}
    if notes := {key: value for key, value in part.items() if key in _DESCRIBED and value is not None}:
        strict["description"] = f"{part.get('description', '')} {to_json_text(notes)}".lstrip()
    if _allows(part, "array") and not isinstance(part.get("items"), dict):
        raise _Unfit
    if _allows(part, "object"):
        properties, required = part.get("properties"), part.get("required", ())
        if not properties or part.get("additionalProperties", False) is not False or set(required) - set(properties):
            raise _Unfit
        # Every field must be given. One that cannot be null would have to be made up.
        if not all(name in required or _takes_null(field) for name, field in properties.items()):
            raise _Unfit
        strict |= {"required": list(properties), "additionalProperties": False}
    return strict


def _allows(part: Any, kind: str) -> bool:
    kinds = value_at(part, "type")
    return kinds == kind or (isinstance(kinds, list) and kind in kinds)


def _takes_null(part: Any) -> bool:
    return any(_allows(choice, "null") for choice in [part, *(value_at(part, "anyOf") or ())])


def _each_part(schema: JsonObject, change: Callable[[Any], Any], skip: str = "") -> JsonObject:
    """A copy of the schema, with `change` applied to the schemas directly inside it."""
    copy = dict(schema)
    for key, value in schema.items():
        if key in _SCHEMAS and key != skip:
            copy[key] = [change(each) for each in value] if isinstance(value, list) else change(value)
        elif key in _SCHEMAS_BY_NAME and isinstance(value, dict):
            copy[key] = {name: change(each) for name, each in value.items()}
    return copy


def _with_items(schema: Any) -> Any:
    """OpenAI refuses the whole request over one array that lacks `items`, as a tuple's schema does."""
    if not isinstance(schema, dict):
        return schema
    copy = _each_part(schema, _with_items)
    if _allows(schema, "array"):
        copy.setdefault("items", {})
    return copy


def _written_out(schema: JsonObject) -> JsonObject:
    """Each definition in the places that refer to it. Where one recurs, the reference and the definitions stay."""
    written, recurs = 0, False

    def write(part: Any, within: tuple[str, ...]) -> Any:
        nonlocal written, recurs
        if not isinstance(part, dict):
            return part
        if reference := part.get("$ref"):
            if reference not in within and (target := _resolved(part, schema)) and target is not part:
                if (written := written + 1) > _MAX_WRITTEN_OUT:
                    raise _Unfit
                beside = {key: value for key, value in part.items() if key != "$ref"}
                return write(target, (*within, reference)) | write(beside, within)
            recurs = True
        # Its `mapping` would point at definitions that are gone. Each branch names its own tag anyway.
        plain = {key: value for key, value in part.items() if key not in (*DEFINITIONS, "discriminator")}
        return _each_part(plain, lambda inner: write(inner, within))

    try:
        whole: JsonObject = write(schema, ())
    except (_Unfit, RecursionError):
        return schema
    return whole | {key: schema[key] for key in DEFINITIONS if key in schema} if recurs else whole


def _resolved(part: Any, schema: JsonObject) -> JsonObject:
    if isinstance(part, dict) and part.get("$ref", "").startswith("#/"):
        part = referred_to(part, schema)
    return part if isinstance(part, dict) else {}
