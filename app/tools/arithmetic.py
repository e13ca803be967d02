"""Arithmetic on text from a model: exact in fractions where it can be, and never slow or large."""

import ast
import math
import operator
import re
from collections.abc import Callable
from decimal import Context, Decimal
from fractions import Fraction

from ..core.errors import ToolError

Number = Fraction | float

MAX_LENGTH = 1_000
MAX_DIGITS = 1_000
_TOO_LARGE = 10**MAX_DIGITS

# How arithmetic is written by hand, and the Python for it. The order matters.
_SPELLINGS = [
    (r"^(?:what is|what's|calculate|compute)\b|[`$€£]|[\s=?]+$", ""),
    (r"[×·]|\btimes\b|\bmultiplied by\b|(?<=[\d)])(?!(?<=\b0)(?<!\.0)x)\s*x\s*(?=[-\d(.])", "*"),
    (r"÷|\bdivided by\b", "/"),
    (r"[−–]|\bminus\b", "-"),
    (r"\bplus\b", "+"),
    (r"\^", "**"),
    (r"²", "**2"),
    (r"³", "**3"),
    (r"π", "pi"),
    (r"\bmath\.", ""),
    (r"√\s*([\d.]+)", r"√(\1)"),
    (r"√", "sqrt"),
    (r"(?<![\d.])(\d+)!", r"factorial(\1)"),
    (r"(?<![\d.])([\d.]+)\s*%\s*of\b", r"(\1/100)*"),
    (r"(?<![\d.+-])(?<![+-] )([\d.]+)%(?=\s*(?:$|[*/)]))", r"(\1/100)"),  # not `100 + 10%`, which has two readings
    (r"\bmod\b", "%"),
    (r"(?<![\w.])0+(?=\d)", ""),
    (r"(\)|(?<![\w.])[\d.]+)\s*(?=\(|pi\b|sqrt\b)", r"\1*"),
]


def _power(base: Number, exponent: Number) -> Number:
    if isinstance(base, float) or isinstance(exponent, float) or exponent.denominator != 1:
        return math.pow(base, exponent)
    if math.log10(max(abs(base.numerator), base.denominator)) * abs(exponent.numerator) > MAX_DIGITS:
        # Compound interest has a huge exact form and a modest value.
        if not (approximate := math.pow(base, exponent)):
            raise OverflowError
        return approximate
    return base**exponent.numerator


def _sqrt(number: Number) -> Number:
    if isinstance(number, Fraction):
        root = Fraction(math.isqrt(number.numerator), math.isqrt(number.denominator))
        if root * root == number:
            return root
    return math.sqrt(number)


def _whole(number: Number, limit: float = math.inf) -> int:
    if number != int(number):
        raise ValueError("a whole number is needed")
    if abs(int(number)) > limit:
        raise OverflowError
    return int(number)


def _round(number: Number, places: Number = 0) -> Number:
    """Halves go away from zero, as people round them."""
    scale: Fraction = Fraction(10) ** _whole(places, MAX_DIGITS)
    return math.floor(abs(Fraction(number)) * scale + Fraction(1, 2)) / scale * (-1 if number < 0 else 1)


_CONSTANTS = {"pi": math.pi, "e": math.e, "tau": math.tau}
_OPERATORS: dict[type, Callable[..., Number]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
}
_FROM_MATH = ("sin", "cos", "tan", "asin", "acos", "atan", "degrees", "radians", "exp", "log", "log2", "log10")
_FUNCTIONS: dict[str, Callable[..., Number]] = {
    **{name: getattr(math, name) for name in (*_FROM_MATH, "floor", "ceil")},
    "ln": math.log,
    "sqrt": _sqrt,
    "pow": _power,
    "round": _round,
    "abs": abs,
    "min": min,
    "max": max,
    "factorial": lambda number: math.factorial(_whole(number, MAX_DIGITS)),
    "gcd": lambda *numbers: math.gcd(*map(_whole, numbers)),
}


def calculate(expression: str) -> str:
    if len(expression) > MAX_LENGTH:
        raise ToolError(f"The expression is longer than {MAX_LENGTH:,} characters.")
    source = _as_python(expression)
    try:
        return _format(_evaluate(ast.parse(source, mode="eval").body, source))
    except ZeroDivisionError:
        raise ToolError("Division by zero.") from None
    except OverflowError:
        raise ToolError("A number is too large or too small to calculate with.") from None
    except (ValueError, TypeError) as error:
        raise ToolError(f"That is not defined: {error}.") from None
    except (SyntaxError, RecursionError, MemoryError):
        names = ", ".join([*_CONSTANTS, *_FUNCTIONS])
        raise ToolError(f"That is not arithmetic. Use numbers, + - * / // % ^, parentheses, and {names}.") from None


def _as_python(expression: str) -> str:
    text = " ".join(expression.lower().split())
    # A comma groups thousands, unless it may be what parts a function's arguments.
    if ", " in text or not re.search(r"(?:min|max|gcd|pow|round|log) ?\(", text):
        text = re.sub(r"(?<![\d.])[1-9]\d{0,2}(,\d{3})+(?!\d)", lambda number: number[0].replace(",", ""), text)
    for spelling, python in _SPELLINGS:
        text = re.sub(spelling, python, text)
    return text.strip()


def _evaluate(node: ast.expr, source: str) -> Number:
    value: Number
    match node:
        case ast.Constant(value=int(whole)):
            value = whole
        case ast.Constant(value=float()):
            # From the digits as written, so that 0.1 is a tenth.
            mantissa, _, exponent = (ast.get_source_segment(source, node) or "").partition("e")
            value = Fraction(mantissa) * Fraction(10) ** _whole(int(exponent or 0), MAX_DIGITS)
        case ast.Name(id=name) if name in _CONSTANTS:
            value = _CONSTANTS[name]
        case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
            value = _OPERATORS[type(op)](_evaluate(operand, source))
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            value = _OPERATORS[type(op)](_evaluate(left, source), _evaluate(right, source))
        case ast.Call(func=ast.Name(id=name), args=args, keywords=[]) if name in _FUNCTIONS:
            value = _FUNCTIONS[name](*(_evaluate(each, source) for each in args))
        case _:
            raise SyntaxError
    exact = Fraction(value)  # an infinite float overflows here
    if max(abs(exact.numerator), exact.denominator) >= _TOO_LARGE:
        raise OverflowError
    return value if isinstance(value, float) else exact


def _format(number: Number) -> str:
    if isinstance(number, float):
        return f"{number:.15g}"
    if number.denominator == 1:
        return str(number.numerator)
    ends = 10**40 % number.denominator == 0
    digits = 2 * MAX_DIGITS if ends else len(str(abs(int(number)))) + 15
    decimal = Context(prec=digits).divide(Decimal(number.numerator), Decimal(number.denominator))
    return f"{decimal:f}" if ends else f"{decimal:g}"
