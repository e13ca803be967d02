"""A JSON Schema or a Pydantic model behind one interface, safe to take from a client."""

import copy
from collections.abc import Iterable
from itertools import islice
from typing import Any

from pydantic import BaseModel, ValidationError

from .encoding import nests_deeper, shorten, to_json
from .errors import ConfigurationError, InvalidRequest
from .records import JsonObject
from .schema_cost import MAX_PATTERN_BYTES, MAX_STEPS_TO_DECIDE, MAX_STEPS_TO_EXPLAIN, effort, refuse_if_costly
from .schema_graph import DEFINITIONS, SchemaGraph, ref_steps

MAX_PROBLEMS = 20
MAX_MESSAGE = 300

# Limits on an untrusted schema, before its cost is looked at.
MAX_BYTES = 64_000
MAX_NESTING = 64


class Schema:
    """What a value must look like. `what` names it in errors; `trusted=False` is for a schema from outside."""

    def __init__(self, source: JsonObject | type[BaseModel], *, what: str, trusted: bool = True) -> None:
        self.model = source if isinstance(source, type) and issubclass(source, BaseModel) else None
        self._trusted = trusted
        try:
            if self.model:
                self.json: JsonObject = self.model.model_json_schema()
            elif isinstance(source, dict):
                self._compile(source)
            else:
                raise ValueError("it must be a JSON Schema object or a Pydantic model class")
        except Exception as error:
            refusal = ConfigurationError if trusted else InvalidRequest
            raise refusal(f"{what} is not a usable schema: {_cause(error)}") from None

    def _compile(self, source: JsonObject) -> None:
        import jsonschema_rs

        if not self._trusted and (nests_deeper(source, MAX_NESTING) or len(to_json(source)) > MAX_BYTES):
            raise ValueError(f"it may take at most {MAX_BYTES:,} bytes and nest {MAX_NESTING} levels")
        self.json = copy.deepcopy(source)
        self._graph = SchemaGraph(self.json)
        linear = None
        if not self._trusted:
            refuse_if_costly(self._graph)
            linear = jsonschema_rs.RegexOptions(size_limit=MAX_PATTERN_BYTES, dfa_size_limit=MAX_PATTERN_BYTES)
        self._validator = jsonschema_rs.validator_for(self.json, offline=True, pattern_options=linear)

    @property
    def pattern_count(self) -> int:
        """Patterns are most of what compiling costs, so whoever takes many schemas at once limits their sum."""
        return 0 if self.model else len(self._graph.patterns())

    def problems(self, value: Any) -> list[JsonObject]:
        """Where and why parsed JSON does not match; empty if it does."""
        try:
            if not self.model:
                return self._json_problems(value)
            self.load(value)
        except Exception as error:
            return problems_in(error)
        return []

    def _json_problems(self, value: Any) -> list[JsonObject]:
        if not self._trusted and effort(self._graph, value) > MAX_STEPS_TO_DECIDE:
            return [_problem((), "The value is too large or too deeply nested to check against this schema")]
        if self._validator.is_valid(value):
            return []
        if effort(self._graph, value) > MAX_STEPS_TO_EXPLAIN:
            return [_problem((), "The value does not match the schema, and is too large or too deep to say where")]
        errors = islice(self._validator.iter_errors(value), MAX_PROBLEMS)
        return [_problem(error.instance_path, error.message) for error in errors]

    def load(self, value: Any) -> Any:
        """A valid value as the Pydantic instance, or as it is if there is no model."""
        return self.model.model_validate_json(to_json(value)) if self.model else value

    def as_tool_parameters(self, reserved: Iterable[str] = ()) -> tuple[JsonObject, bool]:
        """A form that providers take as a tool's parameters, and whether it wraps the value as `{"value": ...}`.

        It does so too if the value has a property with one of the `reserved` names.
        """
        is_free = self.json.get("properties", {}).keys().isdisjoint(reserved)
        if (
            is_free
            and self.json.get("type") == "object"
            and self.json.keys().isdisjoint(("$ref", "allOf", "anyOf", "oneOf", "not", "enum"))
        ):
            return self.json, False
        inner = copy.deepcopy(self.json)
        for node in SchemaGraph(inner).nodes.values():
            pointer = ref_steps(node, inner)
            if pointer is not None and not (len(pointer) > 1 and pointer[0] in DEFINITIONS):
                node["$ref"] = "#/properties/value" + node["$ref"].partition("#")[2]
        hoisted = {key: inner.pop(key) for key in ("$schema", "$id", *DEFINITIONS) if key in inner}
        wrapper = {"type": "object", "properties": {"value": inner}, "required": ["value"]}
        return {**wrapper, "additionalProperties": False, **hoisted}, True


def describe(problems: Iterable[JsonObject]) -> str:
    """Problems in one line, for a person or a model."""
    return "; ".join(f"{each['path']}: {each['message']}" if each["path"] else each["message"] for each in problems)


def problems_in(error: Exception) -> list[JsonObject]:
    """The problems behind whatever Pydantic, or a user's validator inside it, raised."""
    if isinstance(error, ValidationError):
        details = error.errors(include_url=False, include_context=False, include_input=False)
        return [_problem(detail["loc"], detail["msg"]) for detail in details[:MAX_PROBLEMS]]
    # As with a tool, the text of an unexpected exception may hold what a client must not see.
    return [_problem((), f"Checking the value raised {type(error).__name__}")]


def _problem(path: Iterable[str | int], message: str) -> JsonObject:
    pointer = "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)
    return {"path": shorten(pointer, MAX_MESSAGE), "message": shorten(message, MAX_MESSAGE)}


def _cause(error: Exception) -> str:
    """One line. The validator's errors also say where in the schema."""
    message = str(getattr(error, "message", error)).partition("\n")[0]
    if message.endswith('is not a "regex"'):
        message += " (one from a client must be small, with no lookaround or backreference)"
    return describe([_problem(getattr(error, "instance_path", ()), message)])
