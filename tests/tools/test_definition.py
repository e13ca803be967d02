from __future__ import annotations

import functools
import socket
from collections.abc import Callable
from datetime import date
from typing import TYPE_CHECKING, Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from tests.tools.calls import call
from treadle.core.errors import ConfigurationError
from treadle.tools import ToolContext, ToolRunner, tool

if TYPE_CHECKING:
    from decimal import Decimal


class Book(BaseModel):
    title: str


def test_the_schema_comes_from_annotations_and_the_docstring():
    @tool
    def lend(
        book: Book, ctx: ToolContext, title: Literal["dr", "mx"], days: Annotated[int, Field(gt=0)] = 7
    ) -> Decimal:
        """Lend a book.

        Members only.

        Args:
            days: For how long.
        """
        return days

    assert (lend.name, lend.risk, lend.timeout, lend.repeatable) == ("lend", "write", 60, False)
    assert lend.spec.description == "Lend a book.\n\nMembers only."
    assert lend.spec.parameters == {
        "type": "object",
        "properties": {
            "book": {"$ref": "#/$defs/Book"},
            "title": {"enum": ["dr", "mx"], "type": "string"},
            "days": {"type": "integer", "exclusiveMinimum": 0, "default": 7, "description": "For how long."},
        },
        "required": ["book", "title"],
        "additionalProperties": False,
        "$defs": {"Book": {"type": "object", "properties": {"title": {"type": "string"}}, "required": ["title"]}},
    }
    assert lend(None, None, "dr", days=3) == 3


def test_options_override_the_function():
    made = tool(name="a.b", description="Hi.", idempotent=True, attributes={"type": "interrupt"})(lambda: 1)
    assert (made.spec.name, made.spec.description, made.attributes) == ("a.b", "Hi.", {"type": "interrupt"})
    assert made.repeatable and tool(made, name="c", risk="read_only").repeatable


async def test_any_parameter_name_and_kind_works():
    def odd(schema: date, ctx: ToolContext | None, /, model_config: int, _id: int = 1, *, copy: int = Field(2, lt=9)):
        return [schema.year, ctx.user_id, model_config, _id, copy]

    assert (await call(odd, {"schema": "2026-01-02", "model_config": 5})).content == '[2026,"ada",5,1,2]'
    assert "/copy" in (await call(odd, {"schema": "2026-01-02", "model_config": 5, "copy": 9})).content


async def test_methods_callable_objects_and_wrapped_functions_work():
    class Shelf:
        def find(self, book: Book):
            return book.title

        async def __call__(self, book: Book):
            return book.title

    @functools.wraps(Shelf().__call__)
    def wrapper(*args, **kwargs):
        return Shelf()(*args, **kwargs)

    for function in (Shelf().find, Shelf(), wrapper):
        assert (await call(function, {"book": {"title": "Emma"}})).content == "Emma"


async def test_what_a_partial_fixes_is_hidden_from_the_model():
    async def search(db: socket.socket, query: str, key: str):
        """Search."""
        return f"{db} {query} {key}"

    made = tool(functools.partial(search, "db", key="secret"))
    assert (made.name, made.spec.description, list(made.spec.parameters["properties"])) == (
        "search",
        "Search.",
        ["query"],
    )
    assert (await call(made, {"query": "q"})).content == "db q secret"
    assert (await call(made, {"query": "q", "key": "mine"})).is_error


def untyped(query): ...
def starred(*names: str): ...
def keyworded(**options: str): ...
def opaque(name: str, link: socket.socket): ...
def callback(then: Callable[[], None]): ...
def unresolved(price: Decimal): ...
def unbound(self, name: str): ...
def generator():
    yield


@pytest.mark.parametrize(
    ("function", "options", "fix"),
    [
        (untyped, {}, "'query'.*Annotate"),
        (starred, {}, "'names'.*Name each"),
        (keyworded, {}, "'options'.*Name each"),
        (opaque, {}, "'link'.*no schema"),
        (callback, {}, "'then'.*no schema"),
        (unresolved, {}, "'price'.*top level"),
        (unbound, {}, r"instance\.method"),
        (generator, {}, "generator.*progress"),
        (lambda: 1, {}, "name="),
        ("lookup", {}, "name="),
        (lambda: 1, {"name": "a", "risk": "readonly"}, "read_only"),
        (lambda: 1, {"name": "a", "timeout": 0}, "above zero"),
        (lambda: 1, {"name": "a", "timeout": None}, "above zero"),
    ],
)
def test_a_wrong_definition_names_the_fix(function, options, fix):
    with pytest.raises(ConfigurationError, match=fix):
        tool(function, **options)


@pytest.mark.parametrize("second", ["a.b", "a_b"])
def test_a_duplicate_is_refused_and_changes_nothing(second):
    runner = ToolRunner([tool(lambda: 1, name="a.b")])
    with pytest.raises(ConfigurationError, match="duplicate"):
        runner.set([tool(lambda: 2, name="a.b"), tool(lambda: 3, name=second)])
    assert runner.tools["a.b"]() == 1 and len(runner.tools) == 1
