"""Results of any type and size."""

import json
import sqlite3
import threading
from array import array
from contextlib import closing
from dataclasses import dataclass
from datetime import date
from fractions import Fraction
from types import SimpleNamespace
from typing import Any

import numpy as np
import pytest
import sqlalchemy
from pydantic import BaseModel

from tests.tools.calls import call
from treadle.core.errors import ToolError
from treadle.core.files import File
from treadle.tools import ToolOutcome, tool
from treadle.tools.outcome import outcome_of


class Fit(BaseModel):
    score: Any


@dataclass
class Sample:
    values: Any


class MissingTime(date):
    def __ne__(self, other):
        return True


class Account:
    def __init__(self):
        self.password = "secret"

    def to_csv(self, path): ...


@pytest.fixture(params=["sync", "async"])
def returning(request):
    def make(value):
        async def give():
            return value

        return give if request.param == "async" else tool(lambda: value, name="give")

    return make


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (np.int64(3), 3),
        ({"mean": np.float32(0.1), "ok": np.bool_(True), "sum": np.float64(2)}, {"mean": 0.1, "ok": True, "sum": 2}),
        (np.array([[1, np.nan], [3, 4]])[:, ::-1], [[None, 1], [4, 3]]),
        ({np.int64(1): np.array(["a"]), (np.int8(1), 2): np.longdouble(1)}, {"1": ["a"], "1,2": 1}),
        (np.array(["2026-01-02"], "datetime64[ns]"), ["2026-01-02T00:00:00.000000000"]),
        ([Fit(score=np.int32(1)), Sample(np.arange(2))], [{"score": 1}, {"values": [0, 1]}]),
        ({"at": MissingTime(1, 1, 1)}, {"at": None}),
        (SimpleNamespace(a=array("i", [1])), {"a": [1]}),
        ([Fraction(1, 3), KeyError("k")], ["1/3", "'k'"]),
        ({"id": 7, "by": Account()}, {"id": 7, "by": "[Account object, which has no form as JSON or text]"}),
    ],
)
async def test_no_type_makes_a_call_fail(returning, value, expected):
    outcome = await call(returning(value))
    assert (json.loads(outcome.content), outcome.is_error) == (expected, False)


def test_a_value_that_is_no_result_must_have_a_json_form():
    with pytest.raises(ValueError, match="Account"):
        outcome_of([Account()])


async def test_database_rows_keep_their_columns_and_a_cursor_is_read_in_its_own_thread():
    def plain():
        database = sqlite3.connect(":memory:")
        database.row_factory = sqlite3.Row

        def rows():
            with closing(database):
                yield from database.execute("select 1 as id")

        return rows()

    def alchemy():
        with sqlalchemy.create_engine("sqlite://", poolclass=sqlalchemy.NullPool).connect() as database:
            return database.execute(sqlalchemy.text("select 1 as id")).all()

    assert (await call(plain)).content == (await call(alchemy)).content == '[{"id":1}]'


async def test_an_iterator_that_raises_is_the_tool_failing(returning):
    def rows():
        yield 1
        raise ToolError("The rest is locked.")

    assert await call(returning(rows())) == ToolOutcome("The rest is locked.", is_error=True)


async def test_a_large_result_is_written_whole_and_off_the_loop(returning):
    class Witness:
        def __str__(self):
            return str(threading.current_thread() is threading.main_thread())

    rows = [{"id": n, "day": date(2026, 1, 2)} for n in range(2_500)]
    result = {"page": {"rows": rows, 1: dict.fromkeys(range(2_001))}, "file": File("a", b"1"), "on_loop": Witness()}
    outcome = await call(returning(result))
    assert json.loads(outcome.content) == {
        "page": {"rows": [row | {"day": "2026-01-02"} for row in rows], "1": dict.fromkeys(map(str, range(2_001)))},
        "file": "[Attached file: a, 1 bytes]",
        "on_loop": "False",
    }
    assert outcome.files == (File("a", b"1"),)
