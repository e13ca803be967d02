"""A JSON Schema or a Pydantic model behind one interface, safe to take from a client."""

import copy
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import islice
from typing import Any
from urllib.parse import unquote

from pydantic import BaseModel, ValidationError

from .encoding import nests_deeper, shorten, to_json
from .errors import ConfigurationError, InvalidRequest
from .records import JsonObject

MAX_PROBLEMS = 20
MAX_MESSAGE = 300

# Limits on an untrusted schema.
MAX_BYTES = 64_000
MAX_NESTING = 64
MAX_REF_TARGETS = 200
MAX_PATTERNS = 50
MAX_PATTERN_CHARS = 5_000  # all together
MAX_PATTERN_BYTES = 500_000  # once compiled
MAX_BRANCHES = 2_000  # subschemas that one place in a value is checked against
MAX_CHAIN = 32  # of those, how many lie inside one another

# Limits on the work for one value, in the steps of `_Graph.effort`. Explaining costs far more a step than deciding.
MAX_STEPS_TO_DECIDE = 5_000_000
MAX_STEPS_TO_EXPLAIN = 30_000
MAX_VISITS = 300_000  # bounds the counting itself
MAX_MATCHING = 30_000_000  # characters times pattern states: even a linear engine is slow on a wide pattern

# Keywords that hold subschemas: for the same value, for any item of a list, and for any entry of an object.
_SAME = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas", "dependencies")
_ITEMS = ("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains")
_ENTRIES = ("patternProperties", "additionalProperties", "unevaluatedProperties", "propertyNames")
_DEFINITIONS = ("$defs", "definitions")
_BY_NAME = {"properties", "patternProperties", "dependentSchemas", "dependencies", *_DEFINITIONS}
_ALL = (*_SAME, *_ITEMS, *_ENTRIES, *_DEFINITIONS, "properties")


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
        self._graph = _Graph(self.json)
        linear = None
        if not self._trusted:
            self._graph.refuse_if_costly()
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
        if not self._trusted and self._graph.effort(value) > MAX_STEPS_TO_DECIDE:
            return [_problem((), "The value is too large or too deeply nested to check against this schema")]
        if self._validator.is_valid(value):
            return []
        if self._graph.effort(value) > MAX_STEPS_TO_EXPLAIN:
            return [_problem((), "The value does not match the schema, and is too large or too deep to say where")]
        errors = islice(self._validator.iter_errors(value), MAX_PROBLEMS)
        return [_problem(error.instance_path, error.message) for error in errors]

    def load(self, value: Any) -> Any:
        """A valid value as the Pydantic instance, or as it is if there is no model."""
        return self.model.model_validate_json(to_json(value)) if self.model else value

    def as_tool_parameters(self) -> tuple[JsonObject, bool]:
        """A form that providers take as a tool's parameters, and whether it wraps the value as `{"value": ...}`."""
        if self.json.get("type") == "object" and self.json.keys().isdisjoint(
            ("$ref", "allOf", "anyOf", "oneOf", "not", "enum")
        ):
            return self.json, False
        inner = copy.deepcopy(self.json)
        for node in _Graph(inner).nodes.values():
            pointer = _pointer(node, inner)
            if pointer is not None and not (len(pointer) > 1 and pointer[0] in _DEFINITIONS):
                node["$ref"] = "#/properties/value" + node["$ref"].partition("#")[2]
        hoisted = {key: inner.pop(key) for key in ("$schema", "$id", *_DEFINITIONS) if key in inner}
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


def _subschemas(node: JsonObject, keywords: Iterable[str]) -> Iterator[JsonObject]:
    for keyword in keywords:
        if held := node.get(keyword):
            if keyword in _BY_NAME and isinstance(held, dict):
                held = list(held.values())
            yield from (each for each in (held if isinstance(held, list) else [held]) if isinstance(each, dict))


def _pointer(node: JsonObject, root: JsonObject) -> list[str] | None:
    """The steps of the node's `$ref`, if it is a JSON Pointer into this document."""
    if not isinstance(ref := node.get("$ref"), str):
        return None
    document, _, fragment = ref.partition("#")
    first, *steps = unquote(fragment).split("/")
    if first or document not in ("", root.get("$id")):
        return None
    return [step.replace("~1", "/").replace("~0", "~") for step in steps]


