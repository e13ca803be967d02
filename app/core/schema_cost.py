"""What a schema costs to compile and to apply. The validator cannot be interrupted, so its work is counted first."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from .encoding import to_json
from .records import JsonObject
from .schema_graph import ENTRIES, HOLDERS, ITEMS, SchemaGraph, patterns_of, ref_steps, subschemas

# Limits on an untrusted schema.
MAX_REF_TARGETS = 200
MAX_PATTERNS = 50
MAX_PATTERN_CHARS = 5_000  # all together
MAX_PATTERN_BYTES = 500_000  # once compiled
MAX_BRANCHES = 2_000  # subschemas that one place in a value is checked against
MAX_CHAIN = 32  # of those, how many lie inside one another

# Limits on the work for one value, in the steps of `effort`. Explaining costs far more a step than deciding.
MAX_STEPS_TO_DECIDE = 5_000_000
MAX_STEPS_TO_EXPLAIN = 30_000
MAX_VISITS = 300_000  # bounds the counting itself
MAX_MATCHING = 30_000_000  # characters times pattern states: even a linear engine is slow on a wide pattern


def refuse_if_costly(graph: SchemaGraph) -> None:
    """Refuse what is slow to compile, slow for any value at all, or beyond what `effort` can follow."""
    branches: dict[int, int] = {}
    chain: dict[int, int] = {}
    for key in graph.leaves_first:
        node = graph.nodes[key]
        foreign = "$ref" in node and (graph.has_inner_id or ref_steps(node, graph.root) is None)
        if foreign or "$dynamicRef" in node or "$recursiveRef" in node:
            raise ValueError("a reference must be a $ref such as '#/$defs/name', with no $id below the root")
        branches[key] = 1 + _passes(node) * sum(branches[each] for each in graph.same[key])
        chain[key] = 1 + max((chain[each] for each in graph.same[key]), default=0)
        if branches[key] > MAX_BRANCHES or chain[key] > MAX_CHAIN:
            raise ValueError(
                f"its $ref, allOf, anyOf and oneOf may expand to {MAX_BRANCHES:,} branches, {MAX_CHAIN} deep"
            )
    if len(graph.targets) > MAX_REF_TARGETS:
        raise ValueError(f"it may refer to {MAX_REF_TARGETS} definitions")
    patterns = graph.patterns()
    if len(patterns) > MAX_PATTERNS or sum(map(len, patterns)) > MAX_PATTERN_CHARS:
        raise ValueError(f"it may have {MAX_PATTERNS} patterns, of {MAX_PATTERN_CHARS:,} characters in all")
    # Folding the case of one wide class takes milliseconds, and no size limit sees it.
    if any(re.search(r"\(\?[a-zA-Z-]*i", re.sub(r"\\.", "_", pattern)) for pattern in patterns):
        raise ValueError("a pattern may not ignore case with (?i). Write [a-zA-Z]")


def effort(graph: SchemaGraph, value: Any) -> float:
    """At most how many steps it takes to check this value, trying every branch.

    Branches that recurse multiply with each level of the value, so the schema alone does not tell.
    """
    steps, visits, matching = 0.0, 0, 0
    plans: dict[frozenset[tuple[int, int]], _Plan] = {}
    pending = [(value, frozenset({(id(graph.root), 1)}))]
    while pending:
        value, entered = pending.pop()
        if not (plan := plans.get(entered)):
            plan = plans[entered] = _Plan(graph, entered)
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

    def __init__(self, graph: SchemaGraph, entered: Iterable[tuple[int, int]]) -> None:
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
                own = {keyword: held for keyword, held in node.items() if keyword not in HOLDERS or keyword == "not"}
                self.count += count
                self.states += count * sum(map(_states, patterns_of(node)))
                self.steps += count * (1 + len(to_json(own)) / 100)
                self.size += 10
                for tally, keys in (
                    (times, graph.same[key]),
                    (items, map(id, subschemas(node, ITEMS))),
                    (entries, map(id, subschemas(node, ENTRIES))),
                ):
                    for each in keys:
                        tally[each] += count
                for name, held in node.get("properties", {}).items():
                    named[name][id(held)] += count
        self.items, self.entries = frozenset(items.items()), frozenset(entries.items())
        self.named = {name: frozenset((tally + entries).items()) for name, tally in named.items()}
        self.size += len(named) * (1 + len(entries))


def _states(pattern: str) -> int:
    """About how many states a pattern compiles to: `{n}` copies one character, or a whole group."""
    repeats = [(group, int(most)) for group, most in re.findall(r"(\)?)\{(?:\d+,)?(\d{1,9}),?\}", pattern)]
    flat = len(pattern) + sum(most for _, most in repeats)
    return min(flat * math.prod(most or 1 for group, most in repeats if group), MAX_PATTERN_BYTES // 20)


def _passes(node: JsonObject) -> int:
    """To learn what is unevaluated, the validator goes through the node's subschemas again."""
    return 2 if "unevaluatedProperties" in node or "unevaluatedItems" in node else 1
