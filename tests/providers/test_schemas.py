"""Schemas of tools, and of answers that a provider enforces."""

import json
from enum import Enum
from typing import Any, Literal

import pytest
from pydantic import BaseModel, Field, RootModel, create_model

from tests.providers.talk import ask, spec

NAMES = {"chat": "gpt-4.1", "responses": "gpt-6.2-sol", "anthropic": "claude-sonnet-5-6"}


class Size(Enum):
    small = "small"
    large = "large"


class Line(BaseModel):
    size: Size = Field(description="Of the cup.")
    count: int = Field(ge=1)
    kind: Literal["coffee"]


class Order(BaseModel):
    title: str
    lines: list[Line]
    note: str | None = None


class Tree(BaseModel):
    size: Size
    children: list["Tree"]


ORDER = Order.model_json_schema()


async def parameters_sent(mock, name, schema):
    await ask(mock.model("chat", name), tools=[spec("f", schema)])
    return mock.requests[-1].body["tools"][0]["function"]["parameters"]


@pytest.mark.parametrize("name", ["openai/gpt-oss-120b", "qwen3", "llama-4", "glm-5", "never-heard-of"])
async def test_definitions_are_written_in_place(mock, name):
    sent = await parameters_sent(mock, name, ORDER)
    size = sent["properties"]["lines"]["items"]["properties"]["size"]
    assert (size["enum"], size["description"]) == (["small", "large"], "Of the cup.")
    assert "$" not in json.dumps(sent) and "$defs" in ORDER


async def test_a_model_that_follows_references_gets_them(mock):
    assert await parameters_sent(mock, "gpt-4.1", ORDER) == ORDER


async def test_only_a_definition_that_recurs_stays_a_reference(mock):
    sent = await parameters_sent(mock, "qwen3", Tree.model_json_schema())
    assert sent["properties"]["size"]["enum"] == ["small", "large"]
    assert sent["properties"]["children"]["items"] == {"$ref": "#/$defs/Tree"} and "Tree" in sent["$defs"]


async def test_definitions_that_would_multiply_stay_as_they_are(mock):
    twice = {str(n): {"properties": dict.fromkeys("ab", {"$ref": f"#/$defs/{n + 1}"})} for n in range(40)}  # noqa: RUF024
    schema = {"type": "object", "properties": {"a": {"$ref": "#/$defs/0"}}, "$defs": {**twice, "40": {"type": "null"}}}
    assert await parameters_sent(mock, "qwen3", schema) == schema


async def test_an_answers_schema_goes_in_each_formats_strict_form(mock, format):
    model = mock.model(format, NAMES[format])
    assert model.enforces(ORDER, with_tools=True)
    await ask(model, output_schema=ORDER, tools=[spec("f")])
    sent = mock.requests[0].output_schema
    line = sent["properties"]["lines"]["items"]["properties"]
    assert sent["required"] == ["title", "lines", "note"]
    assert (line["kind"]["enum"], line["count"]["description"]) == (["coffee"], '{"minimum":1}')


@pytest.mark.parametrize(
    ("format", "field", "option"),
    [("responses", "text", {"verbosity": "low"}), ("anthropic", "output_config", {"effort": "low"})],
)
async def test_a_schema_joins_the_options_beside_it(mock, format, field, option):
    await ask(mock.model(format, NAMES[format], options={field: option}), output_schema=ORDER)
    assert set(mock.requests[0].body[field]) == {*option, "format"}


@pytest.mark.parametrize(
    "kind",
    [
        Tree,
        RootModel[list[int]],
        RootModel[Line | Order],
        create_model("Open", scores=dict[str, int]),
        create_model("Untyped", value=Any),
        create_model("Pair", point=tuple[int, str]),
        create_model("WouldBeMadeUp", count=(int, 5)),
        create_model("ManyUnions", **{f"n{n}": int | None for n in range(17)}),
    ],
)
def test_a_schema_that_strict_mode_would_change_is_not_enforced(mock, kind):
    assert not mock.model("responses", "gpt-6.2-sol").enforces(kind.model_json_schema(), with_tools=False)


@pytest.mark.parametrize(
    ("name", "options", "alone", "with_tools"),
    [
        ("mock", {}, False, False),
        ("gpt-4-turbo", {}, False, False),
        ("claude-sonnet-4-20250514", {}, False, False),
        ("gpt-4.1", {"options": {"response_format": {"type": "json_object"}}}, False, False),
        ("openai/gpt-oss-120b", {"vendor": "groq"}, True, False),
        ("gemini-flash-latest", {"vendor": "gemini"}, True, False),
        ("deepseek-flash", {"vendor": "deepseek"}, False, False),
    ],
)
def test_not_every_model_enforces_a_schema(mock, name, options, alone, with_tools):
    model = mock.model("chat", name, **options)
    assert (model.enforces(ORDER, with_tools=False), model.enforces(ORDER, with_tools=True)) == (alone, with_tools)


async def test_a_server_that_hides_the_schema_gets_it_in_the_prompt_too(mock):
    await ask(mock.model(vendor="ollama"), output_schema=ORDER)
    assert "Of the cup." in mock.requests[0].system and mock.requests[0].output_schema


async def test_parameters_that_are_changed_in_place_are_sent_as_they_now_are(mock, model):
    tool = spec("pick", {"type": "object", "properties": {"size": {"type": "string", "enum": ["s"]}}})
    await ask(model, tools=[tool])
    tool.parameters["properties"]["size"]["enum"].append("m")
    await ask(model, tools=[tool])
    assert ["'enum': ['s', 'm']" in str(request.body) for request in mock.requests] == [False, True]
