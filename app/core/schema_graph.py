"""The structure of a JSON Schema: its subschemas, and where its references lead."""

from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any
from urllib.parse import unquote

from .records import JsonObject

# Keywords that hold subschemas: for the same value, for any item of a list, and for any entry of an object.
_SAME = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas", "dependencies")
ITEMS = ("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains")
ENTRIES = ("patternProperties", "additionalProperties", "unevaluatedProperties", "propertyNames")
DEFINITIONS = ("$defs", "definitions")
_BY_NAME = {"properties", "patternProperties", "dependentSchemas", "dependencies", *DEFINITIONS}
HOLDERS = (*_SAME, *ITEMS, *ENTRIES, *DEFINITIONS, "properties")


class SchemaGraph:
    """Which subschemas lead to which."""

    def __init__(self, root: JsonObject) -> None:
        self.root = root
        self.nodes: dict[int, JsonObject] = {}
        self.same: dict[int, list[int]] = {}  # for each node, those that it applies to the very same value
        self.targets: set[int] = set()
        self.has_inner_id = False  # which changes what the `$ref`s below it mean
        pending = [root]
        while pending:
            if id(node := pending.pop()) not in self.nodes:
                same = [*subschemas(node, _SAME), *self._follow(node)]
                self.nodes[id(node)], self.same[id(node)] = node, [id(each) for each in same]
                self._note_id(node)
                pending += [*same, *subschemas(node, HOLDERS)]
        try:
            self.leaves_first = list(TopologicalSorter(self.same).static_order())
        except CycleError:
            raise ValueError("a $ref leads back to itself without entering a property or an item") from None

    def _note_id(self, node: Any) -> None:
        if node is not self.root and isinstance(node, dict):
            self.has_inner_id |= any(isinstance(node.get(key), str) for key in ("$id", "id"))

    def _follow(self, node: JsonObject) -> list[JsonObject]:
        if (pointer := ref_steps(node, self.root)) is None:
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

    def patterns(self) -> list[str]:
        return [pattern for node in self.nodes.values() for pattern in patterns_of(node)]


def subschemas(node: JsonObject, keywords: Iterable[str]) -> Iterator[JsonObject]:
    for keyword in keywords:
        if held := node.get(keyword):
            if keyword in _BY_NAME and isinstance(held, dict):
                held = list(held.values())
            yield from (each for each in (held if isinstance(held, list) else [held]) if isinstance(each, dict))


def ref_steps(node: JsonObject, root: JsonObject) -> list[str] | None:
    """The steps of the node's `$ref`, if it is a JSON Pointer into this document."""
    if not isinstance(ref := node.get("$ref"), str):
        return None
    document, _, fragment = ref.partition("#")
    first, *steps = unquote(fragment).split("/")
    if first or document not in ("", root.get("$id")):
        return None
    return [step.replace("~1", "/").replace("~0", "~") for step in steps]


def referred_to(node: JsonObject, root: JsonObject) -> Any:
    """What the node's `$ref` points at. `None` if that is nothing, or is not under a name in this document."""
    target: Any = None if (steps := ref_steps(node, root)) is None else root
    for step in steps or ():
        target = target.get(step) if isinstance(target, dict) else None
    return target


def patterns_of(node: JsonObject) -> list[str]:
    by_name = node.get("patternProperties")
    found = [node.get("pattern"), *(by_name if isinstance(by_name, dict) else ())]
    return [each for each in found if isinstance(each, str)]
