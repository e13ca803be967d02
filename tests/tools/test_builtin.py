from contextlib import suppress
from datetime import UTC, datetime
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from treadle.core.errors import ToolError
from treadle.tools.builtin import calculator, current_time


@pytest.mark.parametrize(
    ("expression", "answer"),
    [
        ("0.1 + 0.2", "0.3"),
        ("1/3 * 3", "1"),
        ("2/3", "0.6666666666666667"),
        ("2^100", "1267650600228229401496703205376"),
        ("-2^2 + 2^-2", "-3.75"),
        ("What is 1,234.5 x 2?", "2469"),
        ("$12 × 3 ÷ 4 − 1 =", "8"),
        ("2(3 + 4)(1 + 1)", "28"),
        ("7 times 08 plus 1", "57"),
        ("0x10 + 10x2 + 1.0x3", "39"),
        ("max(1,000, 5)", "1000"),
        ("15% of 80", "12"),
        ("80 * 15%", "12"),
        ("10 % 3 + 10%4", "3"),
        ("5! + 3² + √16", "133"),
        ("math.sqrt(2)", "1.4142135623731"),
        ("sqrt(10^40 / 4)", "50000000000000000000"),
        ("max(1,234)", "234"),
        ("round(2.5) + round(2.675, 2)", "5.68"),
        ("1.5e3 + 1e-02", "1500.01"),
        ("log10(1000) + cos(2pi)", "4"),
        ("round(1000 * (1 + 0.05/365)^3650, 2)", "1648.66"),
    ],
)
def test_arithmetic_as_people_write_it(expression, answer):
    assert calculator(expression) == answer


@pytest.mark.parametrize(
    ("expression", "why"),
    [
        ("1/0", "zero"),
        ("9^9^9^9", "too large"),
        ("0.1^(10^900)", "too small"),
        ("1e999999999", "too large"),
        ("factorial(10^9)", "too large"),
        ("round(1, 10^9)", "too large"),
        ("1+" * 600 + "1", "longer"),
        ("(" * 400 + "1" + ")" * 400, "not arithmetic"),
        ("sqrt(-1)", "not defined"),
        ("(-8)^0.5", "not defined"),
        ("print(1)", "not arithmetic"),
        ("(1).real", "not arithmetic"),
        ("'a' * 9", "not arithmetic"),
        ("0,125 * 8", "not arithmetic"),
        ("100 + 10%", "not arithmetic"),
        ("1,5 + 1", "not arithmetic"),
        ("", "not arithmetic"),
    ],
)
def test_what_cannot_be_calculated_says_why(expression, why):
    with pytest.raises(ToolError, match=why):
        calculator(expression)


@given(st.decimals(-(10**20), 10**20, places=6), st.decimals(-(10**20), 10**20, places=6))
def test_decimals_are_exact(a, b):
    assert Fraction(calculator(f"{a} * {b} - {a}")) == Fraction(a) * Fraction(b) - Fraction(a)


@given(st.lists(st.sampled_from([*"0129.,+-*/^%()!e \0\ud800", "sqrt(", "round(", "999"])).map("".join))
def test_any_text_gives_a_number_or_a_tool_error(expression):
    with suppress(ToolError):
        Fraction(calculator(expression))


@pytest.mark.parametrize(
    ("zone", "hours"),
    [("UTC", 0), ("Asia/Tokyo", 9), ("asia/kolkata", 5.5), ("Hong Kong", 8), ("GMT+2", 2), ("-03:30", -3.5)],
)
def test_the_time_is_given_in_the_zone(zone, hours):
    before = datetime.now(UTC).replace(microsecond=0)
    moment = datetime.fromisoformat(current_time(zone).split()[1])
    assert before <= moment <= datetime.now(UTC)
    assert moment.utcoffset().total_seconds() == hours * 3600


@pytest.mark.parametrize("zone", ["Mars/Olympus", "../UTC", "Europe"])
def test_an_unknown_zone_is_a_tool_error(zone):
    with pytest.raises(ToolError, match="Europe/Paris"):
        current_time(zone)
