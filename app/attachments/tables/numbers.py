"""Numbers as people write them: 1,234.50 or 1.234,50, with a currency, a percent sign or brackets for a minus."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

Cell = str | int | float
Value = Cell | None

MISSING = {"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none"}
_UNIT = r"[A-Z]{0,2}[$€£¥₹₩₽₺₪]|%|USD|EUR|GBP|CHF|JPY|CAD|AUD|kr\.?|zł|Kč"
_NUMBER = re.compile(
    rf"(?P<open>\()?(?P<sign>[-−+])?(?P<before>{_UNIT})?\s?(?P<late_sign>[-−])?"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,'’\s]{0,40}[0-9])?)(?P<exponent>[eE][-+]?[0-9]{1,3})?"
    rf"(?P<last_sign>-)?\s?(?P<after>{_UNIT})?(?(open)\))"
)
# By decimal mark. A leading zero makes a code, such as a postcode, and not a number. India groups digits in twos.
_DIGITS = {
    mark: re.compile(
        rf"(0?|[1-9][0-9]*|[1-9][0-9]{{0,2}}(?:(?:,[0-9]{{2}})*[{other}'’\s][0-9]{{3}})+)(?:[{mark}]([0-9]+))?"
    )
    for mark, other in (".,", ",.")
}


class Number(NamedTuple):
    value: int | float
    unit: str


def parse(text: str, mark: str) -> Number | None:
    """The number in a cell, if it is one with `mark` as its decimal mark."""
    text = unicodedata.normalize("NFKC", text).strip()  # East Asian programs write digits at full width
    if not (found := _NUMBER.fullmatch(text)) or not (digits := _DIGITS[mark].fullmatch(found["digits"])):
        return None
    whole, fraction = re.sub("[^0-9]", "", digits[1]) or "0", digits[2]
    if len(whole) > 18:  # an identifier, which would lose digits
        return None
    value = float(f"{whole}.{fraction or 0}{found['exponent'] or ''}") if fraction or found["exponent"] else int(whole)
    is_negative = found["open"] or found["late_sign"] or found["last_sign"] or found["sign"] in ("-", "−")
    return Number(-value if is_negative else value, found["before"] or found["after"] or "")


def is_number(cell: Cell) -> bool:
    return not isinstance(cell, str) or bool(parse(cell, ".") or parse(cell, ","))


def decimal_marks(cells: Iterable[Cell]) -> set[str]:
    """The marks that some cell proves: 1,5 proves the comma, while 1,500 proves nothing."""
    marks = set()
    for cell in cells:
        if isinstance(cell, str) and ("," in cell or "." in cell):
            point, comma = parse(cell, "."), parse(cell, ",")
            if bool(point) != bool(comma):
                marks.add("." if point else ",")
    return marks


class Column:
    """A column's cells as SQL values. It is `numeric` if most are numbers. `doubts` says what may be misread."""

    def __init__(self, cells: Sequence[Cell], marks_nearby: set[str], separator: str | None) -> None:
        texts = [cell for cell in dict.fromkeys(cells) if isinstance(cell, str) and cell.strip().lower() not in MISSING]
        marks = decimal_marks(texts)
        evidence = marks or marks_nearby
        # Programs separate with semicolons where the comma is the decimal mark.
        mark = next(iter(evidence)) if len(evidence) == 1 else "," if separator == ";" else "."
        other = "." if mark == "," else ","  # some tables mix the two
        numbers = {text: number for text in texts if (number := parse(text, mark) or parse(text, other))}
        strays = set(texts) - numbers.keys()
        stray_count = sum(cell in strays for cell in cells)
        number_count = sum(not isinstance(cell, str) or cell in numbers for cell in cells)
        has_codes = any(re.fullmatch("0[0-9]+|[0-9]{19,}", text) for text in strays)

        self.numeric = number_count > stray_count and not has_codes
        self.doubts: list[str] = []
        if not self.numeric:
            self.values: list[Value] = [None if cell == "" else cell for cell in cells]
            return
        known: dict[Cell, Value] = {text: numbers[text].value if text in numbers else text for text in texts}
        self.values = [known.get(cell) if isinstance(cell, str) else cell for cell in cells]
        if strays:
            self.doubts.append(
                f"has cells that were not read as numbers ({stray_count:,}, such as {min(strays)[:40]!r}). "
                "They stay text, which compares as greater than any number."
            )
        if len(units := {number.unit for number in numbers.values()} - {""}) > 1 or units == {"%"}:
            self.doubts.append(f"was read without its signs {', '.join(sorted(units))}, and nothing was converted.")
        if len(evidence) != 1:
            # Between commas, a point is surely a decimal point.
            unsure = (
                text
                for text in numbers
                if ("," in text or ("." in text and (marks or separator != ","))) and not decimal_marks([text])
            )
            if example := next(unsure, None):
                self.doubts.append(
                    f"does not show which decimal mark it uses. {example!r} was read as {numbers[example].value}."
                )
