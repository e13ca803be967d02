"""The dates that a query names, in English or as 2026-03-14. Days are those of UTC."""

import re
from collections.abc import Callable
from datetime import date

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_DAYS_AGO = {"today": (0, 0), "yesterday": (1, 1), "this week": (0, 7), "last week": (1, 14), "last month": (1, 62)}
_ISO = re.compile(r"\b([0-9]{4})-([0-9]{2})(?:-([0-9]{2}))?\b")
_YEAR = re.compile(r"\b(?:19|20)[0-9]{2}\b")
_DAY = r"(?:\b([0-9]{1,2})(?:st|nd|rd|th)?\b)"
_MONTH = re.compile(rf"(?:{_DAY} (?:of )?|\b(in|of|last) )?\b({'|'.join(_MONTHS)})\b(?: {_DAY})?")


def named_in(query: str, today: date) -> Callable[[date], float]:
    """How well a day fits the query, from 0 to 1."""
    query = query.lower()
    if spans := [span for words, span in _DAYS_AGO.items() if re.search(rf"\b{words}\b", query)]:
        return lambda day: any(least <= (today - day).days <= most for least, most in spans)
    year, month, day_of_month = _parts(query)

    def fit(day: date) -> float:
        if not (year or month) or year not in (0, day.year) or month not in (0, day.month):
            return 0
        return 1 if day_of_month in (0, day.day) else 0.5

    return fit


def _parts(query: str) -> tuple[int, int, int]:
    """The year, month and day; each 0 if it is not named."""
    if iso := _ISO.search(query):
        return int(iso[1]), int(iso[2]), int(iso[3] or 0)
    year = int(found[0]) if (found := _YEAR.search(query)) else 0
    for day_before, preposition, month, day_after in _MONTH.findall(query):
        if month != "may" or day_before or preposition or day_after or year:  # or else it is the verb
            return year, _MONTHS.index(month) + 1, int(day_before or day_after or 0)
    return year, 0, 0
