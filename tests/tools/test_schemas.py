import socket
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, ConfigDict, RootModel, field_validator

from treadle.core.errors import ConfigurationError, InvalidRequest
from treadle.core.schemas import Schema, describe

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "value", "$ref"]), inner),
)


def client(source):
    return Schema(source, what="output_schema", trusted=False)


def ref(name):
    return {"$ref": f"#/$defs/{name}"}


def tower(height, level):
    return {"$defs": {str(n): level(ref(n + 1)) for n in range(height)} | {str(height): {"type": "string"}}, **ref(0)}


def nested(depth, wrap, value):
    for _ in range(depth):
        value = wrap(value)
    return value


class Invoice(BaseModel):
    model_config = ConfigDict(strict=True)
    due: date
    totals: tuple[int, ...] = ()

    @field_validator("totals")
    @classmethod
    def broken(cls, totals):
        if 13 in totals:
            raise KeyError("secret")
        return totals


class Tree(BaseModel):
    a: list["Tree"] = []


def test_a_model_is_checked_as_json():
    schema = Schema(Invoice, what="response_type")
    value = {"due": "2026-01-02", "totals": [1]}
    assert schema.problems(value) == []
    assert schema.load(value) == Invoice(due=date(2026, 1, 2), totals=(1,))
    assert [each["path"] for each in schema.problems({"totals": ["x"]})] == ["/due", "/totals/0"]


def test_a_validator_that_crashes_is_a_problem():
    problems = Schema(Invoice, what="response_type").problems({"due": "2026-01-02", "totals": [13]})
    assert describe(problems) == "Checking the value raised KeyError"


def test_problems_are_located_few_and_short():
    schema = client({"properties": {"a/b": {"items": {"type": "integer"}}}})
    problems = schema.problems({"a/b": ["x" * 2000] * 50})
    assert [each["path"] for each in problems] == [f"/a~1b/{n}" for n in range(20)]
    assert len(problems[0]["message"]) <= 300 and problems[0]["message"].endswith('not of type "integer"')
    assert schema.model is None and schema.load({"b": 1}) == {"b": 1}


@pytest.mark.parametrize("source", [{"type": "string"}, RootModel[str]])
def test_a_lone_surrogate_is_a_problem(source):
    assert describe(Schema(source, what="x").problems("\ud800")).encode()


@pytest.mark.parametrize(("trusted", "error"), [(True, ConfigurationError), (False, InvalidRequest)])
@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ({"type": "strin"}, "/type.*strin"),
        ({"properties": [1], "patternProperties": 3}, "object"),
        (ref("missing"), "points at nothing"),
        ({"$ref": "#"}, "back to itself"),
        ({"$defs": {"a": {"anyOf": [ref("b")]}, "b": {"not": ref("%61")}}}, "back to itself"),
        ("object", "JSON Schema object"),
    ],
)
def test_an_invalid_schema_is_refused_with_its_cause(source, cause, trusted, error):
    with pytest.raises(error, match=f"input_schema .*{cause}"):
        Schema(source, what="input_schema", trusted=trusted)


@pytest.mark.parametrize("trusted", [True, False])
@pytest.mark.parametrize("keyword", ["$ref", "$schema"])
def test_a_reference_never_leaves_the_document(keyword, trusted, tmp_path):
    (tmp_path / "schema.json").write_text("{}")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for target in (f"http://127.0.0.1:{listener.getsockname()[1]}/s", (tmp_path / "schema.json").as_uri()):
            with pytest.raises((ConfigurationError, InvalidRequest)):
                Schema({keyword: target}, what="x", trusted=trusted)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ({"description": "x" * 64_000}, "bytes"),
        (nested(5000, lambda inner: {"items": inner}, {}), "nest"),
        (tower(12, lambda below: {"anyOf": [below, below]}), "branches"),
        (tower(12, lambda below: {"if": below, "else": below}), "branches"),
        (tower(100, lambda below: below), "deep"),
        (tower(500, lambda below: {"items": below}), "definitions"),
        ({"pattern": r"(a+)\1"}, "backreference"),
        ({"properties": {str(n): {"pattern": "a"} for n in range(51)}}, "patterns"),
        ({"$dynamicAnchor": "a", "$dynamicRef": "#a"}, "must be a"),
        ({"$anchor": "a", "$ref": "#a"}, "must be a"),
        ({"$defs": {"a": {"$id": "urn:a", "$ref": "#"}}}, "must be a"),
    ],
)
def test_a_costly_schema_from_a_client_is_refused(source, cause):
    with pytest.raises(InvalidRequest, match=cause):
        client(source)


