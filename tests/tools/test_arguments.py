"""Arguments with one clear meaning are taken, in any usual way to write their types."""

import json
from typing import Any, Generic, Literal, NotRequired, TypedDict, TypeVar

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from tests.tools.calls import call
from treadle.tools import tool

T = TypeVar("T")


class Cat(BaseModel):
    kind: Literal["cat"]
    toys: list[str] = []


class Dog(BaseModel):
    kind: Literal["dog"]
    toys: str = "none"


class Named(TypedDict):
    name: str


class Folder(Named, total=False):
    inside: "list[Folder]"


class Page(TypedDict, Generic[T]):
    items: list[T]
    more: "NotRequired[bool]"


def echo(hint, *default):
    async def echo(value):
        return [value]

    echo.__annotations__, echo.__defaults__ = {"value": hint}, default
    return tool(echo)


@pytest.mark.parametrize(
    ("function", "sent", "meant"),
    [
        (echo(list[str]), '["mug"]', ["mug"]),
        (echo(list[str] | None), '["mug"]', ["mug"]),
        (echo(dict[str, list[int]]), '{"a": "[1]"}', {"a": [1]}),
        (echo(tuple[int, list[int]]), [1, "[2]"], [1, [2]]),
        (echo(list[Cat]), ['{"kind": "cat", "toys": null}'], [{"kind": "cat", "toys": []}]),
        (echo(Cat | Dog), {"kind": "cat", "toys": '["a"]'}, {"kind": "cat", "toys": ["a"]}),
        (echo(Cat | Dog), '{"kind": "dog", "toys": "[1]"}', {"kind": "dog", "toys": "[1]"}),
        (echo(int, 5), None, 5),
        (echo(str, None), None, None),
        (echo(int | None, 5), None, None),
        (echo(int | None, 5), "null", None),
        (echo(Literal[1, 2]), "2", 2),
        (echo(str), 1042, "1042"),
        (echo(str), '["mug"]', '["mug"]'),
        (echo(str | list[str]), '["mug"]', '["mug"]'),
        (echo(Any), "null", "null"),
        (echo(Named), {"name": "a"}, {"name": "a"}),
        (
            echo(list[Folder] | None),
            [{"name": "a", "inside": [{"name": 1}]}],
            [{"name": "a", "inside": [{"name": "1"}]}],
        ),
        (echo(Page[Named]), {"items": [{"name": "a"}]}, {"items": [{"name": "a"}]}),
    ],
)
async def test_what_has_one_meaning_runs(function, sent, meant):
    assert (await call(function, {"value": sent})).content == json.dumps([meant], separators=(",", ":"))


@pytest.mark.parametrize(
    ("function", "sent"),
    [
        (echo(list[str]), "mug, cup"),
        (echo(list[str]), '["mug"'),
        (echo(list[str]), '{"a": 1}'),
        (echo(list[int], ()), [1, None]),
        (echo(int), None),
        (echo(int, 5), ""),
        (echo(int), "1.5"),
        (echo(str), 1.10),
        (echo(str), True),
        (echo(Folder), {"inside": []}),
        (echo(Page[int]), {"items": ["a"]}),
    ],
)
async def test_what_is_in_doubt_is_refused(function, sent):
    outcome = await call(function, {"value": sent})
    assert outcome.is_error and outcome.content.startswith("Invalid arguments for echo: /value")


TABLE = echo(dict[str, list[str]])


@given(st.dictionaries(st.text(max_size=3), st.lists(st.sampled_from(["null", "[]", "1", '"a"', ""]))))
async def test_json_in_a_string_means_what_the_json_does_and_strings_stay_strings(value):
    for sent in (value, json.dumps(value), {key: json.dumps(each) for key, each in value.items()}):
        assert json.loads((await call(TABLE, {"value": sent})).content) == [value]