class _Graph:
    """Which subschemas lead to which. The validator cannot be interrupted, so its work is counted beforehand."""

    def __init__(self, root: JsonObject) -> None:
        self.root = root
        self.nodes: dict[int, JsonObject] = {}
        self.same: dict[int, list[int]] = {}  # for each node, those that it applies to the very same value
        self.targets: set[int] = set()
        self.has_inner_id = False  # which changes what the `$ref`s below it mean
        pending = [root]
        while pending:
            if id(node := pending.pop()) not in self.nodes:
                same = [*_subschemas(node, _SAME), *self._follow(node)]
                self.nodes[id(node)], self.same[id(node)] = node, [id(each) for each in same]
                self._note_id(node)
                pending += [*same, *_subschemas(node, _ALL)]
        try:
            self.leaves_first = list(TopologicalSorter(self.same).static_order())
        except CycleError:
            raise ValueError("a $ref leads back to itself without entering a property or an item") from None

    def _note_id(self, node: Any) -> None:
        if node is not self.root and isinstance(node, dict):
            self.has_inner_id |= any(isinstance(node.get(key), str) for key in ("$id", "id"))

    def _follow(self, node: JsonObject) -> list[JsonObject]:
        if (pointer := _pointer(node, self.root)) is None:
            return []
        target: Any = self.root
        try:
            for step in pointer:
                target = target[int(step) if isinstance(target, list) else step]
                self._note_id(target)
        except (LookupError, TypeError, ValueError):
            raise ValueError(f"the $ref {node['$ref']!r} points at nothing") from None
        self.targets.add(id(target))
        return [target] if isinstance(target, dict) else []

    def refuse_if_costly(self) -> None:
        """Refuse what is slow to compile, slow for any value at all, or beyond what `effort` can follow."""
        branches: dict[int, int] = {}
        chain: dict[int, int] = {}
        for key in self.leaves_first:
            node = self.nodes[key]
            foreign = "$ref" in node and (self.has_inner_id or _pointer(node, self.root) is None)
            if foreign or "$dynamicRef" in node or "$recursiveRef" in node:
                raise ValueError("a reference must be a $ref such as '#/$defs/name', with no $id below the root")
            branches[key] = 1 + _passes(node) * sum(branches[each] for each in self.same[key])
            chain[key] = 1 + max((chain[each] for each in self.same[key]), default=0)
            if branches[key] > MAX_BRANCHES or chain[key] > MAX_CHAIN:
                raise ValueError(
                    f"its $ref, allOf, anyOf and oneOf may expand to {MAX_BRANCHES:,} branches, {MAX_CHAIN} deep"
                )
        if len(self.targets) > MAX_REF_TARGETS:
            raise ValueError(f"it may refer to {MAX_REF_TARGETS} definitions")
        patterns = self.patterns()
        if len(patterns) > MAX_PATTERNS or sum(map(len, patterns)) > MAX_PATTERN_CHARS:
            raise ValueError(f"it may have {MAX_PATTERNS} patterns, of {MAX_PATTERN_CHARS:,} characters in all")
        # Folding the case of one wide class takes milliseconds, and no size limit sees it.
        if any(re.search(r"\(\?[a-zA-Z-]*i", re.sub(r"\\.", "_", pattern)) for pattern in patterns):
            raise ValueError("a pattern may not ignore case with (?i). Write [a-zA-Z]")

    def patterns(self) -> list[str]:
        return [pattern for node in self.nodes.values() for pattern in _patterns(node)]

    def effort(self, value: Any) -> float:
        """At most how many steps it takes to check this value, trying every branch.

        Branches that recurse multiply with each level of the value, so the schema alone does not tell.
        """
        steps, visits, matching = 0.0, 0, 0
        plans: dict[frozenset[tuple[int, int]], _Plan] = {}
        pending = [(value, frozenset({(id(self.root), 1)}))]
        while pending:
            value, entered = pending.pop()
            if not (plan := plans.get(entered)):
                plan = plans[entered] = _Plan(self, entered)
                visits += plan.size
            visits += 1
            steps += plan.steps + plan.count * len(to_json(value)) / 100
            if plan.states and isinstance(value, str | dict):
                matching += plan.states * (len(value) if isinstance(value, str) else sum(map(len, value)))
            if steps > MAX_STEPS_TO_DECIDE or visits > MAX_VISITS or matching > MAX_MATCHING:
                return math.inf
            if isinstance(value, list) and plan.items:
                pending += [(item, plan.items) for item in value]
            elif isinstance(value, dict):
                pending += [(item, to) for key, item in value.items() if (to := plan.named.get(key, plan.entries))]
        return steps


class _Plan:
    """What checking one value involves, given the subschemas that it enters and how often it enters each."""

    def __init__(self, graph: _Graph, entered: Iterable[tuple[int, int]]) -> None:
        times = Counter(dict(entered))
        items: Counter[int] = Counter()
        entries: Counter[int] = Counter()
        named: defaultdict[str, Counter[int]] = defaultdict(Counter)
        self.count, self.states, self.steps = 0, 0, 0.0
        self.size = len(graph.nodes) // 10  # what making this plan costs, in visits
        for key in reversed(graph.leaves_first):
            if count := times.get(key):
                node = graph.nodes[key]
                count *= _passes(node)
                own = {keyword: held for keyword, held in node.items() if keyword not in _ALL or keyword == "not"}
                self.count += count
                self.states += count * sum(map(_states, _patterns(node)))
                self.steps += count * (1 + len(to_json(own)) / 100)
                self.size += 10
                for tally, keys in (
                    (times, graph.same[key]),
                    (items, map(id, _subschemas(node, _ITEMS))),
                    (entries, map(id, _subschemas(node, _ENTRIES))),
                ):
                    for each in keys:
                        tally[each] += count
                for name, held in node.get("properties", {}).items():
                    named[name][id(held)] += count
        self.items, self.entries = frozenset(items.items()), frozenset(entries.items())
        self.named = {name: frozenset((tally + entries).items()) for name, tally in named.items()}
        self.size += len(named) * (1 + len(entries))


def _patterns(node: JsonObject) -> list[str]:
    by_name = node.get("patternProperties")
    found = [node.get("pattern"), *(by_name if isinstance(by_name, dict) else ())]
    return [each for each in found if isinstance(each, str)]


def _states(pattern: str) -> int:
    """About how many states a pattern compiles to: `{n}` copies one character, or a whole group."""
    repeats = [(group, int(most)) for group, most in re.findall(r"(\)?)\{(?:\d+,)?(\d{1,9}),?\}", pattern)]
    flat = len(pattern) + sum(most for _, most in repeats)
    return min(flat * math.prod(most or 1 for group, most in repeats if group), MAX_PATTERN_BYTES // 20)


def _passes(node: JsonObject) -> int:
    """To learn what is unevaluated, the validator goes through the node's subschemas again."""
    return 2 if "unevaluatedProperties" in node or "unevaluatedItems" in node else 1
