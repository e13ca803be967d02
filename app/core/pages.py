"""A list, a page at a time."""

import re
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from pydantic import Field

from .errors import InvalidRequest
from .records import ID_CEILING, Record

T = TypeVar("T")


class Page(Record, Generic[T]):
    data: list[T]
    next_cursor: str | None = Field(default=None, description="Send it as `cursor` for the next page.")

    @classmethod
    def model_parametrized_name(cls, params: tuple[Any, ...]) -> str:
        return f"{params[0].__name__}Page"


def cursor_after(found: Sequence[T], limit: int, key: Callable[[T], object]) -> str | None:
    """The cursor for the next page. Fetch `limit + 1` items: the extra one shows that there is such a page."""
    return str(key(found[limit - 1])) if len(found) > limit else None


def page_by_offset(items: list[T], limit: int, cursor: str | None) -> tuple[list[T], str | None]:
    """One page of a list that is in memory whole, and the cursor for the next."""
    start = read_number_cursor(cursor) or 0
    end = start + limit
    return items[start:end], str(end) if end < len(items) else None


def read_id_cursor(cursor: str | None) -> str:
    """For a list that is newest first: the id that the page's items come before."""
    return match[0] if (match := read_cursor(cursor, r"\w{1,40}")) else ID_CEILING


def read_number_cursor(cursor: str | None, digits: int = 9) -> int | None:
    """The default `digits` fit a database's 32-bit column, and 18 fit a 64-bit one."""
    return int(match[0]) if (match := read_cursor(cursor, f"[0-9]{{1,{digits}}}")) else None


def read_cursor(cursor: str | None, pattern: str) -> re.Match[str] | None:
    if not cursor:
        return None
    if match := re.fullmatch(pattern, cursor, re.ASCII):
        return match
    raise InvalidRequest("cursor: send the `next_cursor` of this list's last page, unchanged.", code="invalid_cursor")