def test_patterns_from_a_client_neither_backtrack_nor_crawl():
    assert "does not match" in describe(client({"pattern": "^(a+)+$"}).problems("a" * 100 + "!"))
    assert "too large" in describe(client({"pattern": "[ab]*a[ab]{3000}c"}).problems("ab" * 100_000))
    ids = client({"items": {"pattern": "^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"}})
    assert ids.problems(["123e4567-e89b-12d3-a456-426614174000"] * 2000) == []


@pytest.mark.parametrize("trusted", [True, False])
@pytest.mark.parametrize("combinator", ["anyOf", "allOf", "oneOf"])
def test_branches_that_multiply_with_the_values_depth_cannot_spin(combinator, trusted):
    branch = {"type": "array", "items": {"$ref": "#"}}
    schema = Schema({combinator: [branch, {**branch, "maxItems": 9}]}, what="x", trusted=trusted)
    assert "too large" in describe(schema.problems(nested(60, lambda inner: [inner], 1)))


def test_ordinary_recursive_schemas_work():
    tree = client(Tree.model_json_schema())
    assert tree.problems(nested(60, lambda inner: {"a": [inner]}, {})) == []
    assert tree.problems(nested(30, lambda inner: {"a": [inner]}, 1))[0]["path"] == "/a/0" * 30

    here = {"$ref": "#"}
    any_json = client({"anyOf": [{"type": "array", "items": here}, {"type": "object", "additionalProperties": here}]})
    assert any_json.problems(nested(40, lambda inner: [{"a": inner}], [])) == []

    sides = {"left": here, "right": here}
    operations = [{"type": "object", "properties": {"op": {"const": op}, **sides}} for op in "+-*/"]
    formula = client({"anyOf": [{"type": "number"}, *operations]})
    assert formula.problems(nested(8, lambda inner: {"op": "/", "left": inner, "right": 1}, 2)) == []
    assert formula.problems({"op": "?"})


def test_an_object_schema_is_a_tools_parameters_as_it_is():
    schema = Schema(Invoice, what="x")
    assert schema.as_tool_parameters() == (schema.json, False)


@pytest.mark.parametrize(
    "source",
    [
        Tree,
        RootModel[list[Tree]],
        {"type": "array", "items": {"$ref": "#"}},
        {"$id": "urn:s", "type": "array", "items": {"$ref": "urn:s"}},
        {"anyOf": [{"type": "integer"}, ref("a")], "$defs": {"a": {"type": "array", "items": {"$ref": "#/anyOf/0"}}}},
        {"type": "object", "oneOf": [{"required": ["a"]}], "properties": {"$ref": {"$ref": "#"}}},
        {"$schema": "http://json-schema.org/draft-07/schema#", "$ref": "#/definitions/a", "definitions": {"a": {}}},
        {"const": {"$ref": "#"}},
    ],
)
@given(value=st.sampled_from([{"$ref": "#"}, [[]], [1], {"a": [{}]}, {"a": 1, "$ref": {"a": 1}}]) | JSON)
def test_wrapping_keeps_the_meaning(source, value):
    schema = Schema(source, what="x")
    parameters, wrapped = schema.as_tool_parameters()
    assert wrapped and parameters["type"] == "object" and not {"$ref", "anyOf", "oneOf"} & parameters.keys()
    assert bool(client(parameters).problems({"value": value})) == bool(client(schema.json).problems(value))
