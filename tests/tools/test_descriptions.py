"""Whatever an author wrote for the model reaches it."""

import functools
import json
import re
from dataclasses import dataclass, field
from enum import Enum
from typing import Annotated, NotRequired, TypedDict

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field
from typing_extensions import Doc

from treadle.tools import ToolContext, tool


def documented(docstring):
    def cancel(order: str, ctx: ToolContext, fee: int = 0): ...

    cancel.__doc__ = docstring
    spec = tool(cancel).spec
    return spec.description, {name: each.get("description") for name, each in spec.parameters["properties"].items()}


@pytest.mark.parametrize(
    "entries",
    [
        "Args:\n    order: Its id.\n    ctx: Hidden.\n    fee (int, optional): To keep,\n        if any.",
        "Arguments:\norder: Its id.\nfee:\n    To keep,\n    if any.",
        "Parameters:\n- `order` (str): Its id.\n- **fee** - To keep,\n  if any.",
        "Parameters\n----------\norder : str\n    Its id.\nfee : int, optional\n    To keep,\n    if any.",
        ":param order: Its id.\n:type order: str\n:param int fee: To keep,\n    if any.",
        "@param order: Its id.\n@param fee: To keep,\n    if any.",
    ],
)
@pytest.mark.parametrize(
    "rest",
    [
        "Never call this for an order that has shipped.",
        "Returns:\n    order: The new one.\n\nNote:\n    Slow.\n\nExamples:\n    >>> cancel('A1')",
        "Warnings\n--------\nIt is final.",
        ":returns: A receipt.\n:raises ToolError: If it has shipped.",
    ],
)
def test_entries_go_to_their_parameters_and_the_rest_stays(entries, rest):
    described = documented(f"Cancel.\n\n{entries}\n\n{rest}")
    assert described == (f"Cancel.\n\n{rest}", {"order": "Its id.", "fee": "To keep,\nif any."})


def test_what_is_no_parameters_entry_stays():
    text, entries = documented("Cancel.\n\nArgs:\n    ordr: Misspelt.\n    fee (in cents): To keep.\n    Ask first.")
    assert (text, entries["fee"]) == ("Cancel.\n\nArgs:\n    ordr: Misspelt.\n    Ask first.", "(in cents) To keep.")


LINES = ["", "Args:", "Parameters", "-----", "Returns:", "order: {}", "fee ({}): {}", ":param fee: {}", "{}", "{}: {}"]


@given(st.lists(st.tuples(st.sampled_from(["", "  ", "    "]), st.sampled_from(LINES))))
def test_no_word_is_lost_however_a_docstring_is_laid_out(lines):
    text = "\n".join(indent + line.format(f"w{at}a", f"w{at}b") for at, (indent, line) in enumerate(lines))
    assert set(re.findall(r"w\d+[ab]", str(documented(text)))) == set(re.findall(r"w\d+[ab]", text))


class Speed(Enum):
    """said-1"""

    FAST = "fast"
    """said-2"""


class Box(BaseModel):
    """said-3"""

    width: Annotated[int, "said-4"] = Field(alias="w")
    height: int
    """said-5"""


@dataclass
class Label:
    text: Annotated[str, Doc("said-6")]
    """said-7"""
    size: int = field(default=1, metadata={"description": "said-8"})


class Address(TypedDict):
    """said-9"""

    street: NotRequired[Annotated[str, "said-10"]]
    """said-11"""


class Shipper:
    """said-12"""

    def __call__(
        self,
        speed: Annotated[Speed, "said-13"],
        boxes: list[Annotated[Box, Doc("said-14")]],
        label: Annotated[Label, "said-15"] | None,
        to: Annotated[Address, Field(description="said-16")],
    ) -> Annotated[str, "said-17"]:
        """said-18

        Args:
            to: said-19
        """


def test_every_other_way_to_describe_reaches_the_model_once():
    spec = tool(Shipper()).spec
    said = re.findall(r"said-(\d+)", json.dumps([spec.description, spec.parameters]))
    assert sorted(map(int, said)) == list(range(1, 20))


def test_a_partial_may_have_its_own_docstring_and_hides_the_entries_of_what_it_fixes():
    def search(query: str, key: str):
        """Search.

        Args:
            key: The secret.
        """

    fixed = functools.partial(search, key="k")
    assert tool(fixed).spec.description == "Search."
    fixed.__doc__ = "Search the shop."
    assert tool(fixed).spec.description == "Search the shop."
